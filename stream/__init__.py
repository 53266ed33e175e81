"""Live scoring. A packet goes from a client through the server to the engine, and comes back as a message."""
