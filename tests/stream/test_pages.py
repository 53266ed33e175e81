"""The web page and the report, in headless Chromium with a WAV file as its microphone."""

import json
import re

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from madle.audio.container import load_file
from madle.support.files import ASSETS
from tests.processes import run, serving
from tests.speech import RATE, adult, s16, write_wav
from tests.streams import END, START, exchange

NOTICE = "Demonstration: not this person's PHQ-8"
SCORE = re.compile(r"\d\.\d \(90% interval")
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def talk(tmp_path_factory, demo):
    return write_wav(tmp_path_factory.mktemp("talk") / "talk.wav", np.concatenate([demo[: 13 * RATE], adult(0)]))


@pytest.fixture(scope="module")
def browser(needs, talk):
    microphone = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={talk}",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needs("chromium"), args=microphone)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.on("pageerror", lambda error: faults.append(error))
    ours = ("http://127.0.0.1:", "file:", "blob:")
    page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert faults == []
    page.close()


def test_an_interview_by_keyboard_with_no_sample_and_a_server_restart(page):
    with serving() as server:
        page.goto(f"http://127.0.0.1:{server.port}/")
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Interviewer, please speak first")).to_be_visible()
        expect(page.locator("#solo")).to_be_hidden()
    expect(page.locator("#problem")).to_contain_text("Reconnecting")
    with serving(port=server.port):
        expect(page.locator("#score")).to_have_text(SCORE)
        expect(page.locator("#view")).to_contain_text(NOTICE)
        page.keyboard.press("Shift+Tab")
        page.keyboard.press("Enter")
        expect(page.locator("#view")).to_contain_text("Final estimate")
    assert all(page.locator(f"path.{lane}").get_attribute("d") for lane in ("participant", "interviewer", "moment"))
    page.keyboard.press("Enter")
    expect(page.locator("#score")).to_have_text("Hidden.")
    assert not page.locator(".line").get_attribute("points")


def test_a_file_with_two_voices_needs_to_be_told_who_is_who(page, server, talk, tmp_path):
    page.goto(f"http://127.0.0.1:{server.port}/")
    (tmp_path / "bad.wav").write_text("hello")
    page.set_input_files("#file", tmp_path / "bad.wav")
    expect(page.locator("#problem")).to_contain_text("bad.wav is not audio")
    page.set_input_files("#file", talk)
    expect(page.locator("#score")).to_contain_text("No estimate. There is a second voice")
    call = write_wav(tmp_path / "call.wav", np.column_stack([np.zeros(20 * RATE), adult(0)[: 20 * RATE]]))
    page.select_option("#channel", "right")
    for way, file in (("auto", talk), ("first", talk), ("channel", call)):
        page.check(f"[value={way}]")
        page.set_input_files("#file", file)
        expect(page.locator("#state")).to_have_text("Finished.")
        expect(page.locator("#score")).to_have_text(SCORE)


def test_the_page_takes_a_sample_of_the_interviewer_on_request(page, server):
    page.goto(f"http://127.0.0.1:{server.port}/")
    page.click("#record")
    page.click("#enrol")
    expect(page.get_by_text("Interviewer, please speak alone")).to_be_visible()
    page.click("#enrolled")
    expect(page.locator("#enrolment")).to_be_hidden()
    page.click("#finish")
    expect(page.locator("path.interviewer")).to_have_attribute("d", re.compile("M"))


def scripted_server(page, server, *connections):
    """Opens the page, whose connections get these messages in turn, and are then closed."""
    scripts = iter(connections)

    def answer(socket):
        def play(_):
            socket.on_message(lambda _: None)
            for message in next(scripts, ()):
                socket.send(json.dumps(message))
            socket.close()

        socket.on_message(play)

    page.route_web_socket("**/v1/stream", answer)
    page.goto(f"http://127.0.0.1:{server.port}/")


def test_the_page_shows_a_cut_final_of_the_last_model_alone_and_saves_the_audio(page, server, demo, tmp_path):
    ready, *results, final, error = exchange(server.url, START, s16(demo[: 30 * RATE]), "{")[0]
    other = ready | {"model": ready["model"] | {"id": "another", "evidence": "Other evidence."}}
    estimates = [message for message in results if message["type"] == "estimate"]
    idle = [final | {"cut_short": "idle"}, error | {"code": "idle"}]
    scripted_server(page, server, [ready, *results, *idle], [], [], [other, *estimates[:2], final, error])
    page.click("#record")
    expect(page.locator("#problem")).to_have_text(error["message"])
    expect(page.locator("#view")).to_contain_text("cut short (bad_message). This result covers its first 0:30.")
    expect(page.locator("#score")).to_have_text(SCORE)
    expect(page.locator("#evidence")).to_have_text("Model another. Other evidence.")
    assert len(page.locator(".line").get_attribute("points").split()) == 3
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "saved.wav")
    assert np.abs(load_file(tmp_path / "saved.wav")).max() > 0.01


def test_chromes_own_webm_is_read_to_its_end(page, server):
    page.goto(f"http://127.0.0.1:{server.port}/")
    recorded = page.evaluate(
        """async () => {
          const recorder = new MediaRecorder(await navigator.mediaDevices.getUserMedia({audio: true})), parts = [];
          recorder.ondataavailable = (event) => parts.push(event.data);
          recorder.start(250);
          await new Promise((done) => { recorder.onstop = done; setTimeout(() => recorder.stop(), 4000); });
          return [...new Uint8Array(await new Blob(parts).arrayBuffer())];
        }"""
    )
    final = exchange(server.url, {"type": "start", "encoding": "container"}, bytes(recorded), END)[0][-1]
    assert final["audio_seconds"] == pytest.approx(4, abs=1)


def test_the_report_stands_alone_on_one_page_and_its_label_stays_text(page, tmp_path):
    label, report = "</title><img src=x onerror=fail()> & Zoë", tmp_path / "r.html"
    final = json.loads(
        run("madle", "score", ASSETS / "demo.opus", "--json", "--report", report, "--label", label).stdout
    )
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_have_text(label)
    expect(page.locator("#score")).to_contain_text(f"interval {final['interval'][0]:g} to {final['interval'][1]:g}")
    for text in (NOTICE, "does not assess suicide risk", "Median pitch", "Not validated"):
        expect(page.locator("main")).to_contain_text(text)
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1
