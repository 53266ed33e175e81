// One interview: its audio, who speaks in it, and its results. It draws nothing.

import { Link } from "./link.js";
import { opening } from "./speakers.js";
import { Results } from "./view.results.js";

export class Interview {
  date = new Date().toISOString();
  isPaused = false;
  isDeaf = false; // while the page plays audio, which the microphone would take for more speech
  isSaved = false;
  earlier = null; // the last whole result and its speakers, while the interview is scored again

  /** `onEnd` is called when a scoring ends, well or not. */
  constructor({ source, microphone = null, speakers, title, onEnd }) {
    Object.assign(this, { source, microphone, title, onEnd });
    if (microphone) microphone.onSamples = (packet) => this.isRecording && source.packets.push(packet);
    this.score(speakers);
  }

  get stage() {
    if (!this.source.ended) return "listening";
    return this.link.isClosed && this.trouble?.code !== "unauthorized" ? "result" : "scoring";
  }

  get isRecording() {
    return this.stage === "listening" && !this.isPaused && !this.isDeaf;
  }

  get trouble() {
    return this.link.trouble;
  }

  get isWhole() {
    return Boolean(this.results.final && !this.results.final.cut_short);
  }

  /** Whether leaving would lose something. A file that has given nothing yet can simply be chosen again. */
  get isAtStake() {
    return !this.isSaved && Boolean(this.microphone || this.results.last || this.earlier);
  }

  /** What a report says besides the results. */
  get about() {
    return { title: this.title, date: this.date, recording: this.source.name, ...this.speakers };
  }

  /** Score all the audio, from its start. */
  score(speakers = this.speakers) {
    if (this.results && this.isWhole)
      this.earlier = { speakers: this.speakers, results: this.results, isSaved: this.isSaved };
    this.link?.close();
    Object.assign(this, { speakers, results: new Results(), isSaved: false });
    this.link = new Link(this.source, opening(speakers, this.source), (message) => this.take(message));
  }

  take(message) {
    if (message.type !== "error") this.results.take(message);
    if (message.code === "too_long") this.stopRecording();
    if (this.isWhole) this.earlier = null;
    if (this.stage !== "result" || (message.type === "final" && message.cut_short)) return; // its error follows
    if (!this.results.final) this.restoreEarlier();
    this.onEnd();
  }

  finish() {
    this.stopRecording();
    if (this.stage === "result") this.score(); // an error ended the stream while the recording went on
  }

  /** Stop waiting for the final result. */
  cancel() {
    this.link.close();
    this.link.trouble = null;
    this.restoreEarlier();
  }

  restoreEarlier() {
    Object.assign(this, this.earlier, { earlier: null });
  }

  stopRecording() {
    this.microphone?.close();
    this.source.ended = true;
  }

  close() {
    this.stopRecording();
    this.link.close();
  }
}
