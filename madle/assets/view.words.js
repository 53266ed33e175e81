// Results in words. None of them names a command's option or a page's control, since reports show them too.

export const VOICE_MEASURES = [
  ["speaking_seconds", "Speaking time", (value) => clock(value)],
  ["pause_share", "Share of pauses", (value) => `${Math.round(100 * value)}%`],
  ["mean_pause_seconds", "Mean pause", (value) => `${value.toFixed(1)} s`],
  ["median_pitch_hz", "Median pitch", (value) => `${Math.round(value)} Hz`],
  ["pitch_variability_semitones", "Pitch variability", (value) => `${value.toFixed(1)} semitones`],
];

export const EVIDENCE_TERMS =
  "MAE is the average error, on the estimate's own scale. A constant is the same guess for everyone. The interval is " +
  "meant to hold the true score for 9 people in 10, if they and their microphones are like those that the model was " +
  "checked on.";

export function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

export function dateText(date) {
  const parts = { year: "numeric", month: "long", day: "numeric", hour: "2-digit", minute: "2-digit" };
  return new Date(date).toLocaleString("en-GB", { ...parts, timeZoneName: "short" });
}

/** As the commands print it: a value exactly halfway, such as 6.25, goes to the even digit. */
export function valueText(value, { decimals }) {
  const isHalfway = Math.abs(value * 2 ** (decimals + 1)) % 2 === 1;
  const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals, useGrouping: false };
  return isHalfway ? value.toLocaleString("en", { ...digits, roundingMode: "halfEven" }) : value.toFixed(decimals);
}

export function bandText(name) {
  return name.replaceAll("_", " ");
}

export function targetText({ title, subject }) {
  return subject ? `${subject[0].toUpperCase()}${subject.slice(1)} severity (${title})` : title;
}

/** Of unfamiliar audio nothing was measured. */
export function hasInterval(estimate) {
  return !estimate.quality.includes("unfamiliar");
}

export function intervalText(estimate, target) {
  if (hasInterval(estimate)) return `90% interval ${estimate.scores[target.name].interval.join(" to ")}`;
  return "No interval: its error on this audio is unknown";
}

/** A band is named alone only if both ends of the interval lie in it. */
export function severityText(estimate, target) {
  const { severity, validated } = estimate.scores[target.name];
  if (severity) return `Severity: ${[...new Set(severity)].map(bandText).join(" to ")}`;
  if (!Object.keys(target.bands).length) return "";
  if (!validated) return "No severity is named, since the model is not validated.";
  if (estimate.quality.length) return "No severity is named, because of the warning about the audio.";
  return "No severity is named from so little speech.";
}

export function meaningText({ title, subject, range, cut_off: cutOff }) {
  if (!subject) return `An estimate of ${title}, from speech alone. It has no published bands or cut-off.`;
  const cut = cutOff == null ? "" : ` The usual screening cut-off is ${cutOff}.`;
  return `An estimate, from speech alone, of the ${title} questionnaire's score for ${subject} (${range.join(" to ")}).${cut} It is not a diagnosis.`;
}

/** Why there is no number. */
export function absenceText({ ready, last, final }, isOver) {
  if (last?.withheld) return "A number could be the wrong person's, so there is none.";
  const heard = `${Math.floor(last?.speech_seconds ?? 0)} s`;
  const needed = `${ready.min_speech_seconds} s`;
  if (final || isOver) return `An estimate needs ${needed} of the participant's speech, and ${heard} counted.`;
  return `It comes after ${needed} of the participant's speech. So far ${heard} counted.`;
}

/** If the results do not cover the whole interview. */
export function incompleteText({ final, seconds }, isOver) {
  if (final?.cut_short)
    return `The interview was cut short (${final.cut_short}). This result covers its first ${clock(seconds)}.`;
  return isOver && !final ? `There is no final result. What is shown covers the first ${clock(seconds)}.` : "";
}

export function separationText({ recording, channel, solo, first, interviewer, sample, turns }) {
  const hasChannel = Number.isInteger(channel);
  const side = ["the left channel", "the right channel"][channel] ?? `channel ${channel}, counted from 0`;
  const ways = [
    hasChannel && recording && `Only ${side} is scored. Speech on any other channel is taken for the interviewer's.`,
    turns && `The turns are read from the transcript ${turns}.`,
    solo && "The participant is said to be alone, so all speech counts.",
    first && `Speakers are separated by voice, and the first to speak is taken for the ${first}.`,
    interviewer &&
      `Speakers are separated by voice, from a sample of the interviewer${interviewer === true ? "" : ` (${interviewer})`}.`,
    sample && `Speakers are separated by voice, from the interviewer's speech at ${sample.map(clock).join(" to ")}.`,
  ].filter(Boolean);
  return (
    ways.join(" ") ||
    "Nobody said who is who, so all speech counts unless a second voice is noticed. That check can miss one."
  );
}

/** A mono file also has a "left channel", and choosing it separates nobody. */
export function loneChannelText({ recording, channel, solo, first, interviewer, sample, turns }, { final, standing }) {
  const goesByChannel = recording && Number.isInteger(channel) && !(solo || first || interviewer || sample || turns);
  if (!goesByChannel || !final || !standing || final.interviewer_speech.length) return "";
  return "Nobody was heard on another channel. If the interviewer is on this one, their speech may have counted.";
}

/** The whole result in one paragraph, for screen readers and for readers without scripts. */
export function summaryText(results) {
  const { standing, ready } = results;
  const scores = ready.model.targets.map((target) => {
    if (!standing) return `${targetText(target)}: no estimate.`;
    const value = valueText(standing.scores[target.name].value, target);
    return `${target.notice ?? targetText(target)}: ${value}. ${intervalText(standing, target)}.`;
  });
  return [incompleteText(results, true), ...scores, standing ? "" : absenceText(results, true)]
    .filter(Boolean)
    .join(" ");
}
