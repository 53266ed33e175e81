// Judges the microphone's packets by their level alone, so that its warnings need no server.

const PACKETS_A_SECOND = 10;
const VOICE_HZ = [400, 1200];
// Lengths are in packets.
const WINDOW = 30;
const LEAST_LOUD = 3; // in a window that holds a voice; a click has fewer
const SILENT = 20;
const FIRST_VOICE_WITHIN = 50;
const LONGEST_LULL = 150; // people do pause for long
const OVER_BACKGROUND = 4; // in power: a voice rises and falls, and hiss or hum does not

export class Ear {
  decibels = -Infinity; // the last packet's peak, under full scale
  slowMean = 0;
  fastMean = 0;
  powers = [];
  silent = 0;
  voiceless = 0;
  hasHeardVoice = false;

  hear(samples) {
    const peak = samples.reduce((most, sample) => Math.max(most, Math.abs(sample)), 0);
    const power = this.voicePower(samples);
    this.decibels = 20 * Math.log10(peak / 32768);
    this.silent = peak > 1 ? 0 : this.silent + 1;
    if (!this.silent) this.powers = [...this.powers.slice(1 - WINDOW), power];
    const background = [...this.powers].sort((one, other) => one - other)[1]; // the lowest may be half empty
    const isLoud = (own) => own > OVER_BACKGROUND * background;
    const hasVoice = isLoud(power) && this.powers.filter(isLoud).length >= LEAST_LOUD;
    this.voiceless = hasVoice ? 0 : this.voiceless + 1;
    this.hasHeardVoice ||= hasVoice;
  }

  /** In the voice's band, as the difference of two running means. Rumble below it would rise and fall too. */
  voicePower(samples) {
    const rate = samples.length * PACKETS_A_SECOND;
    const [slow, fast] = VOICE_HZ.map((hertz) => 1 - Math.exp((-2 * Math.PI * hertz) / rate));
    let power = 0;
    for (const sample of samples) {
      this.slowMean += slow * (sample - this.slowMean);
      this.fastMean += fast * (sample - this.fastMean);
      power += (this.fastMean - this.slowMean) ** 2;
    }
    return power;
  }

  /** Words for the user, or "". */
  get problem() {
    if (this.silent >= SILENT) return "No sound is coming from the microphone. Check that it is not muted.";
    if (this.voiceless < (this.hasHeardVoice ? LONGEST_LULL : FIRST_VOICE_WITHIN)) return "";
    return "The microphone picks up no voice, only steady noise. If someone is speaking, move it closer or use another.";
  }
}
