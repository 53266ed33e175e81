// Mono 16-bit samples as a WAV file.

export function wavFile(chunks, rate) {
  const bytes = chunks.reduce((sum, chunk) => sum + chunk.byteLength, 0);
  const [pcm, channels, frameBytes, bits] = [1, 1, 2, 16];
  const format = ["fmt ", Uint32Array.of(16), Uint16Array.of(pcm, channels), Uint32Array.of(rate, rate * frameBytes), Uint16Array.of(frameBytes, bits)];
  return new Blob(["RIFF", Uint32Array.of(36 + bytes), "WAVE", ...format, "data", Uint32Array.of(bytes), ...chunks], { type: "audio/wav" });
}
