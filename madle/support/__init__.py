"""What every stage needs: files, settings, processes and the operating system."""
