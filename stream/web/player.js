// Plays spans of an interview's audio, one after another.

const LONGEST_SECONDS = 10;
const WATCH_MS = 15;

/** The spans' first seconds. */
function shortened(spans, seconds) {
  const kept = [];
  for (const [start, end] of spans) {
    if (seconds <= 0) break;
    kept.push([start, Math.min(end, start + seconds)]);
    seconds -= end - start;
  }
  return kept;
}

/** A little from the start, the middle and the end of a person's speech. */
export function excerpt(spans) {
  const third = Math.ceil(spans.length / 3);
  return [0, 1, 2].flatMap((part) => shortened(spans.slice(part * third, (part + 1) * third), LONGEST_SECONDS / 3));
}

export class Player {
  audio = new Audio();
  playing = null;

  /** `onChange` gets whether it plays. */
  constructor(onChange) {
    this.onChange = onChange;
  }

  /** It throws if the browser cannot play the source. */
  async play(source, wanted, seconds = LONGEST_SECONDS) {
    this.stop();
    if (!wanted.length) return;
    const { blob, spans } = source.playable(shortened(wanted, seconds));
    const { audio } = this;
    const isCurrent = () => this.playing === spans;
    this.playing = spans;
    audio.src = URL.createObjectURL(blob);
    this.onChange(true);
    try {
      for (const [start, end] of spans) {
        audio.currentTime = start;
        await audio.play();
        while (isCurrent() && !audio.paused && !audio.error && audio.currentTime < end)
          await new Promise((wake) => setTimeout(wake, WATCH_MS));
        if (!isCurrent() || audio.paused) break;
      }
    } catch (error) {
      if (isCurrent()) throw error; // or it was only stopped
    } finally {
      if (isCurrent()) this.stop();
    }
  }

  stop() {
    if (!this.playing) return;
    this.playing = null;
    this.audio.pause();
    URL.revokeObjectURL(this.audio.src);
    this.onChange(false);
  }
}
