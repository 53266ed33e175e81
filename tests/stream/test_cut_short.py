"""A stream that must end early gets the result of its audio so far, and then the error."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

from madle.errors import MadleError
from madle.results.report import About, write_report
from madle.stream.client import Client
from madle.stream.engine import Engine
from madle.stream.monitor.monitor import Monitor, MonitorOptions
from madle.stream.monitor.sources import Source
from tests.processes import BIN, in_process, serving, wait_until
from tests.relay import Relay
from tests.speech import RATE, encoded, s16
from tests.streams import END, START, assert_same, exchange, open_socket, rest, send, whole_pass

FLOATS = START | {"encoding": "f32le"}
LATE_MARK = {"type": "speaker", "who": "interviewer", "at_seconds": 1}


def assert_cut(messages, code, whole):
    *results, error = messages
    assert (error["type"], error["code"]) == ("error", code)
    assert whole[-1]["phq8"] is not None
    assert_same(results, [*whole[:-1], whole[-1] | {"cut_short": code}])


@pytest.fixture(scope="module")
def speech(demo):
    return np.frombuffer(s16(demo[: 20 * RATE + 77]), "<i2") / np.float32(32768)


@pytest.fixture(scope="module")
def whole(bundled, speech):
    return whole_pass(bundled, speech, history=True)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e6])
def test_the_result_reaches_to_the_sample_before_a_bad_one(server, speech, whole, bad):
    audio = np.concatenate([speech, [bad], speech]).astype("<f4")
    messages, close_code = exchange(server.url, FLOATS, audio.tobytes(), END)
    assert_cut(messages, "bad_audio", whole)
    assert close_code == 1008


@pytest.mark.parametrize(("item", "code"), [(LATE_MARK, "late_mark"), ("{", "bad_message"), (START, "bad_message")])
def test_audio_before_a_bad_message_counts_and_none_after_it(server, speech, whole, item, code):
    assert_cut(exchange(server.url, START, s16(speech), item, s16(speech), END)[0], code, whole)


def test_a_container_is_decoded_to_the_end_of_what_came(server, speech):
    start, data = {"type": "start", "encoding": "container"}, encoded(speech, "wav", "pcm_s16le")
    assert_cut(exchange(server.url, start, data, "{")[0], "bad_message", exchange(server.url, start, data, END)[0])


def test_with_no_audio_there_is_only_the_error(server):
    messages, _ = exchange(server.url, FLOATS, np.full(RATE, np.nan, "<f4").tobytes())
    assert [message["type"] for message in messages] == ["ready", "error"]


def test_the_length_limit_keeps_the_audio_within_it(bundled, demo, monkeypatch):
    monkeypatch.setattr("madle.stream.engine.handle.MAX_SECONDS", 20)
    engine = Engine(bundled)
    engine.open(RATE).push(demo)
    messages = [message for _, message in engine.drain()]
    assert_cut(messages, "too_long", whole_pass(bundled, demo[: 20 * RATE], history=True))
    assert not engine.streams


def test_the_idle_limit_gives_a_result_and_our_client_goes_on_instead(bundled, speech, whole):
    async def check():
        async with in_process(bundled, idle_limit=1.0) as server:
            assert_cut((await asyncio.to_thread(exchange, server.url, START, s16(speech)))[0], "idle", whole)
            async with Client(server.url, sample_rate=RATE) as client:
                await client.send(s16(speech[: 15 * RATE]))
                await asyncio.to_thread(wait_until, lambda: server.metric('madle_refusals_total{reason="idle"}') > 1)
                await client.send(s16(speech[15 * RATE :]))
                await client.end()
                assert_same([message async for message in client if message["type"] == "final"], whole[-1:])

    asyncio.run(check())


def test_the_client_gives_the_final_and_then_raises(server, speech):
    async def check():
        async with Client(server.url, sample_rate=RATE) as client:
            await client.send(s16(speech))
            await client.speaker("interviewer", 1)
            async for message in client:
                seen.append(message)

    seen = []
    with pytest.raises(MadleError, match="came after its audio"):
        asyncio.run(check())
    assert (seen[-1]["cut_short"], seen[-1]["phq8"] is None) == ("late_mark", False)


def test_the_monitor_shows_and_reports_a_cut_and_rescues_the_audio(server, speech, tmp_path, capsys):
    source = Source(lambda: iter([speech, np.full(RATE, 99, np.float32)]))
    report, audio = tmp_path / "r.html", tmp_path / "a.wav"
    with pytest.raises(MadleError, match="far outside"):
        Monitor(source, MonitorOptions("", "solo", url=server.url, report=report, rescue_audio=audio)).run()
    screen = capsys.readouterr().out
    assert "90% interval" in screen
    assert "cut short (bad_audio)" in screen
    assert "cut short (bad_audio). This result covers its first 0:20." in report.read_text()
    assert audio.stat().st_size == 44 + 2 * (len(speech) + RATE)


def test_after_a_change_of_model_the_report_is_all_of_the_new_one(server, bundled, demo, tmp_path):
    def chunks():
        yield demo[: 20 * RATE]
        wait_until(lambda: monitor._interview.scored_seconds > 18)
        relay.switch(other_port)
        yield demo[20 * RATE : 30 * RATE]

    async def serve_another():
        nonlocal other_port
        async with in_process(other) as served:
            other_port = served.port
            await asyncio.to_thread(wait_until, (tmp_path / "r.html").exists)

    other, other_port = replace(bundled, id="another"), None
    with Relay(server.port) as relay, ThreadPoolExecutor() as pool:
        pool.submit(asyncio.run, serve_another())
        wait_until(lambda: other_port)
        monitor = Monitor(Source(chunks), MonitorOptions("", "unmarked", url=relay.url, report=tmp_path / "r.html"))
        monitor.run()
    page = (tmp_path / "r.html").read_text()
    messages = json.loads(page.partition('id="interview">')[2].partition("</script>")[0])["messages"]
    assert [message["model"]["id"] for message in messages if message["type"] == "ready"] == ["another"]
    assert_same(messages, whole_pass(other, demo[: 30 * RATE], history=True))

    write_report(tmp_path / "r.html", [messages[0] | {"model": {"id": "the first"}}, *messages], "", About())
    assert "the first" not in (tmp_path / "r.html").read_text().partition('id="interview">')[2].partition("</")[0]


@pytest.mark.parametrize("fault", ["dies", "sticks"])
def test_a_failed_engine_fails_the_health_check_and_sends_its_streams_away(bundled, speech, monkeypatch, fault):
    released = threading.Event()

    def release(*_):
        if fault == "dies":
            raise RuntimeError
        released.wait()

    def visit(server):
        with open_socket(server.url) as other:
            send(other, START)
            other.recv()
            exchange(server.url, START, s16(speech[:RATE]), END)
            monkeypatch.setattr("madle.stream.engine.runner.LONGEST_STEP", 2)
            assert (rest(other)[-1]["code"], other.close_code) == ("shutting_down", 1012)
        assert server.get("/healthz")[0] == 503
        with pytest.raises(InvalidStatus, match="503"):
            open_socket(server.url)

    async def check():
        async with in_process(bundled) as server:
            monkeypatch.setattr("madle.stream.engine.slots.Slots.release", release)
            await asyncio.to_thread(visit, server)
            released.set()

    asyncio.run(check())


def test_a_server_whose_engine_died_exits_so_that_it_can_be_replaced(speech):
    faulty = "from madle.stream import command, engine; del engine.slots.Slots.release; command.main()"
    with serving(command=(BIN / "python", "-c", faulty, "--serve")) as server:
        exchange(server.url, START, s16(speech[:RATE]), END)
        assert server.process.wait(30) == 1
