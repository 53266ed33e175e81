"""The web page and the report, in headless Chromium with a WAV file as its microphone."""

import json
import os
import re
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from madle.audio.container import load_file
from madle.commands.score import score
from madle.results.messages import ready
from madle.results.report import About, write_report
from madle.scoring import score_file
from madle.support.files import ASSETS
from madle.support.tokens import expiring_token
from tests.processes import serving
from tests.relay import Relay
from tests.speech import RATE, adult, encoded, overlap, s16, write_wav
from tests.streams import END, START, assert_same, exchange

NOTICE = "Demonstration: not this person's PHQ-8"
SECRET = "a secret that is long enough to sign with"
expect.set_options(timeout=60_000)

# Shows a test the page's microphones, their rates, its audio contexts, where it starts to play, and its `start`s.
SPY = """
Object.assign(window, { tracks: [], contexts: [], played: [], rates: [], starts: [] });
const media = navigator.mediaDevices, open = media?.getUserMedia.bind(media);
if (media) media.getUserMedia = async (wanted) => {
  const stream = await (window.standIn ?? open)(wanted);
  tracks.push(...stream.getTracks());
  rates.push(tracks.at(-1).getSettings().sampleRate);
  return stream;
};
window.AudioContext = class extends AudioContext { constructor(options) { super(options); contexts.push(this); } };
const play = Audio.prototype.play, send = WebSocket.prototype.send;
Audio.prototype.play = function () { played.push(this.currentTime); return play.call(this); };
WebSocket.prototype.send = function (data) {
  if (data.includes?.('"start"')) starts.push(JSON.parse(data));
  return send.call(this, data);
};
"""
# A microphone that gives white noise, so loud.
NOISE = """(level) => void (window.standIn = async () => {
  const context = new AudioContext(), out = context.createMediaStreamDestination();
  const buffer = new AudioBuffer({ length: context.sampleRate, sampleRate: context.sampleRate });
  buffer.copyToChannel(Float32Array.from({ length: buffer.length }, () => level * (Math.random() - 0.5)), 0);
  const noise = new AudioBufferSourceNode(context, { buffer, loop: true });
  noise.connect(out);
  noise.start();
  return out.stream;
})"""
# Drops an empty file of that name on the page.
DROP = """(name) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def talk(tmp_path_factory, demo):
    """At 48 kHz: one voice for 16 s, and then another."""
    path = tmp_path_factory.mktemp("talk") / "talk.wav"
    path.write_bytes(encoded(np.concatenate([demo[: 16 * RATE], adult(0)[: 20 * RATE]]), "wav", "pcm_s16le", 48_000))
    return path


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
    """A phone's screen. No script may fail, nothing may come from another host, and nothing may be too wide."""
    page, faults = browser.new_page(viewport={"width": 360, "height": 740}), []
    page.add_init_script(SPY)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    ours = ("http://127.0.0.1:", "file:", "blob:")
    page.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert faults == []
    page.close()


def visit(page, port):
    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.locator("#model-notice")).to_contain_text("not validated for PHQ-8")


def reach(page, stage):
    expect(page.locator("body")).to_have_attribute("data-stage", stage)


def saved(page, button, folder):
    with page.expect_download() as download:
        page.click(button)
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def saved_final(page, folder):
    reach(page, "result")
    return json.loads(saved(page, "#save-data", folder).read_text())["final"]


def press(page, name):
    """By the keyboard alone."""
    for _ in range(30):
        if page.evaluate("document.activeElement.textContent") == name:
            return page.keyboard.press("Enter")
        page.keyboard.press("Tab")
    pytest.fail(f"Tab does not reach {name}")


def microphones(page):
    return page.evaluate("tracks.map((track) => track.readyState)")


