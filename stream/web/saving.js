// The files that the user can save: the report, the data and a microphone's audio.

import { summaryText } from "./view.words.js";

let blankReport = null;

/** The server makes the blank with the code that writes every other report. Fetch it early: the server may go away. */
export async function fetchBlankReport() {
  const response = await fetch("report.html");
  if (response.ok) blankReport = await response.text();
}

const asMarkup = (text) => Object.assign(document.createElement("span"), { textContent: text }).innerHTML;

function download({ title, date }, ending, blob) {
  const local = new Date(date).toLocaleString("sv").slice(0, 16).replace(":", "."); // Swedish writes 2027-01-04 17:05
  const link = Object.assign(document.createElement("a"), {
    download: `${title} ${local}.${ending}`,
    href: URL.createObjectURL(blob),
  });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

export async function saveReport({ about, results }) {
  if (!blankReport) await fetchBlankReport();
  const { model, intended_use: intendedUse } = results.ready;
  const slots = {
    title: asMarkup(about.title),
    intended_use: asMarkup(intendedUse),
    summary: asMarkup(`${summaryText(results)} ${model.evidence}`),
    interview: JSON.stringify({ about, messages: results.messages }).replaceAll("<", "\\u003c"),
  };
  const report = blankReport.replace(/@@(\w+)@@/g, (_, name) => slots[name]);
  download(about, "html", new Blob([report], { type: "text/html" }));
}

export function saveData({ about, results }) {
  const data = {
    about,
    model: results.ready.model,
    final: results.final,
    estimates: results.standing ? results.estimates : [],
  };
  download(about, "json", new Blob([JSON.stringify(data)], { type: "application/json" }));
}

export function saveAudio({ about, source }) {
  download(about, "wav", source.wav());
}
