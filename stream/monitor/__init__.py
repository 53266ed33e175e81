"""`madle-stream` in a terminal: a microphone or a file in, a screen or JSON lines out."""
