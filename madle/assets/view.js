// Draws one stream's messages. The web page and the report both use it. Text goes in as text only.

const VOICE = [
  ["speaking_seconds", "Speaking time", (value) => clock(value)],
  ["pause_share", "Share of pauses", (value) => `${Math.round(100 * value)}%`],
  ["mean_pause_seconds", "Mean pause", (value) => `${value.toFixed(1)} s`],
  ["median_pitch_hz", "Median pitch", (value) => `${Math.round(value)} Hz`],
  ["pitch_variability_semitones", "Pitch variability", (value) => `${value.toFixed(1)} semitones`],
];
const LEFT = 72;
const RIGHT = 16;

function clock(seconds) {
  return `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export class View {
  hidden = false;

  constructor(root) {
    this.root = root;
    this.clear();
    addEventListener("resize", () => this.draw());
  }

  clear() {
    Object.assign(this, { ready: null, last: null, estimates: [], turns: [] });
  }

  take(message) {
    if (message.type === "ready") {
      this.clear(); // one model's estimates must never stand beside another's evidence
      this.ready = message;
      return;
    }
    this.last = message;
    if (message.phq8 != null) this.estimates.push(message);
    if (message.type === "final") {
      this.turns = [
        ...message.speech.map((span) => [...span, "participant"]),
        ...message.interviewer_speech.map((span) => [...span, "interviewer"]),
      ];
    } else {
      this.turns.push(...message.turns);
    }
  }

  /** The estimate that stands now. A second voice, or a final without a number, withdraws the earlier ones. */
  get standing() {
    if (this.last?.type === "final") return this.last.phq8 == null ? null : this.last;
    return this.withheld ? null : this.estimates.at(-1);
  }

  get withheld() {
    return Boolean(this.last?.withheld);
  }

  draw() {
    if (!this.ready) return this.root.replaceChildren();
    const estimate = this.hidden ? null : this.standing;
    const hints = (this.last?.quality ?? []).map((flag) => this.ready.hints[flag] ?? flag);
    hints.push(...(this.last?.notes ?? []).map((note) => `About the recording: ${note}.`));
    if (this.last?.cut_short) {
      hints.unshift(`The interview was cut short (${this.last.cut_short}). This result covers its first ${clock(this.last.audio_seconds)}.`);
    }
    const voice = this.last?.type === "final" ? this.last.voice : this.standing?.voice;
    const moments = estimate?.moments ?? [];
    this.width = this.root.clientWidth || 800;
    this.seconds = Math.max(this.last?.audio_seconds ?? 0, 30);
    this.root.replaceChildren(
      html("h2", {}, this.last?.type === "final" ? "Final estimate" : "Estimate"),
      html("p", { class: "notice" }, this.ready.notice ?? ""),
      html("p", { class: estimate ? "score" : "", id: "score" }, this.headline(estimate)),
      html("p", { class: "quiet" }, `${Math.floor(this.last?.speech_seconds ?? 0)} s of the participant's speech, in ${clock(this.last?.audio_seconds ?? 0)} of audio.`),
      ...hints.filter((hint) => hint !== this.last.reason).map((hint) => html("p", { class: "notice hint" }, hint)),
      this.chart(estimate ? this.estimates : []),
      html("h2", {}, "Who spoke"),
      this.timeline(moments),
      html("p", { class: "quiet" }, moments.length ? `Moments that the memory retrieved, which are not an explanation: ${moments.map((moment) => clock(moment.start)).join(", ")}.` : ""),
      html("h2", {}, "The participant's voice"),
      html("dl", {}, ...VOICE.map(([name, title, format]) =>
        html("div", {}, html("dt", {}, title), html("dd", {}, voice?.[name] == null ? "–" : format(voice[name]))))),
      html("h2", {}, "The model's evidence"),
      html("p", { id: "evidence" }, `Model ${this.ready.model.id}. ${this.ready.model.evidence}`),
    );
  }

  headline(estimate) {
    if (this.hidden) return "Hidden.";
    if (estimate?.quality.includes("unfamiliar")) return `${estimate.phq8.toFixed(1)} (no interval: unfamiliar audio)`;
    if (estimate) {
      const bands = [...new Set(estimate.severity ?? [])].join(" to ").replaceAll("_", " ");
      return `${estimate.phq8.toFixed(1)} (90% interval ${estimate.interval.join(" to ")}${bands && `, ${bands}`})`;
    }
    if (this.last?.reason) return `No estimate. ${this.last.reason}`;
    if (this.withheld) return "Withheld.";
    return `Comes after ${this.ready.min_speech_seconds} s of the participant's speech.`;
  }

  x(seconds) {
    return (LEFT + (seconds / this.seconds) * (this.width - LEFT - RIGHT)).toFixed(1);
  }

  frame(height, description, ...children) {
    const every = [5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600].find((step) => this.seconds / step < this.width / 90) ?? 7200;
    const ticks = Array.from({ length: Math.floor(this.seconds / every) + 1 }, (_, index) =>
      svg("text", { x: this.x(index * every), y: height - 2, "text-anchor": "middle" }, clock(index * every)));
    return svg("svg", { viewBox: `0 0 ${this.width} ${height}`, height, role: "img", "aria-label": description }, ...ticks, ...children);
  }

  chart(estimates) {
    const { range: [lowest, highest], bands } = this.ready.model.targets[0];
    const y = (score) => (178 - (168 * (score - lowest)) / (highest - lowest)).toFixed(1);
    const points = (value) => estimates.map((estimate) => `${this.x(estimate.audio_seconds)},${y(value(estimate))}`);
    const outline = [...points((estimate) => estimate.interval[0]), ...points((estimate) => estimate.interval[1]).reverse()];
    return this.frame(
      200,
      `The estimate over time, inside its 90% interval, on the scale from ${lowest} to ${highest}`,
      ...[...new Set([lowest, ...Object.values(bands), highest])].flatMap((score) => [
        svg("line", { class: "grid", x1: LEFT, x2: this.width - RIGHT, y1: y(score), y2: y(score) }),
        svg("text", { x: LEFT - 6, y: y(score), dy: 4, "text-anchor": "end" }, score),
      ]),
      svg("polygon", { class: "band", points: outline.join(" ") }),
      svg("polyline", { class: "line", points: points((estimate) => estimate.phq8).join(" ") }),
    );
  }

  timeline(moments) {
    const lanes = [
      ["moment", "Retrieved", moments.map((moment) => [moment.start, moment.end])],
      ["participant", "Participant", this.turns.filter((turn) => turn[2] === "participant")],
      ["interviewer", "Interviewer", this.turns.filter((turn) => turn[2] === "interviewer")],
    ];
    const bar = (start, end, top) => `M${this.x(start)} ${top}v14H${Math.max(this.x(end), Number(this.x(start)) + 0.5)}v-14z`;
    return this.frame(78, "When each person spoke, and the retrieved moments", ...lanes.flatMap(([kind, title, spans], lane) => [
      svg("text", { x: 0, y: 20 * lane + 13 }, title),
      svg("path", { class: kind, d: spans.map(([start, end]) => bar(start, end, 20 * lane + 2)).join("") }),
    ]));
  }
}
