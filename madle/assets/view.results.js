// What the server has said of one interview so far.

export class Results {
  ready = null;
  last = null;
  messages = [];
  estimates = [];
  speech = { participant: [], interviewer: [] }; // lists of [start, end]

  constructor(messages = []) {
    for (const message of messages) this.take(message);
  }

  take(message) {
    if (message.type === "ready") {
      Object.assign(this, new Results()); // one model's estimates must never stand beside another's evidence
      this.ready = message;
    } else {
      this.last = message;
    }
    this.messages.push(message);
    if (message.type === "estimate" || (message.type === "final" && !message.reason)) this.estimates.push(message);
    if (message.type === "final")
      this.speech = { participant: message.speech, interviewer: message.interviewer_speech };
    for (const [start, end, who] of message.turns ?? []) {
      const before = this.speech[who].at(-1);
      if (before?.[1] === start) before[1] = end;
      else this.speech[who].push([start, end]);
    }
  }

  get final() {
    return this.last?.type === "final" ? this.last : null;
  }

  get seconds() {
    return this.last?.audio_seconds ?? 0;
  }

  /** The estimate that stands now. A second voice, or a final without a number, withdraws the earlier ones. */
  get standing() {
    return this.last?.withheld || this.final?.reason ? null : (this.estimates.at(-1) ?? null);
  }

  /** Who was taken to speak first, or null. */
  get first() {
    const [own, other] = [this.speech.participant, this.speech.interviewer].map((spans) => spans[0]?.[0] ?? Infinity);
    if (own === other) return null;
    return own < other ? "participant" : "interviewer";
  }

  /** A person's speech between two times, without the pauses and the other person's turns. */
  spoken(who, from, to = Infinity) {
    return this.speech[who]
      .map(([start, end]) => [Math.max(start, from), Math.min(end, to)])
      .filter(([start, end]) => end > start);
  }

  /** For each segment that the memory retrieved, in time order, the speech that is in it. */
  get retrieved() {
    const moments = [...(this.standing?.moments ?? [])].sort((one, other) => one.start - other.start);
    return moments.map(({ start, end }) => this.spoken("participant", start, end)).filter((spans) => spans.length);
  }
}
