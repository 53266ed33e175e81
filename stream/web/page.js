// The page's controls: a microphone or a file in, enrolment, and the messages out to the view.

import { Link } from "./link.js";
import { View } from "./view.js";
import { wavFile } from "./wav.js";

const BLOCK_SECONDS = 0.32;
const SAMPLE_SECONDS = 10;
const LEAST_SAMPLE_SECONDS = 3;
const LONGEST_SAMPLE_SECONDS = 120;
const $ = (id) => document.getElementById(id);
const view = new View($("view"));

// The interview under way: { rate, encoding, channels, channel, chunks, samples, link, first, enrolment, paused, release }.
let now = null;
let drawing = false;
// A microphone's interview that has no whole result yet: its audio is nowhere else.
let unscored = null;

function refresh() {
  const live = Boolean(now?.release);
  $("setup").hidden = Boolean(now);
  $("controls").hidden = !live;
  $("enrolment").hidden = !(live && now.enrolment);
  const awaitsAnswer = live && now.first === "interviewer" && !view.last?.speech_seconds;
  $("begin").hidden = !awaitsAnswer || Boolean(now.enrolment);
  $("solo").hidden = !(awaitsAnswer || (live && now.enrolment)); // later, a stray click could let an interviewer in
  $("swap").hidden = !now?.first || Boolean(now.enrolment);
  $("save").hidden = !(unscored?.samples && $("problem").textContent);
  $("hide").hidden = !view.ready;
  $("sample").value = now?.enrolment?.heard ?? 0;
  $("enrolled").disabled = $("sample").value < LEAST_SAMPLE_SECONDS;
  $("pause").setAttribute("aria-pressed", Boolean(now?.paused));
  $("pause").textContent = now?.paused ? "Resume" : "Pause";
  const state = !now ? (view.last?.type === "final" ? "Finished." : "") : !live ? "Scoring." : now.paused ? "Paused: nothing is being recorded." : "Listening.";
  if ($("state").textContent !== state) $("state").textContent = state;
  if (drawing) return;
  drawing = true;
  setTimeout(() => {
    drawing = false;
    view.draw();
  }, 100);
}

function stop(problem = "") {
  now?.release?.();
  now?.link?.close();
  now = null;
  showProblem(problem);
}

function take(message) {
  if (message.type === "error") {
    stop(message.code === "unauthorized" ? "This server needs its token. Enter it, and start again." : message.message);
    if (message.code === "unauthorized") {
      $("token-row").hidden = false;
      $("token").focus();
    }
    return;
  }
  view.take(message);
  if (message.type === "final") return finished(message);
  if (message.type === "ready" && now.enrolment) now.enrolment.heard = 0;
  if (now.enrolment) {
    for (const [start, end] of message.turns ?? []) now.enrolment.heard += Math.max(0, end - Math.max(start, now.enrolment.since));
    if (now.enrolment.heard >= SAMPLE_SECONDS && now.release) finishEnrolment();
  }
  refresh();
}

function finished(final) {
  if (final.cut_short) return; // its error follows
  unscored = null;
  stop(now.problem);
}

function showProblem(problem) {
  $("problem").textContent = problem;
  refresh();
}

function sendAudio(samples) {
  for (let start = 0; start < samples.length; start += 65536) now.link.send(samples.subarray(start, start + 65536));
}

/** Open a stream, and send all the audio held. Who speaks is given by [seconds, who] marks, the interviewer's sample, or who is first. */
function replay({ marks = [], sample = [], first = null }) {
  const { encoding, rate, channels = 1, channel = "mix" } = now;
  const sampleSeconds = sample.reduce((sum, part) => sum + part.length, 0) / channels / rate;
  const leadSeconds = Math.ceil(sampleSeconds / BLOCK_SECONDS) * BLOCK_SECONDS;
  const lead = new (encoding === "s16le" ? Int16Array : Float32Array)(Math.round(leadSeconds * rate) * channels);
  sample.reduce((offset, part) => (lead.set(part, offset), offset + part.length), 0);
  now.link?.close();
  view.clear();
  now.first = first;
  const start = { encoding, sample_rate: rate, channels, channel, first, lead_seconds: leadSeconds, token: $("token").value };
  now.link = new Link(start, take, showProblem);
  for (const [seconds, who] of marks) now.link.send({ type: "speaker", who, at_seconds: seconds });
  [lead, ...now.chunks].forEach(sendAudio);
  refresh();
}

function enrol() {
  now.enrolment = { since: now.samples / now.rate, firstChunk: now.chunks.length, heard: 0 };
  now.paused = false;
  now.link.send({ type: "speaker", who: "interviewer" });
  refresh();
  $("solo").focus();
}