def test_an_interview_by_keyboard_outlasts_its_server_and_its_token(page, server, bundled, tmp_path):
    with Relay(server.port) as relay, serving(env=os.environ | {"MADLE_TOKEN": SECRET}) as restarted:
        visit(page, relay.port)
        page.check("#who [value=solo]")
        press(page, "Start recording")
        expect(page.locator("#heading")).to_have_text("Listening")
        expect(page.locator("#heading")).to_be_focused()
        expect(page.locator("path.participant")).to_have_attribute("d", re.compile("M"))
        relay.freeze()
        expect(page.locator("#problem")).to_contain_text("not answering. Still trying. Recording goes on.")
        relay.switch(restarted.port)
        expect(page.locator("#problem")).to_contain_text("needs an access token")
        for token, answer in (("wrong", "did not accept"), (expiring_token(SECRET, -9), "has expired")):
            page.fill("#token", token)
            page.keyboard.press("Enter")
            expect(page.locator("#problem")).to_contain_text(answer)
        page.goto(f"{page.url}#token={expiring_token(SECRET, 600)}")
        expect(page.locator(".value")).to_be_visible()
        assert "token" not in page.url
        press(page, "Hide the estimate")
        press(page, "Finish")
        final = saved_final(page, tmp_path)
    expect(page.locator("#announcement")).to_have_text("The result is ready, and hidden.")
    expect(page.locator(".value, .line, .gauge")).to_have_count(0)
    assert microphones(page) == ["ended"]
    assert page.evaluate("starts.at(-1).sample_rate") == page.evaluate("rates[0]")
    assert_same([final], score_file(saved(page, "#save-audio", tmp_path), bundled, solo=True))


def test_a_file_gives_the_result_of_madle_score_and_can_be_corrected_and_heard(page, server, bundled, talk, tmp_path):
    visit(page, server.port)
    page.set_input_files("#file", talk)
    assert_same([saved_final(page, tmp_path)], score_file(talk, bundled, first="interviewer"))

    page.click("#swap")
    final = saved_final(page, tmp_path)
    assert_same([final], score_file(talk, bundled, first="participant"))
    expect(page.locator("#separation")).to_contain_text("first to speak is taken for the participant")
    page.click("#hear-interviewer")
    expect(page.locator("#playing")).to_be_visible()
    page.click("#stop")
    assert page.evaluate("played[0]") == pytest.approx(final["interviewer_speech"][0][0], abs=0.01)

    page.click("#change")
    page.check("#change-form [value=sample]")
    page.get_by_text("Score again", exact=True).click()
    expect(page.locator("#separation")).to_contain_text("from the interviewer's speech at 0:00 to 0:10")
    assert overlap(saved_final(page, tmp_path)["speech"], [(0, 16)]) < 1


def test_a_call_has_a_channel_and_only_speech_that_counted_is_retrieved(page, server, bundled, demo, tmp_path):
    """The participant's turns are shorter than a segment, so each segment spans one of the interviewer's."""
    is_own = np.arange(40 * RATE) // (RATE * 0.8) % 2 == 0
    call = tmp_path / "call.m4a"
    channels = np.column_stack([adult(0)[: 40 * RATE] * ~is_own, demo[: 40 * RATE] * is_own])
    call.write_bytes(encoded(channels, "mp4", "aac"))
    visit(page, server.port)
    page.check("#who [value=channel]")
    page.select_option("#who [name=channel]", "right")
    page.set_input_files("#file", call)
    final = saved_final(page, tmp_path)
    assert_same([final], score_file(call, bundled, channel=1))

    moments = sorted((moment["start"], moment["end"]) for moment in final["moments"])
    bars = re.findall(r"M([\d.]+) \d+H([\d.]+)", page.locator("path.moment").get_attribute("d"))
    bars = [(float(start), float(end)) for start, end in bars]
    expect(page.locator("#view")).not_to_contain_text("Nobody was heard")
    assert overlap(moments, final["interviewer_speech"]) > 1
    assert overlap(bars, final["interviewer_speech"]) == 0
    assert overlap(bars, moments) == pytest.approx(len(moments) * bundled.front_end.segment_seconds)
    page.locator("[data-moment]").first.click()
    expect(page.locator("#playing")).to_be_visible()
    expect(page.locator("#playing")).to_be_hidden()
    assert page.evaluate("played") == pytest.approx([start for start, _ in bars if start < moments[0][1]], abs=0.01)


