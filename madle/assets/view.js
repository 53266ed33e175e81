// Draws one interview's results. The web page and the report both use it.

import { axisSeconds, gauge, timeline, trend } from "./view.charts.js";
import { html, patch } from "./view.dom.js";
import {
  EVIDENCE_TERMS,
  VOICE_MEASURES,
  absenceText,
  clock,
  dateText,
  hasInterval,
  incompleteText,
  intervalText,
  loneChannelText,
  meaningText,
  separationText,
  severityText,
  targetText,
  valueText,
} from "./view.words.js";

const paragraph = (kind, text) => text && html("p", { class: kind }, text);
const facts = (kind, pairs) =>
  html(
    "dl",
    { class: kind },
    pairs.map(([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value))),
  );

export class View {
  /**
   * The page adds what a report lacks: `tools`, an element to show under the speakers; `advise(flag)`, its cure for a
   * quality flag; and `play(spans)`.
   */
  constructor(root, { tools = null, advise = () => "", play = null } = {}) {
    Object.assign(this, { advise, play });
    const part = () => html("div", {});
    this.parts = { top: part(), speakers: part(), rest: part() };
    root.append(this.parts.top, html("section", { class: "card" }, this.parts.speakers, tools), this.parts.rest);
    if (!play) return;
    root.classList.add("plays");
    root.addEventListener("click", (event) => this.playAt(event));
  }

  /** `about` has the `date`, the `recording` and who speaks. `hidden` leaves out all that gives the number away. */
  draw(results, about, { isOver = true, hidden = false } = {}) {
    Object.assign(this, { results, about, isOver, hidden });
    const targets = results.ready?.model.targets ?? [];
    const show = (part, ...children) => patch(part, html("div", {}, children));
    show(
      this.parts.top,
      isOver && this.facts(),
      this.warnings(),
      targets.map((target) => this.score(target)),
    );
    show(this.parts.speakers, this.speakers());
    show(this.parts.rest, results.ready && [this.voice(), this.evidence(targets)]);
  }

  facts() {
    const { date, recording } = this.about;
    return facts("facts", [
      [recording ? "Scored" : "Recorded", dateText(date)],
      ["Recording", recording ?? "Microphone"],
      ["Audio scored", clock(this.results.seconds)],
      ["Participant's speech", clock(this.results.last?.speech_seconds ?? 0)],
    ]);
  }

  warnings() {
    const { ready, last } = this.results;
    const flags = (last?.quality ?? []).filter((flag) => this.isOver || flag !== "no_signal"); // the page hears that itself
    const findings = flags.map((flag) => `${ready.findings[flag] ?? flag} ${this.advise(flag)}`.trim());
    const notes = (last?.notes ?? []).map((note) => `About the recording: ${note}.`);
    const texts = [incompleteText(this.results, this.isOver), ...findings, ...notes];
    return html(
      "div",
      { class: "warnings", "aria-live": "polite" },
      texts.map((text) => paragraph("notice", text)),
    );
  }

  score(target) {
    const estimate = this.hidden ? null : this.results.standing;
    const stage = this.results.final ? "Final estimate" : "Estimate so far";
    const isUnproven = target.notice || (estimate && !hasInterval(estimate));
    return html(
      "section",
      { class: isUnproven ? "card score unproven" : "card score", "data-target": target.name },
      html("header", {}, html("h2", {}, targetText(target)), html("span", { class: "quiet" }, stage)),
      paragraph("notice", target.notice),
      estimate ? this.number(estimate, target) : this.absence(),
      paragraph("quiet", meaningText(target)),
      estimate && [html("h3", {}, "As the interview went on"), trend(target, this.results)],
    );
  }

  number(estimate, target) {
    const { value, severity } = estimate.scores[target.name];
    const outOf = target.subject && html("span", { class: "quiet" }, ` of ${target.range[1]}`);
    return html(
      "div",
      { class: "reading" },
      html(
        "div",
        {},
        html("p", { class: "number" }, html("span", { class: "value" }, valueText(value, target)), outOf),
        paragraph("spread", intervalText(estimate, target)),
        paragraph(severity ? "severity" : "quiet", severityText(estimate, target)),
      ),
      gauge(target, estimate),
    );
  }

  absence() {
    if (this.hidden) return paragraph("absent", "The estimate is hidden.");
    const isSettled = this.isOver || this.results.last?.withheld;
    return [
      paragraph("absent", isSettled ? "No estimate" : "No estimate yet"),
      paragraph("", absenceText(this.results, this.isOver)),
    ];
  }

  speakers() {
    const { retrieved } = this.results;
    const times = retrieved.map((spans) => clock(spans[0][0]));
    const meaning = "“Retrieved” is the speech that the model's memory picked out. It does not explain the number.";
    const chip = (time, index) =>
      html(
        "button",
        { class: "chip", "data-moment": index, "aria-label": `Play the speech retrieved at ${time}` },
        time,
      );
    return [
      html("h2", {}, "Who spoke"),
      html("p", { id: "separation" }, separationText(this.about)),
      paragraph("notice", loneChannelText(this.about, this.results)),
      timeline(this.results, retrieved),
      times.length > 0 && [
        paragraph("quiet", this.play ? meaning : `${meaning} It is at ${times.join(", ")}.`),
        this.play && html("div", { class: "row" }, times.map(chip)),
      ],
    ];
  }

  voice() {
    const { final, standing } = this.results;
    const measures = (final ?? standing)?.voice;
    if (!measures) return null;
    const pairs = VOICE_MEASURES.map(([name, title, format]) => [
      title,
      measures[name] == null ? "–" : format(measures[name]),
    ]);
    return html("section", { class: "card" }, html("h2", {}, "The participant's voice"), facts("measures", pairs));
  }

  evidence(targets) {
    const named = (target) => (targets.length > 1 ? html("strong", {}, `${target.title}. `) : null);
    return html(
      "section",
      { class: "card", id: "evidence" },
      html("h2", {}, "What the estimate rests on"),
      targets.map((target) => html("p", {}, named(target), target.evidence)),
      paragraph("quiet", `${EVIDENCE_TERMS} Model ${this.results.ready.model.id}.`),
    );
  }

  /** A retrieved segment's button plays it. A lane plays from the place that was clicked. */
  playAt({ target, clientX }) {
    const { lane, moment } = target.dataset;
    const { retrieved } = this.results;
    if (moment) return this.play(retrieved[moment]);
    if (!lane) return;
    const { left, width } = target.getBoundingClientRect();
    const seconds = ((clientX - left) / width) * axisSeconds(this.results);
    if (lane !== "retrieved") return this.play(this.results.spoken(lane, seconds));
    const distance = (spans) => Math.min(...spans.flat().map((time) => Math.abs(time - seconds)));
    this.play(retrieved.sort((one, other) => distance(one) - distance(other))[0] ?? []);
  }
}
