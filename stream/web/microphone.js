// The microphone, at its own rate and without the browser's processing, which would alter the features.

import { Ear } from "./ear.js";

const RAW = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, channelCount: 1 };
const STALLED_MS = 2500;
const REFUSALS = {
  NotAllowedError: "This page may not use the microphone. Allow it in the browser's address bar, and try again.",
  NotFoundError: "No microphone was found. Plug one in, and try again.",
  OverconstrainedError: "That microphone is no longer there. Choose another.",
  NotReadableError: "The microphone could not be started. Close other programs that use it, and try again.",
};

/** Browsers name them only once the page may use one. */
export async function listMicrophones() {
  const devices = (await navigator.mediaDevices?.enumerateDevices()) ?? [];
  return devices.filter(({ kind, label }) => kind === "audioinput" && label);
}

export class Microphone {
  ear = new Ear();
  onSamples = () => {};
  isClosed = false;

  get rate() {
    return this.context.sampleRate;
  }

  /** Call it again to restart, or to change the device. It throws words for the user. */
  async open(deviceId) {
    if (!navigator.mediaDevices)
      throw new Error("Browsers allow a microphone only on https or localhost. You can still score a file.");
    this.context?.resume(); // Safari allows that only during the click
    try {
      const media = await navigator.mediaDevices.getUserMedia({
        audio: { ...RAW, ...(deviceId && { deviceId: { exact: deviceId } }) },
      });
      this.track?.stop();
      [this.track] = media.getAudioTracks();
      if (this.isClosed) return this.track.stop();
      if (!this.context) await this.startContext();
      this.input?.disconnect();
      this.input = this.context.createMediaStreamSource(media);
      this.input.connect(this.capture);
    } catch (error) {
      throw new Error(REFUSALS[error.name] ?? `The microphone could not be opened (${error.message}).`);
    }
    Object.assign(this, { ear: new Ear(), heardAt: Date.now() });
  }

  async startContext() {
    // Firefox does not tell the device's rate, and uses it by default.
    this.context = new AudioContext({ sampleRate: this.track.getSettings().sampleRate });
    this.context.onstatechange = () => this.wake();
    await this.context.audioWorklet.addModule("capture.js");
    this.capture = new AudioWorkletNode(this.context, "capture", {
      numberOfOutputs: 0,
      channelCount: 1,
      channelCountMode: "explicit",
    });
    this.capture.port.onmessage = ({ data }) => {
      this.heardAt = Date.now();
      this.ear.hear(data);
      this.onSamples(data);
    };
    document.addEventListener("visibilitychange", this);
    this.wake();
  }

  handleEvent() {
    this.wake();
  }

  /** Safari may start a context suspended, and a phone interrupts it for a call or a dark screen. */
  async wake() {
    if (this.isClosed) return;
    if (this.context.state !== "running") this.context.resume().catch(() => {}); // `problem` tells if that fails
    if (this.screenLock?.released !== false)
      this.screenLock = await navigator.wakeLock?.request("screen").catch(() => null);
    if (this.isClosed) this.screenLock?.release();
  }

  get isStopped() {
    return this.track.readyState === "ended" || Date.now() - this.heardAt > STALLED_MS;
  }

  /** Words for the user, or "". */
  get problem() {
    if (this.track.readyState === "ended")
      return "The microphone was disconnected, so nothing is being recorded. The audio so far is kept.";
    if (this.isStopped) return "The browser has stopped the microphone, so nothing is being recorded.";
    return this.ear.problem;
  }

  close() {
    if (this.isClosed) return;
    this.isClosed = true;
    this.onSamples = () => {};
    document.removeEventListener("visibilitychange", this);
    this.track?.stop();
    this.context?.close();
    this.screenLock?.release();
  }
}
