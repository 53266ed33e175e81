"""Servers that die, and clients that vanish."""

import asyncio
from contextlib import ExitStack

import numpy as np
import psutil
import pytest

from benches.load import churn
from madle.errors import MadleError
from madle.stream.client import Client
from tests.processes import free_port, haproxy, serving, wait_until
from tests.speech import RATE, adult, s16
from tests.streams import assert_same, whole_pass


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
