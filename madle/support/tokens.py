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
LONGEST_LIFE = 366 * 24 * 3600  # seconds
CLOCKS_APART = 3600  # seconds by which a signer's may be ahead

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
    if objection := _objection(token, secret):
        raise MadleError(objection, "unauthorized")


def _objection(token: bytes, secret: str) -> str | None:
    """Why a JWT is refused. Claims are read only under a good signature, so a stranger learns only that it is wrong."""
    import jwt

    key = jwt.Key.from_secret(secret, ALGORITHM)
    try:
        # Checking iat, sub and jti would only refuse a signer whose clock is ahead, or whose ids are numbers.
        claims = jwt.decode(
            token, key, [ALGORITHM], {"require": ["exp"], "verify_iat": False, "verify_sub": False, "verify_jti": False}
        )
    except jwt.ExpiredSignatureError:
        return "the token has expired; get a new one, and connect again"
    except jwt.MissingRequiredClaimError:
        return "the token never expires; sign it with an exp claim"
    except jwt.ImmatureSignatureError:
        return "the token is not valid yet; check the signer's clock, or sign it without an nbf claim"
    except jwt.InvalidAudienceError:
        return "the token is for another service; sign it without an aud claim"
    except (jwt.PyJWTError, TypeError, OverflowError):  # the last two for an exp that is no time
        return "the token is wrong; send the server's, or one from `madle token`"
    if int(claims["exp"]) > time.time() + LONGEST_LIFE + CLOCKS_APART:
        return "the token lasts for over a year; its exp claim is in seconds, not milliseconds"
    return None
