// An interview's audio, in either of its forms. Both stay in reach, so that they can be scored again and played.
//
// A source has the `format` for `start`, a `size` in bytes, its `seconds` if known, and `ended`. `read` gives the next
// bytes to send, and `playable` gives a blob with the spans of it to play.

const FILE_PIECE = 2 ** 18;
const BLOCK_SECONDS = 0.32; // a lead is a whole number of these
const SAMPLE_BYTES = 2;

/** A microphone's audio, held once: 350 MB an hour at 48 kHz. It is no Blob, since browsers may put those on disk. */
export class Tape {
  name = null;
  ended = false;
  packets = []; // all of one length

  constructor(rate) {
    this.rate = rate;
    this.format = { encoding: "s16le", sample_rate: rate };
    this.bytesASecond = rate * SAMPLE_BYTES;
  }

  get packetBytes() {
    return this.packets[0]?.byteLength ?? 0;
  }

  get size() {
    return this.packets.length * this.packetBytes;
  }

  get seconds() {
    return this.size / this.bytesASecond;
  }

  read(offset) {
    return this.packets[offset / this.packetBytes];
  }

  /** The samples between two times, as views of the packets. */
  between(from, to) {
    const length = this.packetBytes / SAMPLE_BYTES;
    const [first, end] = [from, to].map((seconds) => Math.round(seconds * this.rate));
    const skipped = Math.floor(first / length);
    return this.packets.slice(skipped, Math.ceil(end / length)).map((packet, index) => {
      const start = (skipped + index) * length;
      return packet.subarray(Math.max(0, first - start), end - start);
    });
  }

  /** A voice sample to open a stream with, padded to whole blocks. */
  lead(from, to) {
    const seconds = Math.ceil((to - from) / BLOCK_SECONDS) * BLOCK_SECONDS;
    const pieces = this.between(from, to);
    const missing = Math.round(seconds * this.rate) - pieces.reduce((sum, piece) => sum + piece.length, 0);
    return { seconds, pieces: [...pieces, new Int16Array(Math.max(0, missing))] };
  }

  wav(spans = [[0, this.seconds]]) {
    const pieces = spans.flatMap((span) => this.between(...span));
    const bytes = pieces.reduce((sum, piece) => sum + piece.byteLength, 0);
    const [pcm, channels, bits] = [1, 1, 8 * SAMPLE_BYTES];
    const format = [
      Uint16Array.of(pcm, channels),
      Uint32Array.of(this.rate, this.bytesASecond),
      Uint16Array.of(SAMPLE_BYTES, bits),
    ];
    const header = [
      "RIFF",
      Uint32Array.of(36 + bytes),
      "WAVE",
      "fmt ",
      Uint32Array.of(16),
      ...format,
      "data",
      Uint32Array.of(bytes),
    ];
    return new Blob([...header, ...pieces], { type: "audio/wav" });
  }

  playable(spans) {
    return { blob: this.wav(spans), spans: [[0, Infinity]] };
  }
}

/** A file. The server decodes its bytes as `madle score` does, and the browser reads only a piece at a time. */
export class Recording {
  ended = true;
  seconds = null;
  bytesASecond = 0; // unknown

  constructor(file, track) {
    Object.assign(this, { file, name: file.name, size: file.size, format: { encoding: "container", track } });
    const probe = Object.assign(new Audio(), { preload: "metadata", src: URL.createObjectURL(file) });
    probe.onloadedmetadata = probe.onerror = () => {
      if (Number.isFinite(probe.duration)) this.seconds = probe.duration;
      URL.revokeObjectURL(probe.src);
    };
  }

  read(offset) {
    return this.file.slice(offset, offset + FILE_PIECE).arrayBuffer();
  }

  playable(spans) {
    if (this.format.track) throw new Error("a browser plays only a file's first sound track");
    return { blob: this.file, spans };
  }
}
