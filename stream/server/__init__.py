"""WebSockets and HTTP in front of an engine. A packet goes: server, protocol, session."""