def test_a_result_is_saved_as_the_commands_report_and_never_lost_unasked(page, server, talk, tmp_path):
    label = "</title></script><img src=x onerror=fail()> & Zoë $& @@title@@"
    visit(page, server.port)
    page.fill("#label", label)
    page.set_input_files("#file", talk)
    reach(page, "result")
    page.click("#hide")
    assert "90% interval" not in page.locator("body").text_content()  # nor for a screen reader
    page.click("#hide")
    expect(page.locator("#announcement")).to_contain_text("90% interval")
    places = [button.bounding_box() for button in page.locator("#bar button:visible").all()]
    assert places == sorted(places, key=lambda box: (box["y"], box["x"]))  # so Tab goes in reading order
    page.dblclick("#next")
    press(page, "Keep it")
    with page.expect_event("dialog") as asked:
        page.evaluate("setTimeout(() => location.reload())")
    asked.value.dismiss()

    from_page, from_command = saved(page, "#save-report", tmp_path), tmp_path / "r.html"
    page.evaluate("window.standIn = () => new Promise(() => {}), null")  # a prompt that nobody answers
    page.click("#next")
    page.click("#record")
    expect(page.locator("#prompt")).to_contain_text("allow this page to use the microphone")
    assert not re.search("talk.wav|Zoë|interval", page.locator("body").text_content())

    CliRunner().invoke(score, [str(talk), "--first", "interviewer", "--report", str(from_command), "--label", label])
    texts = []
    for report in (from_page, from_command):
        page.goto(report.as_uri())
        expect(page.locator("h1")).to_have_text(label)
        texts.append(re.sub(r"\d+ \w+ 20\d\d at \d\d:\d\d", "DATE", page.locator("main").inner_text()))
    assert re.sub(r"[\d.]+", "", texts[0]) == re.sub(r"[\d.]+", "", texts[1])  # a stream may round the other way
    final = json.loads(page.locator("#interview").text_content())["messages"][-1]
    numbers = f"{final['phq8']:.1f} of 24", "90% interval {:g} to {:g}".format(*final["interval"])
    facts = "DATE", "talk.wav", "Depression severity (PHQ-8)", "cut-off is 10", "taken for the interviewer"
    cautions = NOTICE, "not a diagnosis", "suicide risk", "Not validated", "No severity is named"
    for text in (*numbers, *facts, *cautions, "PHQ-8 estimate", "Time in the interview", "Median pitch"):
        assert text in texts[1]
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1


def test_a_bad_file_or_a_wrong_choice_is_explained_in_the_pages_words(page, server, demo, tmp_path):
    visit(page, server.port)
    (tmp_path / "bad.wav").write_text("hello")
    page.set_input_files("#file", tmp_path / "bad.wav")
    expect(page.locator("#problem")).to_contain_text("bad.wav could not be scored: this is not audio")
    page.evaluate(DROP, "empty.wav")
    expect(page.locator("#problem")).to_have_text("empty.wav could not be scored: it holds no audio.")
    page.check("#who [value=channel]")
    page.select_option("#who [name=channel]", "right")
    page.set_input_files("#file", alone := write_wav(tmp_path / "alone.wav", demo[: 20 * RATE]))
    expect(page.locator("#problem")).to_contain_text("only one channel")
    page.select_option("#who [name=channel]", "left")
    page.set_input_files("#file", alone)
    expect(page.locator("#view")).to_contain_text("Nobody was heard on another channel")
    page.evaluate(DROP, "another.wav")
    expect(page.locator("#heading")).to_have_text("alone.wav")
    page.click("#change")
    page.check("#change-form [value=interviewer]")
    page.get_by_text("Score again", exact=True).click()
    expect(page.locator(".warnings")).to_contain_text("If the participant is alone, say so under “Change who speaks”")
    expect(page.locator(".absent")).to_have_text("No estimate")
    assert "--" not in page.locator("main").inner_text()


