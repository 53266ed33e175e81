"""Live scoring. A packet goes: server, protocol, session, runner, engine, slots, and back as a message."""
