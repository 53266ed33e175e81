// The page's state, and what each control does to it. An interview goes from set up through listening to its result.

import { asksForTrack, cureFor, troubleText } from "./advice.js";
import { $, ask, onClick, setText, show } from "./controls.js";
import { Enrolment } from "./enrolment.js";
import { Interview } from "./interview.js";
import { Microphone, listMicrophones } from "./microphone.js";
import { Player, excerpt } from "./player.js";
import { fetchBlankReport, saveAudio, saveData, saveReport } from "./saving.js";
import { drawScreen } from "./screen.js";
import { access, greet, takeTokenFromAddress } from "./server.js";
import { Recording, Tape } from "./sources.js";
import { SpeakersForm, swapped } from "./speakers.js";
import { View } from "./view.js";
import { Results } from "./view.results.js";

const DRAW_MS = 100;
const NEWS_MS = 400; // a file brings hundreds of results a second, and a long interview takes time to draw

const state = {
  ready: null, // the server's last greeting
  trouble: null, // with that greeting
  problem: "", // anything else that went wrong, in words
  microphoneProblem: "", // with restarting it
  starting: null, // { microphone, prompt }, between the click and the first audio
  interview: null,
  hidden: false,
};
const [setupForm, changeForm] = [$("who"), $("change-form")].map((form) => new SpeakersForm(form));
const view = new View($("view"), { tools: $("tools"), advise: (flag) => cureFor(flag, state.interview), play });
const enrolment = new Enrolment({ play, stop: () => player.stop() });
const player = new Player((isPlaying) => {
  const { interview } = state;
  interview.isDeaf = isPlaying;
  show({ playing: isPlaying });
  setText("playing-text", interview.stage === "listening" ? "Playing. Nothing is recorded meanwhile." : "Playing");
});
let drawn = {}; // what the view last showed

function draw() {
  drawScreen(state);
  $("record").disabled = "channel" in setupForm.choice;
  enrolment.draw();
  const { results, about, stage } = state.interview ?? {};
  const { hidden } = state;
  const count = results?.messages.length;
  const hasChanged = results !== drawn.results || stage !== drawn.stage || hidden !== drawn.hidden;
  const hasNews = count !== drawn.count && Date.now() - drawn.at > NEWS_MS;
  if (!hasChanged && !hasNews) return;
  drawn = { results, stage, hidden, count, at: Date.now() };
  view.draw(results ?? new Results(), about ?? {}, { isOver: stage === "result", hidden });
}

/** Gives whether the server will take an interview. */
async function checkServer() {
  try {
    Object.assign(state, { ready: await greet(), trouble: null });
  } catch (trouble) {
    state.trouble = trouble;
    return false;
  }
  for (const form of [setupForm, changeForm]) form.limit(state.ready.sample_seconds);
  fetchBlankReport().catch(() => {}); // saving tries again
  return true;
}

async function offerMicrophones() {
  const devices = await listMicrophones();
  for (const select of [$("device"), $("other-device")]) {
    const chosen = select.value;
    select.replaceChildren(
      ...devices.map(({ label, deviceId }) => new Option(label, deviceId, false, deviceId === chosen)),
    );
  }
  show({ "device-field": devices.length > 1, "other-device": devices.length > 1 });
}

function begin(source, microphone) {
  const title = $("label").value.trim() || source.name || "Interview";
  state.interview = new Interview({ source, microphone, speakers: setupForm.choice, title, onEnd: scoringEnded });
}

/** The server is asked first, so that the microphone is not opened for nothing. */
async function record() {
  if (!$("who").reportValidity()) return;
  const starting = { microphone: new Microphone(), prompt: "Connecting to the server." };
  state.starting = starting;
  try {
    if (!(await checkServer()) || state.starting !== starting) return;
    starting.prompt = "If the browser asks, allow this page to use the microphone.";
    await starting.microphone.open($("device").value);
    if (state.starting === starting) begin(new Tape(starting.microphone.rate), starting.microphone);
    await offerMicrophones();
    $("other-device").value = $("device").value;
  } catch (error) {
    if (state.starting === starting) state.problem = error.message;
    starting.microphone.close();
  } finally {
    if (state.starting === starting) state.starting = null;
  }
}

function scoreFile(file) {
  if (!file || !$("who").reportValidity()) return;
  const track = $("track-field").hidden || $("track").value === "" ? null : $("track").valueAsNumber;
  state.problem = "";
  begin(new Recording(file, track));
  $("file").value = "";
  draw();
}

