// Shows the page's state: which controls are there, and what they say. page.js holds that state and changes it.

import { promptText, troubleText } from "./advice.js";
import { $, setText, show } from "./controls.js";
import { swapped } from "./speakers.js";
import { clock, summaryText } from "./view.words.js";

const STEP_OF_STAGE = { setup: 0, starting: 1, listening: 1, scoring: 1, result: 2 };

function stageOf({ interview, starting }) {
  return interview?.stage ?? (starting ? "starting" : "setup");
}

export function drawScreen(state) {
  const stage = stageOf(state);
  const isNewStage = document.body.dataset.stage && document.body.dataset.stage !== stage;
  document.body.dataset.stage = stage;
  [...$("steps").children].forEach(
    (step, place) => (step.ariaCurrent = place === STEP_OF_STAGE[stage] ? "step" : null),
  );
  show({ setup: stage === "setup", view: state.interview });
  drawBar(stage, state);
  drawMessages(stage, state);
  setText("announcement", announcement(stage, state));
  if (state.interview) drawTools(state.interview);
  else if (state.ready) drawModel(state.ready);
  setText("intended-use", (state.interview?.results.ready ?? state.ready)?.intended_use ?? "");
  if (isNewStage && $("token-form").hidden) $("heading").focus();
}

function drawBar(stage, { interview, hidden }) {
  const [isListening, isScoring, isResult] = ["listening", "scoring", "result"].map((name) => name === stage);
  const isStopped = isListening && interview.microphone.isStopped;
  const headings = {
    setup: "New interview",
    starting: "Starting",
    listening: isStopped ? "Not recording" : interview?.isRecording ? "Listening" : "Paused",
    scoring: "Scoring",
    result: interview?.title,
  };
  setText("heading", headings[stage]);
  $("heading").classList.toggle("recording", Boolean(interview?.isRecording) && !isStopped);
  setText("hide", hidden ? "Show the estimate" : "Hide the estimate");
  setText("pause", interview?.isPaused ? "Resume" : "Pause");
  show({
    time: isListening || isScoring,
    level: isListening,
    progress: isScoring,
    hide: interview,
    pause: isListening,
    finish: isListening,
    cancel: isScoring || stage === "starting",
    "save-report": isResult && interview.results.last,
    "save-data": isResult && interview.results.last,
    "save-audio": isResult && interview.microphone,
    next: isResult,
  });
  if (isListening) {
    setText("time", clock(interview.source.seconds));
    drawLevel(isStopped ? -Infinity : interview.microphone.ear.decibels);
  }
  if (isScoring) drawProgress(interview);
}

function drawLevel(decibels) {
  const meter = $("level");
  const quietest = Number(meter.getAttribute("aria-valuemin"));
  const shown = Math.round(Math.max(decibels, quietest));
  meter.setAttribute("aria-valuenow", shown);
  meter.style.setProperty("--level", `${100 * (1 - shown / quietest)}%`);
  meter.classList.toggle("clipping", shown === 0);
}

/** By time where the browser can tell the length. A file that has given no result yet goes by the bytes sent. */
function drawProgress({ source, results, link }) {
  const total = source.seconds && Math.max(source.seconds, results.seconds);
  const megabytes = (bytes) => (bytes / 1e6).toFixed(1);
  const byTime = total && (results.last || !source.name || !link.sent);
  const sent = `${megabytes(link.sent)} of ${megabytes(source.size)} MB sent`;
  setText("time", byTime ? `${clock(results.seconds)} of ${clock(total)}` : sent);
  $("progress").value = byTime ? results.seconds / total : link.sent / (source.size || 1);
}

/** An alarm that has just appeared is brought into sight. */
function drawMessages(stage, state) {
  const unseen = ["trouble", "microphone-trouble", "token"].filter((id) => $(id).closest("[hidden]"));
  drawTrouble(stage, state);
  drawPrompt(stage, state);
  const appeared = unseen.filter((id) => !$(id).closest("[hidden]"));
  if (appeared.length) scrollTo(0, 0);
  if (appeared.includes("token")) $("token").focus();
}

function drawTrouble(stage, state) {
  const { interview } = state;
  const trouble = interview ? interview.trouble : state.trouble;
  const needsToken = trouble?.code === "unauthorized";
  const isStuck = interview ? interview.link.isClosed && !interview.isWhole && trouble?.code !== "too_long" : trouble;
  const unfinished = stage === "result" && isStuck ? "The scoring was stopped before its end." : "";
  const problem = state.problem || (trouble ? troubleText(trouble, interview) : unfinished);
  show({
    trouble: problem,
    "token-form": needsToken,
    retry: isStuck && !needsToken,
    rescue: trouble && interview?.microphone && stage !== "result",
  });
  setText("problem", problem);
}

/** What to do now, unless the microphone has to be seen to first. */
function drawPrompt(stage, { interview, microphoneProblem, starting }) {
  const needsMicrophone = stage === "listening" && !interview.isPaused;
  const deafness = needsMicrophone ? microphoneProblem || interview.microphone.problem : "";
  const prompt = interview ? promptText(interview) : (starting?.prompt ?? "");
  show({ "microphone-trouble": deafness, prompt: prompt && !deafness });
  setText("microphone-problem", deafness);
  setText("prompt", prompt);
}

/** What a screen reader says of the result. */
function announcement(stage, { interview, hidden }) {
  if (stage !== "result" || !interview.results.final) return "";
  return hidden ? "The result is ready, and hidden." : summaryText(interview.results);
}

function drawTools({ stage, speakers, results }) {
  $("hear-participant").disabled = !results.speech.participant.length;
  $("hear-interviewer").disabled = !results.speech.interviewer.length;
  show({ "hear-interviewer": !speakers.solo, swap: swapped(speakers, results), enrol: stage === "listening" });
}

function drawModel({ model: { targets } }) {
  const names = targets.map(({ subject, title }) => (subject ? `${subject} severity (${title})` : title));
  setText("purpose", `madle estimates ${new Intl.ListFormat("en").format(names)} from how the participant speaks.`);
  const unproven = targets.filter((target) => target.notice).map((target) => target.title);
  show({ "model-notice": unproven.length });
  const scales = new Intl.ListFormat("en", { type: "disjunction" }).format(unproven);
  const subject = unproven.length > 1 ? "Each of those numbers" : "That number";
  const caution = `${subject} is a demonstration, not anyone's score.`;
  setText("model-notice", `This server's model is not validated for ${scales}. ${caution}`);
}
