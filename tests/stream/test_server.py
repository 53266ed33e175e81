import asyncio
import json
import os
import signal
import socket
import ssl
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from madle.stream.client import Client
from tests.processes import in_process, refusal, run, serving, wait_until
from tests.speech import RATE, encoded, s16, write_wav
from tests.streams import END, START, assert_same, exchange, open_socket, rest, send, whole_pass

CONTAINER = {"type": "start", "encoding": "container"}


def test_a_stream_from_start_to_close_and_its_replay(server, bundled, demo):
    messages, code = exchange(server.url, START, {"type": "keepalive"}, s16(demo), END)
    assert code == 1000
    assert (messages[0]["type"], messages[0]["sample_rate"], messages[0]["min_speech_seconds"]) == ("ready", RATE, 10)
    assert not messages[0]["model"]["validated"]
    assert "madle train" in messages[0]["model"]["evidence"]
    assert_same(messages, whole_pass(bundled, np.frombuffer(s16(demo), "<i2") / np.float32(32768), history=True))
    resumed, _ = exchange(server.url, START | {"from_seconds": messages[40]["audio_seconds"]}, s16(demo), END)
    assert_same(resumed, messages[41:])


@pytest.mark.parametrize(
    ("items", "code"),
    [
        (["{"], "bad_message"),
        ([b"audio first"], "bad_message"),
        ([START, START], "bad_message"),
        ([START, b"RIFF" + bytes(2**22)], "bad_audio"),
        ([START | {"encoding": "f32le"}, np.full(RATE, np.nan, "<f4").tobytes()], "bad_audio"),
        ([CONTAINER, b"not audio" * 999, END], "bad_audio"),
        ([CONTAINER, {"type": "speaker", "who": "participant"}], "bad_message"),
        ([START, {"type": "speaker", "who": "auto"}], "no_voice_sample"),
        ([START, bytes(64000), {"type": "speaker", "who": "interviewer", "at_seconds": 1}], "late_mark"),
    ],
)
def test_a_bad_stream_gets_an_error_and_harms_no_other(server, demo, items, code):
    with open_socket(server.url) as other:
        send(other, START, s16(demo[: 8 * RATE]))
        messages, close_code = exchange(server.url, *items)
        assert (messages[-1]["type"], messages[-1]["code"], close_code) == ("error", code, 1008)
        send(other, s16(demo[8 * RATE : 16 * RATE]), END)
        assert rest(other)[-1]["phq8"] is not None


def test_audio_never_overtakes_a_mark_or_a_fragmented_message(server, bundled, demo):
    seconds = [s16(demo[start * RATE :][:RATE]) for start in range(30)]
    marks = [(start, "interviewer" if start % 10 else "participant") for start in (0, 7, 10, 17, 20)]
    with open_socket(server.url) as connection:
        send(connection, START)
        for start, audio in enumerate(seconds):
            send(connection, *({"type": "speaker", "who": who} for at, who in marks if at == start))
            connection.send([audio[:999], audio[999:]] if start % 4 == 1 else audio)
        send(connection, END)
        heard = np.frombuffer(b"".join(seconds), "<i2") / np.float32(32768)
        assert_same(rest(connection), whole_pass(bundled, heard, marks, history=True))


def test_a_message_over_the_limit_is_refused(server):
    with open_socket(server.url) as connection:
        send(connection, START)
        connection.send(bytes(2**20 + 1))
        rest(connection)
        assert connection.close_code == 1009


def test_a_small_file_that_decodes_to_hours_is_refused(server, tmp_path, needs):
    silence = ["-f", "lavfi", "-i", "anullsrc=r=8000:cl=mono:n=65535", "-t", "14500", "-frame_size", "65535"]
    subprocess.run([needs("ffmpeg"), "-v", "error", *silence, tmp_path / "a.flac"], check=True)
    assert exchange(server.url, CONTAINER, (tmp_path / "a.flac").read_bytes(), END)[0][-1]["code"] == "too_long"


