"""The caller's end of a stream: to a server, or to an engine in this process."""

from madle.stream.client.client import Client

__all__ = ["Client"]
