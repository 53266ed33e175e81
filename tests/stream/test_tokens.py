import asyncio
import json
import os
import re
import time
from dataclasses import replace

import jwt
import numpy as np
import pytest
from click.testing import CliRunner

from madle.commands import command
from madle.errors import MadleError
from madle.evidence.calibration import Calibration
from madle.evidence.scale import GAD7
from madle.stream.client import Client
from madle.stream.server.protocol import Protocol
from madle.support.tokens import LONGEST_LIFE, expiring_token
from tests.processes import ROOT, in_process, run
from tests.relay import Relay
from tests.speech import RATE, encoded, s16, write_wav
from tests.streams import START

SECRET = "0123456789abcdef" * 4
FAR = int(time.time()) + 86_400


def signed(claims, secret=SECRET, algorithm="HS256"):
    return jwt.encode(claims, jwt.Key.from_secret(secret, algorithm), algorithm)


def start(token, secret=SECRET):
    return Protocol(secret).receive(json.dumps(START | {"token": token}))


@pytest.mark.filterwarnings("ignore:The HMAC key is")
@pytest.mark.parametrize("secret", [SECRET, "sesamé"])
def test_the_command_prints_a_token_that_lasts_so_long(secret):
    before = time.time()
    done = CliRunner().invoke(command, ["token", "--seconds", "600"], env={"MADLE_TOKEN": secret})
    token = done.stdout.strip()
    assert before + 599 <= jwt.decode(token, options={"verify_signature": False})["exp"] <= time.time() + 601
    assert start(token, secret).sample_rate == RATE
    assert ("longer one" in done.stderr) == (secret != SECRET)


def test_the_command_needs_a_secret():
    assert "MADLE_TOKEN" in str(CliRunner().invoke(command, ["token", "--seconds", "9"]).exception)


def test_a_backend_may_add_claims_and_have_a_fast_clock():
    assert start(signed({"exp": FAR, "iat": int(time.time()) + 30, "sub": 17, "jti": 4})).sample_rate == RATE


def test_the_longest_token_of_the_command_is_taken():
    assert start(expiring_token(SECRET, LONGEST_LIFE)).sample_rate == RATE


@pytest.mark.parametrize(
    ("token", "cause"),
    [
        (None, "missing"),
        (signed({"exp": 1}), "expired"),
        (signed({}), "never expires"),
        (signed({"exp": 1000 * FAR}), "not milliseconds"),
        (signed({"exp": FAR, "nbf": FAR - 1}), "not valid yet"),
        (signed({"exp": FAR, "aud": "billing"}), "another service"),
        (signed({"exp": FAR, "aud": "billing"}, SECRET[::-1]), "wrong"),
        (signed({"exp": 1}, SECRET[::-1]), "wrong"),
        (signed({"exp": FAR}, SECRET[::-1]), "wrong"),
        (signed({"exp": FAR}, SECRET, "HS512"), "wrong"),
        (jwt.encode({"exp": FAR}, None, "none"), "wrong"),
        (signed({"exp": float("inf")}), "wrong"),
        (signed({"exp": [FAR]}), "wrong"),
        ("\ud800.a.b", "wrong"),
    ],
    ids=range(14),
)
def test_a_refused_token_says_why(token, cause):
    with pytest.raises(MadleError, match=cause) as refusal:
        start(token)
    assert refusal.value.code == "unauthorized"


def test_a_reconnect_asks_for_a_fresh_token_until_it_gets_one(bundled, demo):
    asked = []

    async def fetch():
        asked.append(None)
        if len(asked) == 2:
            raise RuntimeError("the backend is restarting")
        return expiring_token(SECRET, 60)

    async def interview():
        async with in_process(bundled, token=SECRET) as server:
            with Relay(server.port) as relay:
                async with Client(relay.url, sample_rate=RATE, token=fetch) as client:
                    await client.send(s16(demo[: 3 * RATE]))
                    relay.switch(server.port)
                    await client.end()
                    return [message async for message in client][-1]

    assert asyncio.run(interview())["audio_seconds"] == 3
    assert len(asked) == 3


def test_the_examples_send_the_token_of_the_environment_and_print_any_models_scores(bundled, demo, tmp_path):
    anxiety = replace(bundled, calibrations=[Calibration(scale=GAD7)])
    speech = demo[: 16 * RATE]
    (tmp_path / "call").write_bytes(encoded(np.stack([0 * speech, speech], 1), "mulaw", "pcm_mulaw", 8000))
    short, long = write_wav(tmp_path / "a.wav", speech), write_wav(tmp_path / "b.wav", np.tile(speech, 40))

    async def outputs(*runs):
        async with in_process(anxiety, token=SECRET) as server:
            return [await asyncio.to_thread(example, *arguments, server.url) for arguments in runs]

    def example(name, file, token, url):
        return run("python", ROOT / "examples" / name, file, url, check=False, env=os.environ | {"MADLE_TOKEN": token})

    runs = ("stream_file.py", short, SECRET), ("telephone_call.py", tmp_path / "call", SECRET)
    file, call, refused = asyncio.run(outputs(*runs, ("stream_file.py", long, "wrong")))
    lines = file.stdout.splitlines()
    assert re.match(r"final 16.0 gad7 \d", lines[-1])
    assert all("Demonstration" in line for line in lines)
    assert re.match(r"gad7 \d.* narrowband", call.stdout)
    assert refused.stderr.startswith("the token is wrong")
