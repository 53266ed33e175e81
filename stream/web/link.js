// One stream to the server. It keeps what it sent, and replays it after a broken connection.

const RETRY_MS = 60_000;
const MOST_BUFFERED = 4 << 20;
const WORTH_RETRYING = ["shutting_down", "overloaded", "idle"];

export class Link {
  sent = [];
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
    this.sent.push(ArrayBuffer.isView(item) ? item : JSON.stringify(item));
    this.pump();
  }

  close() {
    this.closed = true;
    clearInterval(this.timer);
    this.socket.close();
  }

  connect() {
    if (this.closed) return;
    const socket = new WebSocket(new URL("v1/stream", location.href).href.replace(/^http/, "ws"));
    Object.assign(this, { socket, done: 0, started: false });
    socket.onopen = () => {
      // The last position is asked for again, because a closing estimate can share it.
      socket.send(JSON.stringify({ type: "start", ...this.start, from_seconds: Math.max(0, this.position[0] - 0.001) }));
      Object.assign(this, { started: true, sentAt: Date.now() });
    };
    socket.onmessage = ({ data }) => this.closed || this.take(JSON.parse(data));
    socket.onclose = () => {
      if (this.closed) return;
      this.failingSince ??= Date.now();
      if (Date.now() - this.failingSince > RETRY_MS) {
        // The audio is only here, so never give up by ourselves.
        this.onProblem("The server has been unreachable or full for over a minute. Still trying; keep this page open.");
      } else {
        this.onProblem("Reconnecting. No audio is lost.");
      }
      setTimeout(() => this.connect(), 300 + 1000 * Math.random());
    };
  }

  pump() {
    if (!this.started || this.socket.readyState !== WebSocket.OPEN) return;
    if (this.done === this.sent.length && Date.now() - this.sentAt < 15_000) return;
    if (this.done === this.sent.length) this.socket.send('{"type": "keepalive"}');
    while (this.done < this.sent.length && this.socket.bufferedAmount < MOST_BUFFERED) this.socket.send(this.sent[this.done++]);
    this.sentAt = Date.now();
  }

  take(message) {
    if (message.type === "error" && WORTH_RETRYING.includes(message.code)) return;
    if (message.type === "ready") {
      this.failingSince = null;
      this.onProblem("");
    } else if (message.type === "final" || message.type === "error") {
      this.close();
    } else {
      const [audio, speech] = this.position;
      if (message.audio_seconds < audio || (message.audio_seconds === audio && message.speech_seconds <= speech)) return;
      this.position = [message.audio_seconds, message.speech_seconds];
    }
    this.onMessage(message);
  }
}
