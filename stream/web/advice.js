// What is wrong and what to do about it, in terms of the page's own controls.

import { access } from "./server.js";
import { clock } from "./view.words.js";

const CHANGE = "“Change who speaks”";
const SAMPLE = "“Take a voice sample”";
const LOST = {
  unreachable: "The server cannot be reached.",
  silent: "The server is not answering.",
  overloaded: "The server is full, or is restarting.",
  shutting_down: "The server is restarting.",
  refused:
    "The server runs, but does not let this page connect. Its address or a proxy may be the cause: tell whoever runs it.",
};

/** The cure for a quality flag, beyond what `ready.findings` says. */
export function cureFor(flag, { stage, microphone }) {
  const orSample = stage === "listening" ? `, or use ${SAMPLE}` : "";
  const cures = {
    multiple_voices: `If two people speak, say who is who under ${CHANGE}.`,
    unclear_speakers: `If the participant is alone, say so under ${CHANGE}. Otherwise check who begins there${orSample}.`,
    no_voice_sample: `Say who begins under ${CHANGE}${orSample}.`,
    no_signal: microphone ? "" : `If this is a call, try the other channel under ${CHANGE}.`,
  };
  return cures[flag] ?? "";
}

export function asksForTrack({ code, message }) {
  return code === "bad_format" && message.includes("track");
}

/** `trouble` is a link's, or an `error` message. There may be no `interview` yet. */
export function troubleText(trouble, interview) {
  const { code, message } = trouble;
  const kept = interview?.microphone ? " The audio is kept while this page is open." : "";
  const goesOn = interview?.stage === "listening" ? " Recording goes on." : "";
  if (code === "unauthorized") return `${tokenText(message)}${goesOn}${kept}`;
  if (code in LOST) return interview ? `${LOST[code]} Still trying.${goesOn}${kept}` : LOST[code];
  const subject = interview?.source.name ?? "The interview";
  return `${subject} could not be scored${extentText(interview)}: ${causeText(trouble)}.${goesOn}${kept}`;
}

function extentText(interview) {
  if (!interview?.results.seconds) return "";
  return interview.isWhole ? " again" : " to its end";
}

function tokenText(message) {
  if (!access.token) return "This server needs an access token. Whoever runs it can give you one.";
  if (message.includes("expired")) return "The access token has expired. Enter a new one.";
  return "The server did not accept that access token. Check it, and enter it again.";
}

function causeText({ code, message }) {
  if (code === "unreadable") return "the file was moved or changed. Choose it again";
  if (message.startsWith("there is no channel"))
    return "it has only one channel, so it is not a call. Choose another answer to “Who speaks?”";
  return message.replace("with --track", "under “Sound track of the file”, and score the file again");
}

/** What the interviewer should do or know now, or "". */
export function promptText({ stage, speakers, source, results, isPaused, trouble }) {
  if (stage !== "listening") return "";
  if (isPaused) return "Nothing is being recorded.";
  const left = speakers.sample?.[1] - source.seconds;
  if (left > 0)
    return `Interviewer, please speak alone until ${clock(speakers.sample[1])}. Read out the consent form, for example.`;
  if (trouble) return "";
  if (source.seconds - results.seconds > 5) return "Catching up with the audio so far.";
  if (speakers.solo || results.last?.speech_seconds || results.last?.withheld) return "";
  const request =
    speakers.first && source.seconds < 10 ? `The ${speakers.first} speaks first, for a whole sentence. ` : "";
  return `${request}Speech starts to count once both voices are known, often after about half a minute of talk.`;
}
