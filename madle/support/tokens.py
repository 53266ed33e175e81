"""Who may stream: whoever has the server's secret, or an unexpired JWT that was signed with it.

PyJWT is imported only when a JWT is made or met, since it would slow every start.
"""

import hmac
import os
import time
import warnings
from pathlib import Path

from madle.errors import MadleError

ALGORITHM = "HS256"
SHORTEST_SAFE_SECRET = 32  # bytes, as many as the hash gives

# PyJWT would say this in a server's log, at a client's bidding. `madle token` says it, with the cure.
warnings.filterwarnings("ignore", message="The HMAC key is")


def read_token(file: Path | None = None) -> str | None:
    """Never an argument, since other users can read a command line."""
    if file is None:
        return os.environ.get("MADLE_TOKEN", "").strip() or None
    try:
        token = file.read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeDecodeError):
        raise MadleError(f"cannot read the token file {file}; it must be a text file") from None
    if not token:
        raise MadleError(f"the token file {file} is empty; write a secret into it")
    return token


def expiring_token(secret: str, seconds: float) -> str:
    """A token that opens streams for so long. A stream that is open may outlast it."""
    import jwt

    return jwt.encode({"exp": round(time.time() + seconds)}, jwt.Key.from_secret(secret, ALGORITHM), ALGORITHM)


def check_token(offered: object, secret: str) -> None:
    if not isinstance(offered, str):
        raise MadleError("the token is missing; send it in start (or set MADLE_TOKEN)", "unauthorized")
    token = offered.encode(errors="replace")
    if hmac.compare_digest(token, secret.encode()):
        return
    import jwt

    key = jwt.Key.from_secret(secret, ALGORITHM)
    try:
        # `iat` says nothing of validity, and checking it would refuse a signer whose clock is a second ahead.
        jwt.decode(token, key, [ALGORITHM], {"require": ["exp"], "verify_iat": False})
    except jwt.ExpiredSignatureError:
        raise MadleError("the token has expired; get a new one, and connect again", "unauthorized") from None
    except jwt.MissingRequiredClaimError:
        raise MadleError("the token never expires; sign it with an exp claim", "unauthorized") from None
    except (jwt.PyJWTError, TypeError, OverflowError):  # the last two for an exp that is no time
        raise MadleError("the token is wrong; send the server's, or one from `madle token`", "unauthorized") from None
