"""The way to a Dask cluster, which is an optional extra."""

import logging
import sys
from typing import TYPE_CHECKING

from madle.errors import MadleError

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS = 15


def connect(address: str) -> "Client":
    try:
        from distributed import Client
    except ImportError:
        raise MadleError("--scheduler needs Dask; install madle's cluster extra") from None
    logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs a traceback for what we report
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise MadleError(f"no Dask scheduler answers at {address}; check the address") from None
    if not client.nthreads():
        print("Waiting for the cluster's first worker", file=sys.stderr)
    return client
