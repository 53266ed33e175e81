// The dialog that takes a sample of the interviewer's voice in the middle of an interview.
//
// It only marks a span of the tape, by the tape's own clock. Nothing changes, and the server hears nothing of it,
// until the sample is used.

import { $, onClick, setText } from "./controls.js";

export class Enrolment {
  /** `play(spans, seconds)` plays the tape, and `stop()` ends that. */
  constructor({ play, stop }) {
    const dialog = $("sample-dialog");
    dialog.onclose = () => {
      this.interview.isPaused = this.wasPaused;
      this.interview = null;
      stop();
    };
    onClick({
      "sample-cancel": () => dialog.close(),
      "sample-again": () => {
        stop();
        this.begin();
      },
      "sample-hear": () => play([this.span], this.wanted),
      "sample-use": () => {
        this.interview.score({ sample: this.span });
        dialog.close();
      },
    });
  }

  /** `wanted` is the sample's length in seconds. A pause is lifted only while the dialog is open. */
  open(interview, wanted) {
    Object.assign(this, { interview, wanted, wasPaused: interview.isPaused });
    interview.isPaused = false;
    this.begin();
    $("sample-dialog").showModal();
  }

  begin() {
    const now = this.interview.source.seconds;
    this.span = [now, now + this.wanted];
    this.draw();
  }

  draw() {
    if (!this.interview) return;
    const share = (this.interview.source.seconds - this.span[0]) / this.wanted;
    const request = `Interviewer, please speak alone for ${this.wanted} seconds. Read out the consent form, for example.`;
    const check = "Done. Use the sample only if nobody else is heard in it. The whole interview is then scored again.";
    setText("sample-text", share < 1 ? this.interview.microphone.problem || request : check);
    $("sample-progress").value = share;
    $("sample-hear").disabled = $("sample-use").disabled = share < 1;
  }
}