def test_a_file_with_two_sound_tracks_asks_which(page, server, bundled, talk, tmp_path, needs):
    both = tmp_path / "both.mkv"
    inputs = ["-i", ASSETS / "demo.opus", "-i", talk, "-map", "0:a", "-map", "1:a"]
    subprocess.run([needs("ffmpeg"), "-v", "error", *inputs, "-t", "3", "-c", "copy", both], check=True)
    visit(page, server.port)
    page.set_input_files("#file", both)
    expect(page.locator("#problem")).to_contain_text("1: pcm_s16le); choose one under “Sound track of the file”")
    page.fill("#track", "1")
    page.set_input_files("#file", both)
    assert_same([saved_final(page, tmp_path)], score_file(both, bundled, first="interviewer", track=1))


def test_a_link_may_carry_any_secret(page, server):
    page.goto(f"http://127.0.0.1:{server.port}/#token=a+b&c=100%sure%21")
    page.wait_for_function("() => starts.length")
    assert page.evaluate("starts[0].token") == "a+b&c=100%sure!"


def test_no_finding_names_an_option(bundled):
    message = ready(bundled)
    assert message["findings"].keys() == message["hints"].keys()
    assert not [text for text in message["findings"].values() if "--" in text]


def test_a_file_shows_its_total_and_a_cancel_brings_back_what_was_there(page, server, talk):
    with Relay(server.port) as relay:
        visit(page, relay.port)
        page.set_input_files("#file", talk)
        reach(page, "result")
        before = page.locator("#view").inner_text()
        relay.switch(None)
        page.click("#swap")
        expect(page.locator("#problem")).to_contain_text("cannot be reached")
        expect(page.locator("#time")).to_have_text("0:00 of 0:36")
        page.click("#cancel")
        assert page.locator("#view").inner_text() == before

        page.click("#next")
        press(page, "Discard")
        page.click("#record")
        reach(page, "setup")
        expect(page.locator("#problem")).to_have_text("The server cannot be reached.")
        assert microphones(page) == []
        relay.switch(server.port)
        page.evaluate("window.standIn = () => Promise.reject(new DOMException('', 'NotAllowedError')), null")
        page.click("#record")
        expect(page.locator("#problem")).to_contain_text("may not use the microphone")


def test_a_microphone_that_gives_no_voice_or_stops_is_reported_within_seconds(page, server):
    visit(page, server.port)
    page.evaluate(NOISE, 0)
    page.click("#record")
    warning, time = page.locator("#microphone-problem"), page.locator("#time")
    expect(warning).to_contain_text("No sound")
    page.evaluate(NOISE, 0.02)
    page.click("#reopen")
    expect(warning).to_contain_text("only steady noise")
    assert time.inner_text() < "0:15"
    assert float(page.get_attribute("#level", "aria-valuenow")) == pytest.approx(-40, abs=3)

    page.evaluate("contexts[1].suspend()")
    page.wait_for_function("() => contexts[1].state === 'running'")
    page.evaluate("contexts[1].resume = async () => {}; contexts[1].suspend()")
    expect(warning).to_contain_text("The browser has stopped the microphone")
    page.evaluate("delete contexts[1].resume; tracks.at(-1).stop()")
    expect(warning).to_contain_text("disconnected")
    page.click("#reopen")
    expect(warning).to_be_hidden()
    expect(time).not_to_have_text(time.inner_text())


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
    visit(page, server.port)