@pytest.mark.parametrize(
    ("container", "codec"),
    [("wav", "pcm_s16le"), ("flac", "flac"), ("ogg", "libopus"), ("webm", "libopus"), ("mp3", "libmp3lame")],
)
def test_a_live_container_is_heard_before_it_ends(server, demo, container, codec):
    data = encoded(demo[: 20 * RATE], container, codec)
    with open_socket(server.url) as connection:
        send(connection, CONTAINER, data[: len(data) // 4])
        while json.loads(connection.recv(20)).get("audio_seconds", 0) < 2.5:
            pass
        send(connection, data[len(data) // 4 :], END)
        assert rest(connection)[-1]["audio_seconds"] == pytest.approx(20, abs=0.2)


def test_a_track_is_chosen_and_damage_is_noted_in_a_stream_and_in_the_monitor(server, demo, tmp_path, needs):
    both, damaged = tmp_path / "both.mka", tmp_path / "damaged.flac"
    tracks = [write_wav(tmp_path / f"{seconds}.wav", demo[: seconds * RATE]) for seconds in (3, 5)]
    inputs = ["-i", tracks[0], "-i", tracks[1], "-map", "0", "-map", "1", "-c", "flac"]
    subprocess.run([needs("ffmpeg"), "-v", "error", *inputs, both], check=True)
    data = encoded(demo[: 20 * RATE], "flac", "flac")
    damaged.write_bytes(data[:100_000] + bytes(2048) + data[102_048:])

    def finals(file, track):
        monitor = run("madle-stream", "--file", file, "--track", track, "--fast", "--json", "--url", server.url)
        stream, _ = exchange(server.url, CONTAINER | {"track": track}, file.read_bytes(), END)
        return json.loads(monitor.stdout.splitlines()[-1]), stream[-1]

    assert exchange(server.url, CONTAINER, both.read_bytes(), END)[0][-1]["code"] == "bad_format"
    assert [final["audio_seconds"] for final in finals(both, 1)] == [5, 5]
    assert all("damage" in final["notes"][0] for final in finals(damaged, 0))
    before = damaged.read_bytes()
    assert "is an input" in refusal("madle-stream", "--file", damaged, "--report", damaged, "--force")
    assert damaged.read_bytes() == before


def test_an_hour_sent_before_anything_is_read_gets_its_result(server, demo):
    with open_socket(server.url, max_queue=4) as connection:
        send(connection, START, *[s16(demo[: 80 * RATE])] * 45, END)
        messages = rest(connection)
    assert messages[-1]["audio_seconds"] == 3600
    assert sum(end - start for start, end in messages[-1]["speech"]) == pytest.approx(messages[-1]["speech_seconds"])
    assert messages[-1]["quality"] == []


def test_only_the_servers_own_page_may_connect(server):
    for origin in ("https://elsewhere.example", "null", "http://127.0.0.1:1"):
        with pytest.raises(InvalidStatus, match="403"):
            open_socket(server.url, origin=origin)
    with socket.create_connection(("127.0.0.1", server.port)) as own, pytest.raises(InvalidStatus, match="403"):
        open_socket("ws://rebound.example/v1/stream", sock=own, origin="http://rebound.example")
    assert exchange(server.url, START, END, origin=f"http://127.0.0.1:{server.port}")[1] == 1000
    assert [server.get(path)[0] for path in ("/", "/healthz", "/view.js", "/../server.py")] == [200, 200, 200, 404]


def test_token_tls_cap_and_quiet_logs(tmp_path, demo, needs):
    cert, key, token, log = (tmp_path / name for name in ("cert.pem", "key.pem", "token", "log"))
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [needs("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, "-keyout", key, "-out", cert],
        check=True,
        capture_output=True,
    )
    token.write_text("sesame\n")
    tls, start = ssl.create_default_context(cafile=cert), START | {"token": "sesame"}
    options = ("--tls-cert", cert, "--tls-key", key, "--token-file", token, "--max-streams", 1)
    with log.open("w") as errors, serving(*options, stderr=errors) as server:
        url = server.url.replace("ws:", "wss:")
        for wrong in (START, START | {"token": "sesamé"}, START | {"token": 1}):
            assert [message["code"] for message in exchange(url, wrong, ssl=tls)[0]] == ["unauthorized"]
        with open_socket(url, ssl=tls) as first:
            send(first, start, s16(demo[: 20 * RATE]))
            first.recv()
            with pytest.raises(InvalidStatus, match="503"):
                open_socket(url, ssl=tls)
            send(first, END)
            assert rest(first)[-1]["phq8"] is not None
        env = os.environ | {"MADLE_TOKEN": "sesame", "SSL_CERT_FILE": str(cert)}
        assert '"final"' in run("madle-stream", "--demo", "--fast", "--json", "--url", url, env=env).stdout
        assert "cannot listen" in refusal("madle-stream", "--serve", "--port", server.port)
    lines = log.read_text().splitlines()
    assert "sesame" not in log.read_text()
    assert {line.rpartition(" ended: ")[2] for line in lines[1:]} == {"unauthorized", "final"}


def test_time_limits_and_keepalive(bundled):
    async def check():
        async with in_process(bundled, start_within=0.4, idle_limit=1.0) as server:
            quiet = await asyncio.gather(*(asyncio.to_thread(exchange, server.url, *items) for items in ([], [START])))
            assert [messages[-1]["code"] for messages, _ in quiet] == ["start_timeout", "idle"]
            async with Client(server.url, sample_rate=RATE, keepalive_seconds=0.1) as client:
                await asyncio.sleep(2)
                await client.end()
                assert [message["type"] async for message in client] == ["final"]
            assert await asyncio.to_thread(server.metric, 'madle_refusals_total{reason="idle"}') == 1

    asyncio.run(check())


def test_a_client_that_stops_reading_is_ended_at_the_limit(bundled, demo, monkeypatch):
    monkeypatch.setattr("madle.stream.server.server.MOST_UNSENT", 100_000)

    def ignore_messages(server):
        with open_socket(server.url, max_queue=1) as connection:
            send(connection, START, *[s16(demo)] * 20)
            wait_until(lambda: server.metric("madle_streams") == 0)
            return rest(connection)

    async def check():
        async with in_process(bundled) as server:
            assert (await asyncio.to_thread(ignore_messages, server))[-1]["code"] == "not_reading"

    asyncio.run(check())


def test_sigterm_lets_open_streams_finish_for_the_grace_time(demo):
    with serving("--grace", 4) as server, open_socket(server.url) as prompt, open_socket(server.url) as slow:
        for connection in (prompt, slow):
            send(connection, START)
            connection.recv()
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: server.get("/healthz")[0] == 503)
        with pytest.raises(InvalidStatus, match="503"):
            open_socket(server.url)
        send(prompt, s16(demo[: 20 * RATE]), END)
        assert rest(prompt)[-1]["phq8"] is not None
        assert (rest(slow)[-1]["code"], slow.close_code) == ("shutting_down", 1012)
        assert server.process.wait(20) == 0


def test_workers_share_the_cap_sum_their_metrics_and_are_replaced(demo):
    with serving("--workers", 2, "--max-streams", 24) as server, ExitStack() as stack:
        wait_until(lambda: len(server.workers()) == 2)
        for _ in range(24):
            send(connection := stack.enter_context(open_socket(server.url)), START)
            connection.recv()
        assert [server.metric("madle_streams") for _ in range(6)] == [24] * 6
        with pytest.raises(InvalidStatus, match="503"):
            open_socket(server.url)
        (victim := server.workers()[0]).kill()
        wait_until(lambda: not victim.is_running() and len(server.workers()) == 2)
        assert 0 < server.metric("madle_streams") < 24
        assert exchange(server.url, START, s16(demo[: 20 * RATE]), END)[0][-1]["phq8"] is not None
        assert server.metric("madle_batch_size_count") > 0
        stack.close()
        server.process.terminate()
        assert server.process.wait(20) == 0
