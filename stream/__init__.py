"""Live scoring. A packet goes: server, protocol, session, handle, engine, slots, and back as a message."""