/** A file that gave no audio has no result to show, so the page goes back to setting up. */
function scoringEnded() {
  const { interview } = state;
  if (interview.microphone || interview.results.seconds) return;
  const trouble = interview.trouble ?? { code: "empty", message: "it holds no audio" };
  leave();
  state.problem = troubleText(trouble, interview);
  if (asksForTrack(trouble)) show({ "track-field": true });
}

function cancel() {
  const { interview, starting } = state;
  starting?.microphone.close();
  state.starting = null;
  if (interview?.microphone || interview?.earlier) interview.cancel();
  else if (interview) leave();
}

function leave() {
  player.stop();
  state.interview.close();
  Object.assign(state, { interview: null, trouble: null, microphoneProblem: "" });
}

async function startNext() {
  if (state.interview.isAtStake && !(await ask("discard-dialog"))) return;
  leave();
  $("label").value = $("track").value = "";
  show({ "track-field": false });
  await checkServer();
}

async function changeSpeakers() {
  const { interview } = state;
  changeForm.choice = interview.speakers;
  changeForm.offerChannels(!interview.microphone);
  if (await ask("change-dialog")) interview.score(changeForm.choice);
}

function reopenMicrophone() {
  state.microphoneProblem = "";
  state.interview.microphone.open($("other-device").value).catch((error) => (state.microphoneProblem = error.message));
}

function play(spans, seconds) {
  player.play(state.interview.source, spans, seconds).catch(() => {
    state.problem = "This browser cannot play the recording. That does not affect the result.";
  });
}

async function save(how) {
  const { interview } = state;
  try {
    await how(interview);
  } catch {
    state.problem = "The file could not be made. Try again; the interview is still here.";
    return;
  }
  // Without a whole result, a microphone's interview can be had again only from its audio.
  const isEnough = interview.microphone && !interview.isWhole ? how === saveAudio : how !== saveAudio;
  interview.isSaved ||= isEnough && interview.stage === "result";
}

/** Left to itself, a browser opens a dropped file in place of the page. */
function takeDroppedFile(event) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  if (event.type === "drop" && !state.interview && !state.starting) scoreFile(event.dataTransfer.files[0]);
}

/** A problem with one action is over at the next. */
function forgetProblem(click) {
  if (click.detail < 2 && click.target.matches("button")) state.problem = "";
}

function useToken() {
  checkServer();
  if (state.interview?.trouble?.code === "unauthorized") state.interview.link.connect();
}

onClick({
  record,
  cancel,
  choose: () => $("who").reportValidity() && $("file").click(),
  pause: () => (state.interview.isPaused = !state.interview.isPaused),
  finish: () => state.interview.finish(),
  hide: () => (state.hidden = !state.hidden),
  next: startNext,
  retry: () => (state.interview ? state.interview.score() : checkServer()),
  reopen: reopenMicrophone,
  "hear-participant": () => play(excerpt(state.interview.results.speech.participant)),
  "hear-interviewer": () => play(excerpt(state.interview.results.speech.interviewer)),
  stop: () => player.stop(),
  swap: () => state.interview.score(swapped(state.interview.speakers, state.interview.results)),
  change: changeSpeakers,
  enrol: () => enrolment.open(state.interview, state.ready.sample_seconds.wanted),
  "save-report": () => save(saveReport),
  "save-data": () => save(saveData),
  "save-audio": () => save(saveAudio),
  rescue: () => save(saveAudio),
});
$("file").onchange = () => scoreFile($("file").files[0]);
$("other-device").onchange = reopenMicrophone;
$("who").onsubmit = (event) => event.preventDefault();
$("token-form").onsubmit = (event) => {
  event.preventDefault();
  access.token = $("token").value.trim();
  $("token").value = "";
  useToken();
};
addEventListener("click", forgetProblem, { capture: true });
addEventListener("click", draw);
addEventListener("dragover", takeDroppedFile);
addEventListener("drop", takeDroppedFile);
addEventListener("hashchange", () => takeTokenFromAddress() && useToken());
addEventListener("beforeunload", (event) => state.interview?.isAtStake && event.preventDefault());
navigator.mediaDevices?.addEventListener("devicechange", offerMicrophones);

takeTokenFromAddress();
draw();
setInterval(draw, DRAW_MS);
offerMicrophones();
checkServer();
