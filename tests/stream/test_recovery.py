"""Servers that die, and clients that vanish."""

import asyncio
import json
import shutil
import signal
import subprocess
from contextlib import ExitStack, suppress

import numpy as np
import psutil
import pytest
from websockets.asyncio.server import serve

from benches.load import churn
from madle.errors import MadleError
from madle.stream.client import Client
from madle.support.files import ASSETS
from tests.processes import BIN, ROOT, free_port, haproxy, serving, wait_until
from tests.relay import Relay
from tests.speech import RATE, adult, s16
from tests.streams import END, START, assert_same, exchange, whole_pass


async def interview(url, data, halfway, resume):
    """Sends half, waits for its results, and sends the rest in small packets once `resume` is set."""
    async with Client(url, sample_rate=RATE) as client:

        async def speak():
            await client.speaker("participant")
            await client.send(data[: len(data) // 2])
            await resume.wait()
            for start in range(len(data) // 2, len(data), 6400):
                await client.send(data[start : start + 6400])
                await asyncio.sleep(0.02)
            await client.end()

        speaking, messages = asyncio.create_task(speak()), []
        async for message in client:
            messages.append(message)
            if message["audio_seconds"] > len(data) / 4 / RATE - 1.5:
                halfway.set()
        await speaking
        return messages


def disturbed(url, recordings, disturb):
    async def all_streams():
        halfway, resume = [asyncio.Event() for _ in recordings], asyncio.Event()
        streams = asyncio.gather(
            *(interview(url, s16(own), event, resume) for own, event in zip(recordings, halfway, strict=True))
        )
        await asyncio.gather(*(event.wait() for event in halfway))
        resume.set()
        await asyncio.sleep(0.3)
        await asyncio.to_thread(disturb)
        return await streams

    return asyncio.run(asyncio.wait_for(all_streams(), 180))


def undisturbed(model, samples):
    return whole_pass(model, np.frombuffer(s16(samples), "<i2") / np.float32(32768), [(0, "participant")], True)


def test_fifty_streams_behind_haproxy_survive_a_killed_server(control_file, control_model, needs):
    needs("haproxy")
    recordings = [adult(number)[: 40 * RATE] for number in range(50)]
    with serving("--model", control_file) as first, serving("--model", control_file) as second:

        def kill_first():
            assert first.metric("madle_streams") == 25
            first.process.kill()

        with haproxy(first, second) as proxy:
            results = disturbed(proxy.url, recordings, kill_first)
    for samples, messages in zip(recordings, results, strict=True):
        assert messages[-1]["phq8"] is not None
        assert_same(messages, undisturbed(control_model, samples))  # so each estimate came exactly once


def test_a_client_waits_for_a_restarted_server(bundled, demo):
    with ExitStack() as stack:
        old = stack.enter_context(serving("--grace", 0))

        def restart():
            old.process.terminate()
            old.process.wait()
            stack.enter_context(serving(port=old.port))

        [messages] = disturbed(old.url, [demo], restart)
    assert_same(messages, undisturbed(bundled, demo))


def test_a_client_gives_up_with_the_cause(server):
    async def enter(url, **options):
        async with Client(url, **options):
            pass

    with pytest.raises(MadleError, match="no server at"):
        asyncio.run(enter(f"ws://127.0.0.1:{free_port()}/v1/stream", sample_rate=RATE, retry_seconds=0.3))
    with pytest.raises(MadleError, match="needs a sample_rate"):
        asyncio.run(enter(server.url))
    with pytest.raises(MadleError, match="404"):
        asyncio.run(enter(server.url + "s", sample_rate=RATE))


def test_connections_cut_short_leak_no_slot_thread_or_file(demo):
    with serving("--max-streams", 24) as server:
        process, counts = psutil.Process(server.process.pid), []
        for connections in (40, 400):
            asyncio.run(churn(server.url, demo, connections))
            wait_until(lambda: server.metric("madle_streams") == 0)
            counts.append((process.num_threads(), process.num_fds()))
        wait_until(lambda: process.num_threads() <= counts[0][0] and process.num_fds() <= counts[0][1])
        assert server.metric('madle_refusals_total{reason="internal"}') == 0
        results = disturbed(server.url, [demo[: 16 * RATE]] * 24, lambda: None)
        assert all(messages[-1]["phq8"] is not None for messages in results)


def test_a_redirect_gets_neither_the_token_nor_the_audio(server):
    def redirect(connection, request):
        response = connection.respond(307, "")
        response.headers["Location"] = relay.url
        return response

    async def check():
        async with serve(None, "127.0.0.1", 0, process_request=redirect) as moved:
            url = f"ws://127.0.0.1:{moved.sockets[0].getsockname()[1]}/v1/stream"
            with pytest.raises(MadleError, match="redirects elsewhere"):
                async with Client(url, sample_rate=RATE, token="sesame"):
                    pass
            example = [BIN / "python", ROOT / "examples/stream_file.py", ASSETS / "demo.opus", url]
            assert (await asyncio.to_thread(subprocess.run, example, capture_output=True)).returncode

    with Relay(server.port) as relay:
        asyncio.run(check())
        assert relay.connections == 0


def test_a_half_open_connection_with_a_full_send_buffer_is_given_up(server, demo, monkeypatch):
    monkeypatch.setattr("madle.stream.client.client.WINDOW_BYTES", 2**30)  # so that the buffer does fill

    async def check():
        async with Client(relay.url, "f32le", sample_rate=RATE, silence_seconds=2) as client:
            relay.freeze()
            await client.send(demo[: 80 * RATE].tobytes())
            await client.end()
            return [message async for message in client][-1]

    with Relay(server.port) as relay:
        assert asyncio.run(asyncio.wait_for(check(), 60))["audio_seconds"] == 80


def test_a_replay_keeps_pace_with_a_server_that_takes_longer_than_any_time_limit():
    """A stand-in for a crowded server: it takes 20 ms for each packet, and has nothing to say before the end."""
    connections = []

    async def slow(connection):
        connections.append(connection)
        await connection.recv()
        await connection.send(json.dumps({"type": "ready", "model": {"id": "slow"}}))
        taken = 0
        while isinstance(packet := await connection.recv(), bytes):
            taken += len(packet)
            await asyncio.sleep(0.02)
        await connection.send(json.dumps({"type": "final", "bytes": taken}))

    async def check():
        async with serve(slow, "127.0.0.1", 0, max_queue=1, ping_interval=None) as server:
            url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1/stream"
            async with Client(url, "mulaw", sample_rate=8000, silence_seconds=2) as client:
                await client.send(bytes(12_000_000))
                await client.end()
                return [message async for message in client]

    assert asyncio.run(asyncio.wait_for(check(), 60)) == [{"type": "final", "bytes": 12_000_000}]
    assert len(connections) == 1


def test_a_stopped_worker_is_replaced_even_if_that_fails_at_first_and_blocks_no_shutdown(tmp_path):
    model, away, log = tmp_path / "model", tmp_path / "away", tmp_path / "log"
    shutil.copy(ASSETS / "demonstration.safetensors", model)
    with log.open("w") as errors, serving("--workers", 2, "--grace", 0, "--model", model, stderr=errors) as server:
        stopped, other = wait_until(lambda: len(found := server.workers()) == 2 and found)
        wait_until(lambda: "serving" in log.read_text())
        try:
            model.rename(away)
            stopped.send_signal(signal.SIGSTOP)
            wait_until(lambda: "did not start" in log.read_text())
            assert server.workers() == [other]
            assert exchange(server.url, START, END)[1] == 1000
            away.rename(model)
            wait_until(lambda: len(server.workers()) == 2, 120)
            other.send_signal(signal.SIGSTOP)
            server.process.terminate()
            assert server.process.wait(30) == 0
            assert not stopped.is_running() and not other.is_running()
        finally:
            for worker in (stopped, other):
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
