"""What a score may claim: its scale, and what was measured on unseen speakers."""
