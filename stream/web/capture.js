// An audio worklet: hands the page the microphone's samples as 16-bit integers, ten times a second.

registerProcessor(
  "capture",
  class extends AudioWorkletProcessor {
    packet = new Int16Array(Math.round(sampleRate / 10));
    filled = 0;

    process([[samples = []]]) {
      for (const sample of samples) {
        this.packet[this.filled++] = Math.max(-32768, Math.min(32767, Math.round(sample * 32768)));
        if (this.filled === this.packet.length) {
          this.port.postMessage(this.packet);
          this.filled = 0;
        }
      }
      return true;
    }
  },
);
