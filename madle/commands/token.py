"""`madle token`"""

from pathlib import Path

import click

from madle.commands import shell
from madle.errors import MadleError
from madle.support.tokens import LONGEST_LIFE, SHORTEST_SAFE_SECRET, expiring_token, read_token


@click.command()
@click.option("--seconds", type=click.IntRange(1, LONGEST_LIFE), required=True, help="For how long it opens streams.")
@click.option("--token-file", type=shell.EXISTING_FILE, help="The server's secret, unless it is in MADLE_TOKEN.")
def token(seconds: int, token_file: Path | None) -> None:
    """Print an expiring token, so that a browser need not know the server's secret."""
    secret = read_token(token_file)
    if secret is None:
        raise MadleError("there is no secret to sign with; set MADLE_TOKEN to the server's, or give --token-file")
    if len(secret.encode()) < SHORTEST_SAFE_SECRET:
        click.echo(
            f"madle: whoever holds this token can guess at the secret, which is under {SHORTEST_SAFE_SECRET} bytes; "
            "make a longer one with `openssl rand -hex 32`",
            err=True,
        )
    click.echo(expiring_token(secret, seconds))
