// Who speaks: the choice, its form, and what it means to the server.
//
// A choice is one of { first: who }, { solo: true }, { channel: index } and { sample: [from, to] }.

/** What a `Link` opens its stream with. */
export function opening({ first, solo, channel, sample }, source) {
  if (solo) return { marks: [[0, "participant"]] };
  if (!sample) return { start: { first, channel } };
  const [from, to] = sample;
  const marks = [
    [from, "interviewer"],
    [to, "auto"],
  ];
  if (from === 0) return { marks };
  // The speech before the sample can be judged only if the sample also goes first.
  const lead = source.lead(from, to);
  return { start: { lead_seconds: lead.seconds }, lead: lead.pieces, marks: [[0, "auto"], ...marks] };
}

/** The choice under which the two people change places, or null if there is none. */
export function swapped({ first, channel, sample }, results) {
  if (channel !== undefined) return { channel: 1 - channel };
  const opener = sample ? results.first : first;
  return opener ? { first: opener === "interviewer" ? "participant" : "interviewer" } : null;
}

/** The same question is asked before an interview, and to correct it. */
export class SpeakersForm {
  constructor(form) {
    this.form = form;
    form.prepend(document.getElementById("who-speaks").content.cloneNode(true));
    this.fields = form.elements;
    form.addEventListener("change", () => this.update());
    this.update();
  }

  /** A field that is out of sight must not keep the form from being valid. */
  update() {
    this.fields.seconds.disabled = this.fields.way.value !== "sample";
  }

  /** `limits` are `ready.sample_seconds`. */
  limit({ least, wanted, most }) {
    Object.assign(this.fields.seconds, { min: least, max: most, defaultValue: wanted });
  }

  offerChannels(isOffered) {
    this.form.querySelector(".for-files").hidden = !isOffered;
  }

  get choice() {
    const { way, channel, seconds } = this.fields;
    if (way.value === "solo") return { solo: true };
    if (way.value === "channel") return { channel: Number(channel.value) };
    if (way.value === "sample") return { sample: [0, seconds.valueAsNumber] };
    return { first: way.value };
  }

  set choice({ first, solo, channel, sample }) {
    const { fields } = this;
    this.form.reset();
    if (channel !== undefined) [fields.way.value, fields.channel.value] = ["channel", channel];
    else if (sample?.[0] === 0) [fields.way.value, fields.seconds.value] = ["sample", sample[1]];
    else fields.way.value = solo ? "solo" : (first ?? "interviewer");
    this.update();
  }
}
