"""A server's settings, checked before anything slow is loaded."""

import ipaddress
from dataclasses import dataclass, field
from pathlib import Path

from madle.errors import MadleError
from madle.stream.server.protocol import IDLE_LIMIT, START_WITHIN
from madle.support.system import SHARES_PORTS


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class ServerOptions:
    host: str = "127.0.0.1"
    port: int = 8765
    model: Path | None = None
    voice_model: str | None = None
    compute: str = "auto"
    workers: int = 1
    max_streams: int | None = None  # over all workers; by default, what the model allows
    token: str | None = field(default=None, repr=False)
    origins: tuple[str, ...] = ()
    tls_cert: Path | None = None
    tls_key: Path | None = None
    grace: float = 30.0
    start_within: float = START_WITHIN
    idle_limit: float = IDLE_LIMIT

    def __post_init__(self) -> None:
        if not is_loopback(self.host) and not self.token:
            raise MadleError(f"other machines could reach {self.host!r}; set MADLE_TOKEN or --token-file first")
        if self.workers > 1 and not SHARES_PORTS:
            raise MadleError("only Linux spreads a port over several workers; run one server a core behind a proxy")
        if self.tls_key and not self.tls_cert:
            raise MadleError("--tls-key needs --tls-cert")
