// One scoring of a source. After a broken connection it sends everything again, and passes on only what is new.

import { diagnose, hangUp, openSocket } from "./server.js";

const TICK_MS = 50;
const WORRY_MS = 4000; // a server that owes an answer for so long is reported,
const GIVE_UP_MS = 45_000; // and then taken for lost
const KEEPALIVE_MS = 15_000;
const MOST_BUFFERED = 2 ** 21;
const UNANSWERED_SECONDS = 1.5; // of audio, after which an answer is owed
const WORTH_RETRYING = ["shutting_down", "overloaded", "idle"];

const sleep = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));

export class Link {
  /** Null, or what is wrong, with a `code`. The link keeps trying unless it `isClosed`. */
  trouble = null;
  isClosed = false;
  model = null;
  position = [0, 0]; // audio and speech seconds of the last message passed on

  /** `start` has fields for that message, `marks` are [seconds, who], and `lead` is audio to send before the source's. */
  constructor(source, { start = {}, marks = [], lead = [] }, onMessage) {
    Object.assign(this, { source, start, marks, lead, onMessage });
    this.connect();
  }

  /** Also after an error, once its cause is mended. */
  connect() {
    this.close();
    // All messages are asked for, also those seen before: they show that a replay advances.
    const socket = openSocket({ ...this.source.format, ...this.start });
    Object.assign(this, {
      socket,
      isClosed: false,
      isReady: false,
      hasEnded: false,
      sent: 0,
      answered: 0,
      uploaded: 0,
      cutFinal: null,
    });
    this.aliveAt = this.sentAt = Date.now();
    socket.onmessage = ({ data }) => this.take(JSON.parse(data));
    socket.onclose = () => this.retry(diagnose());
    this.timer = setInterval(() => this.watch(), TICK_MS);
  }

  close() {
    this.isClosed = true;
    clearInterval(this.timer);
    if (this.socket) hangUp(this.socket);
    this.socket = null;
    this.attempt = {}; // a retry that is waiting sees that it was overtaken
  }

  /** The audio may be nowhere else, so it never gives up by itself. */
  async retry(cause) {
    this.close();
    this.isClosed = false;
    const { attempt } = this;
    const trouble = await cause;
    if (attempt !== this.attempt) return;
    // A server that answers plain HTTP just after a socket broke is only back again.
    this.trouble = trouble.code === "refused" && this.isReady ? { code: "unreachable" } : trouble;
    await sleep(300 + 1000 * Math.random());
    if (attempt === this.attempt) this.connect();
  }

  fail(trouble) {
    this.close();
    this.trouble = trouble;
    if (this.cutFinal) this.onMessage(this.cutFinal);
    this.onMessage({ type: "error", ...trouble });
  }

  watch() {
    if (this.isReady && this.isGettingOn()) this.aliveAt = Date.now();
    const waited = Date.now() - this.aliveAt;
    if (waited > GIVE_UP_MS) return this.retry({ code: "silent" });
    if (waited > WORRY_MS) this.trouble = { code: "silent" };
    else if (this.isReady) this.trouble = null;
    if (this.isReady && Date.now() - this.sentAt > KEEPALIVE_MS) this.post({ type: "keepalive" });
  }

  /** Whether all is well without a message. Some files bring none until their last byte, so their upload counts. */
  isGettingOn() {
    const { bytesASecond } = this.source;
    if (bytesASecond) return !this.hasEnded && this.sent - this.answered <= UNANSWERED_SECONDS * bytesASecond;
    const before = this.uploaded;
    this.uploaded = this.sent - this.socket.bufferedAmount;
    return this.uploaded > before;
  }

  post(item) {
    this.socket.send(item.type ? JSON.stringify(item) : item);
    this.sentAt = Date.now();
  }

  async sendAll(socket) {
    const { source } = this;
    for (const [seconds, who] of this.marks) this.post({ type: "speaker", who, at_seconds: seconds });
    for (const piece of this.lead) this.post(piece);
    while (this.sent < source.size || !source.ended) {
      const mayRead = this.sent < source.size && socket.bufferedAmount < MOST_BUFFERED;
      const bytes = await (mayRead ? source.read(this.sent) : sleep(TICK_MS));
      if (socket !== this.socket) return;
      if (!bytes) continue;
      this.post(bytes);
      this.sent += bytes.byteLength;
    }
    this.post({ type: "end" });
    this.hasEnded = true;
  }

  isNew({ audio_seconds: audio, speech_seconds: speech }) {
    const [lastAudio, lastSpeech] = this.position;
    return audio > lastAudio || (audio === lastAudio && speech > lastSpeech);
  }

  take(message) {
    if (message.type === "error") {
      if (!WORTH_RETRYING.includes(message.code)) return this.fail(message);
      return this.retry(message.code === "idle" ? { code: "unreachable" } : message);
    }
    Object.assign(this, { trouble: null, aliveAt: Date.now(), answered: this.sent });
    if (message.type === "ready") {
      this.isReady = true;
      const { socket } = this;
      this.sendAll(socket).catch(() => socket === this.socket && this.fail({ code: "unreadable" }));
      if (message.model.id === this.model) return;
      Object.assign(this, { model: message.model.id, position: [0, 0] }); // another model's results start over
    } else if (message.type === "final") {
      // One that was cut short waits for its error, which says whether the interview can go on.
      if (message.cut_short) {
        this.cutFinal = message;
        return;
      }
      this.close();
    } else {
      if (!this.isNew(message)) return;
      this.position = [message.audio_seconds, message.speech_seconds];
    }
    this.onMessage(message);
  }
}
