// One stream to the server. It keeps what it sent, and replays it after a broken connection.

const WORRY_MS = 60_000;
const SILENCE_MS = 45_000; // a server that owes an answer for so long is taken for lost
const KEEPALIVE_MS = 15_000;
const MOST_BUFFERED = 1 << 20;
const MOST_UNANSWERED = 5; // seconds of audio after which an answer is owed
const WORTH_RETRYING = ["shutting_down", "overloaded", "idle"];

export class Link {
  sent = [];
  model = null;
  position = [0, 0]; // audio and speech seconds of the last message delivered
  failingSince = null;
  closed = false;

  /** `onProblem` gets words for the user while the link is down, and "" when it is back. */
  constructor(start, onMessage, onProblem) {
    Object.assign(this, { start, onMessage, onProblem });
    this.timer = setInterval(() => this.pump(), 50);
    this.connect();
  }

  send(item) {
    this.sent.push(item);
    this.pump();
  }

  close() {
    this.closed = true;
    clearInterval(this.timer);
    this.hangUp();
  }

  hangUp() {
    this.socket.onopen = this.socket.onmessage = this.socket.onclose = null;
    this.socket.close();
    this.started = false;
  }

  connect() {
    if (this.closed) return;
    const socket = new WebSocket(new URL("v1/stream", location.href).href.replace(/^http/, "ws"));
    Object.assign(this, { socket, done: 0, started: false, cutFinal: null });
    socket.onopen = () => {
      // All messages are asked for, also those delivered before: they show that a replay advances.
      socket.send(JSON.stringify({ type: "start", ...this.start }));
      Object.assign(this, { started: true, sentAt: Date.now(), unanswered: 0, owedSince: Date.now() });
    };
    socket.onmessage = ({ data }) => this.take(JSON.parse(data));
    socket.onclose = () => this.reconnect();
  }

  /** The audio is only here, so it never gives up by itself. */
  reconnect() {
    this.hangUp();
    this.failingSince ??= Date.now();
    if (Date.now() - this.failingSince > WORRY_MS) {
      this.onProblem("The server has been unreachable or full for over a minute. Still trying; keep this page open.");
    } else {
      this.onProblem("Reconnecting. The audio is kept as long as this page is open.");
    }
    setTimeout(() => this.connect(), 300 + 1000 * Math.random());
  }

  pump() {
    if (!this.started || this.socket.readyState !== WebSocket.OPEN) return;
    if (this.owedSince && Date.now() - this.owedSince > SILENCE_MS) return this.reconnect();
    while (this.done < this.sent.length && this.socket.bufferedAmount < MOST_BUFFERED) this.post(this.sent[this.done++]);
    if (Date.now() - this.sentAt > KEEPALIVE_MS) this.post({ type: "keepalive" });
  }

  post(item) {
    const isAudio = ArrayBuffer.isView(item);
    this.socket.send(isAudio ? item : JSON.stringify(item));
    this.sentAt = Date.now();
    if (isAudio) this.unanswered += item.length / this.start.channels / this.start.sample_rate;
    if (this.unanswered > MOST_UNANSWERED + this.start.lead_seconds || item.type === "end") this.owedSince ??= Date.now();
  }

  take(message) {
    const isWaiting = this.done < this.sent.length || this.sent.at(-1)?.type === "end";
    Object.assign(this, { unanswered: 0, owedSince: isWaiting ? Date.now() : null });
    if (message.type === "ready") {
      this.failingSince = null;
      this.onProblem("");
      if (message.model.id === this.model) return;
      Object.assign(this, { model: message.model.id, position: [0, 0] }); // another model's results start over
    } else if (message.type === "error") {
      if (WORTH_RETRYING.includes(message.code)) return;
      this.close();
      if (this.cutFinal) this.onMessage(this.cutFinal);
    } else if (message.type === "final") {
      // One that was cut short waits for its error, which says whether the interview can go on.
      if (message.cut_short) return void (this.cutFinal = message);
      this.close();
    } else {
      const [audio, speech] = this.position;
      if (message.audio_seconds < audio || (message.audio_seconds === audio && message.speech_seconds <= speech)) return;
      this.position = [message.audio_seconds, message.speech_seconds];
    }
    this.onMessage(message);
  }
}
