"""A network between a client and a server on loopback, which can break in the ways that real ones do."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, port):
        self.target = port  # None refuses new connections
        self.connections = 0
        self._pairs, self._frozen = [], set()
        self._listener = socket.socket()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**16)
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1448)
        self._listener.bind(("127.0.0.1", 0))
        self._listener.listen()
        self.port = self._listener.getsockname()[1]
        self.url = f"ws://127.0.0.1:{self.port}/v1/stream"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.switch(None)
        _close(self._listener)

    def switch(self, port):
        """Cut the open connections, and send new ones to `port`."""
        self.target = port
        while self._pairs:
            _close(*self._pairs.pop())

    def freeze(self):
        """The open connections stay open, and carry nothing more."""
        self._frozen.update(end for pair in self._pairs for end in pair)

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                if (port := self.target) is None:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", port))
                self.connections += 1
                self._pairs.append((near, far))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()

    def _carry(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(2**16)) and source not in self._frozen:
                sink.sendall(data)
            if source not in self._frozen:
                sink.shutdown(socket.SHUT_WR)


def _close(*ends):
    for end in ends:
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
        end.close()