def test_a_voice_sample_needs_no_server_and_changes_nothing_until_it_is_used(page, server, bundled, tmp_path):
    def hurry(socket):
        real = socket.connect_to_server()
        real.on_message(lambda message: is_up and socket.send(message.replace('"wanted":10.0', '"wanted":3')))

    is_up = True
    page.route_web_socket("**/v1/stream", hurry)
    visit(page, server.port)
    page.click("#record")
    expect(page.locator("#time")).not_to_have_text(re.compile("^(0:00)?$"))
    is_up = False
    page.click("#pause")
    page.click("#enrol")
    expect(page.locator("#heading")).to_have_text("Listening")
    page.keyboard.press("Escape")
    expect(page.locator("#heading")).to_have_text("Paused")
    page.click("#pause")
    page.click("#enrol")
    expect(page.locator("#sample-use")).to_be_enabled()
    expect(page.locator("#separation")).to_contain_text("first to speak is taken for the interviewer")
    page.click("#sample-hear")
    expect(page.locator("#heading")).to_have_text("Paused")
    is_up = True
    page.click("#sample-use")
    page.click("#finish")
    reach(page, "result")
    data = json.loads(saved(page, "#save-data", tmp_path).read_text())
    start, end = data["about"]["sample"]
    assert end - start == pytest.approx(3)
    assert overlap(data["final"]["interviewer_speech"], [(start, end)]) > 1.5
    assert data["final"]["audio_seconds"] == pytest.approx(len(load_file(saved(page, "#save-audio", tmp_path))) / RATE)


def test_the_page_shows_a_cut_final_of_the_last_model_alone(page, server, demo, talk):
    ready, *results, final, error = exchange(server.url, START, s16(demo[: 30 * RATE]), "{")[0]
    other = ready | {"model": ready["model"] | {"id": "another"}}
    estimates = [message for message in results if message["type"] == "estimate"]
    idle = [final | {"cut_short": "idle"}, error | {"code": "idle"}]
    scripted_server(page, server, [ready], [ready, *results, *idle], [], [other, *estimates[:2], final, error])
    page.set_input_files("#file", talk)
    expect(page.locator("#problem")).to_contain_text(error["message"])
    expect(page.locator(".warnings")).to_contain_text("cut short (bad_message). This result covers its first 0:30.")
    expect(page.locator("#evidence")).to_contain_text("Model another.")
    assert len(page.locator(".line").get_attribute("points").split()) == 3


def test_each_target_is_shown_on_its_own_scale_with_no_more_certainty_than_it_has(page, bundled, tmp_path):
    opening, (final,) = ready(bundled), score_file(ASSETS / "demo.opus", bundled)
    (phq8,) = opening["model"]["targets"]
    anxiety = {"name": "gad7", "title": "GAD-7", "subject": "anxiety", "range": [0, 21], "validated": True}
    plain = {"name": "age", "title": "<b>age", "subject": None, "range": [5, 70], "bands": {}, "cut_off": None}
    bands = {"minimal": 0, "mild": 5, "moderate": 10, "severe": 15}
    opening["model"]["targets"] = [phq8 | anxiety | {"bands": bands, "notice": None}, phq8 | plain]
    scores = {
        "gad7": {"value": 6.25, "interval": [3, 9.4], "severity": ["minimal", "mild"], "validated": True},
        "age": {"value": 41.0, "interval": [30, 52], "severity": None, "validated": False},
    }
    final |= {"phq8": None, "interval": None, "scores": scores, "quality": []}
    write_report(report := tmp_path / "r.html", [opening, final], "Two targets", About())
    page.goto(report.as_uri())
    first, second = page.locator(".score").all_inner_texts()
    for text in ("Anxiety severity (GAD-7)", "6.2 of 21", "interval 3 to 9.4", "Severity: minimal to mild"):
        assert text in first
    for text in ("<b>age", "41.0", "interval 30 to 52", "no published bands", "Demonstration"):
        assert text in second
    assert "Demonstration" not in first
    assert "severity" not in second.lower()

    scores["gad7"] |= {"interval": [0, 21], "severity": None}
    write_report(report, [opening, final | {"quality": ["unfamiliar"]}], "Unfamiliar", About())
    page.reload()
    expect(page.locator(".spread").first).to_have_text("No interval: its error on this audio is unknown")
    expect(page.locator(".unproven .interval").first).to_have_attribute("width", "100.00%")
    expect(page.locator(".unproven")).to_have_count(2)


def test_chromes_own_webm_is_read_to_its_end(page, server):
    visit(page, server.port)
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