function finishEnrolment() {
  const { since, firstChunk } = now.enrolment;
  now.enrolment = null;
  const sample = now.chunks.slice(firstChunk).slice(-10 * LONGEST_SAMPLE_SECONDS);
  replay({ marks: [[0, "auto"], [since, "interviewer"], [now.samples / now.rate, "auto"]], sample });
  $("pause").focus();
}

function finish() {
  now.release();
  now.release = null;
  now.link.send({ type: "end" });
  refresh();
  $("hide").focus();
}

$("record").onclick = async () => {
  if (!navigator.mediaDevices) return stop("Browsers allow a microphone only on https or localhost. Serve with TLS.");
  now = unscored = { encoding: "s16le", chunks: [], samples: 0 };
  $("problem").textContent = "";
  $("setup").hidden = true;
  try {
    // The browser's own processing would alter the features.
    const raw = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, channelCount: 1 };
    const media = await navigator.mediaDevices.getUserMedia({ audio: raw });
    const context = new AudioContext();
    await context.audioWorklet.addModule("capture.js");
    const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0, channelCount: 1, channelCountMode: "explicit" });
    const [track] = media.getAudioTracks();
    now.rate = context.sampleRate;
    now.release = () => {
      capture.port.onmessage = null;
      track.stop();
      context.close();
    };
    track.onended = () => {
      now.problem = "The microphone was disconnected. This is the result up to then.";
      finish();
    };
    capture.port.onmessage = ({ data }) => {
      $("level").value = 20 * Math.log10(data.reduce((peak, sample) => Math.max(peak, Math.abs(sample)), 1) / 32768);
      if (now.paused) return;
      now.chunks.push(data);
      now.samples += data.length;
      sendAudio(data);
    };
    replay({ first: "interviewer" });
    $("pause").focus();
    context.createMediaStreamSource(media).connect(capture);
  } catch (error) {
    stop(`The microphone could not be opened (${error.message}). Allow it for this page, and try again.`);
  }
};

$("file").onchange = async ({ target }) => {
  const [file] = target.files;
  const who = document.querySelector("[name=who]:checked").value;
  const [from, to] = [$("from").valueAsNumber, $("to").valueAsNumber];
  now = { encoding: "f32le", rate: 16000 };
  $("problem").textContent = "";
  view.clear();
  refresh();
  const decoded = await file.arrayBuffer().then((bytes) => new OfflineAudioContext(1, 1, now.rate).decodeAudioData(bytes)).catch(() => null);
  target.value = "";
  if (!decoded) return stop(`${file.name} is not audio that this browser reads. Use WAV, FLAC, Ogg, WebM or MP3.`);
  if (who === "auto" && !(from >= 0 && to <= decoded.duration && to - from >= LEAST_SAMPLE_SECONDS && to - from <= LONGEST_SAMPLE_SECONDS)) {
    return stop(`The interviewer's sample must lie inside the recording, and last ${LEAST_SAMPLE_SECONDS} to ${LONGEST_SAMPLE_SECONDS} s.`);
  }
  const channels = decoded.numberOfChannels;
  const frames = new Float32Array(decoded.length * channels);
  for (let channel = 0; channel < channels; channel++) {
    decoded.getChannelData(channel).forEach((sample, index) => (frames[index * channels + channel] = sample));
  }
  Object.assign(now, { chunks: [frames], channels, channel: who === "channel" ? Number($("channel").value) : "mix" });
  if (who === "auto") {
    const [start, end] = [from, to].map((seconds) => Math.floor(seconds * now.rate) * channels);
    replay({ marks: [[0, "auto"], [from, "interviewer"], [to, "auto"]], sample: [frames.subarray(start, end)] });
  } else {
    replay({ marks: who === "participant" ? [[0, who]] : [], first: who === "first" ? $("first").value : null });
  }
  now.link.send({ type: "end" });
};

$("save").onclick = () => {
  const link = Object.assign(document.createElement("a"), { download: "interview.wav" });
  link.href = URL.createObjectURL(wavFile(unscored.chunks, unscored.rate));
  link.click();
};
$("finish").onclick = finish;
$("swap").onclick = () => replay({ first: now.first === "interviewer" ? "participant" : "interviewer" });
$("enrol").onclick = enrol;
$("enrolled").onclick = finishEnrolment;
$("solo").onclick = () => {
  now.enrolment = null;
  replay({ marks: [[0, "participant"]] });
  $("pause").focus();
};
$("pause").onclick = () => {
  now.paused = !now.paused;
  refresh();
};
$("hide").onclick = () => {
  view.hidden = !view.hidden;
  $("hide").setAttribute("aria-pressed", view.hidden);
  $("hide").textContent = view.hidden ? "Show the estimate" : "Hide the estimate";
  view.draw();
};
addEventListener("beforeunload", (event) => (now || unscored?.samples) && event.preventDefault());
