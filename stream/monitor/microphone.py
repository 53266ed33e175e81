"""A microphone through PortAudio, by either Python binding. It runs at its own rate, and we resample."""

import os
import queue
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from madle.audio.blocks import Resampler
from madle.audio.grid import SAMPLE_RATE, Floats
from madle.errors import MadleError

PACKET_SECONDS = 0.05
STALLED_AFTER = 3.0  # seconds without a packet

OnPacket = Callable[[bytes, bool], None]  # float32 frames, and whether some were lost before them


class Device(NamedTuple):
    id: int
    name: str
    channels: int
    sample_rate: int
    is_default: bool


@contextmanager
def _quiet() -> Iterator[None]:
    """ALSA writes pages of harmless warnings straight to standard error while PortAudio looks for devices."""
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


class SoundDevice:
    def __init__(self) -> None:
        try:
            import sounddevice
        except OSError:
            raise MadleError("PortAudio is missing; install it (Debian and Ubuntu: libportaudio2)") from None
        self._library = sounddevice

    def devices(self) -> list[Device]:
        default = self._library.default.device[0]
        return [
            Device(id, info["name"], info["max_input_channels"], round(info["default_samplerate"]), id == default)
            for id, info in enumerate(self._library.query_devices())
        ]

    def start(self, device: Device, channels: int, frames: int, on_packet: OnPacket) -> Callable[[], None]:
        def callback(data: Any, _frames: int, _time: Any, status: Any) -> None:
            on_packet(bytes(data), status.input_overflow)

        try:
            stream = self._library.RawInputStream(
                device.sample_rate, frames, device.id, channels, "float32", callback=callback
            )
            stream.start()
        except self._library.PortAudioError as error:
            raise OSError(error.args[0]) from None
        return lambda: stream.close()


class PyAudio:
    def __init__(self) -> None:
        try:
            import pyaudio
        except ImportError:
            raise MadleError("PyAudio is missing; install madle's pyaudio extra, and libportaudio2") from None
        self._library, self._audio = pyaudio, pyaudio.PyAudio()

    def devices(self) -> list[Device]:
        default = self._audio.get_default_host_api_info()["defaultInputDevice"]
        return [
            Device(id, info["name"], info["maxInputChannels"], round(info["defaultSampleRate"]), id == default)
            for id, info in enumerate(map(self._audio.get_device_info_by_index, range(self._audio.get_device_count())))
        ]

    def start(self, device: Device, channels: int, frames: int, on_packet: OnPacket) -> Callable[[], None]:
        def callback(data: bytes, _frames: int, _time: Any, status: int) -> tuple[None, int]:
            on_packet(data, bool(status & self._library.paInputOverflow))
            return None, self._library.paContinue

        stream = self._audio.open(
            device.sample_rate,
            channels,
            self._library.paFloat32,
            input=True,
            input_device_index=device.id,
            frames_per_buffer=frames,
            stream_callback=callback,
        )
        return lambda: stream.close()


class Microphone:
    def __init__(self, backend: str) -> None:
        with _quiet():
            self._backend = SoundDevice() if backend == "sounddevice" else PyAudio()
            self.devices = [device for device in self._backend.devices() if device.channels]
        self.drops = 0
        self._packets: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def choose(self, wanted: str | None, channel: int) -> None:
        """`wanted` is a device's id, or a part of its name."""
        if not self.devices:
            raise MadleError("no microphone was found; connect one, or use --file or --demo")
        if wanted is None:
            found = [device for device in self.devices if device.is_default] or self.devices[:1]
        elif wanted.isdigit():
            found = [device for device in self.devices if device.id == int(wanted)]
        else:
            found = [device for device in self.devices if wanted.casefold() in device.name.casefold()]
        if len(found) != 1:
            raise MadleError(f"{len(found)} microphones match {wanted!r}; give an id from --list-devices")
        self._device, self._channel = found[0], channel
        if channel >= self._device.channels:
            raise MadleError(f"{self._device.name} has {self._device.channels} channel(s), counted from 0")

    def open(self) -> Iterator[Floats]:
        """Start recording, and give chunks at 16 kHz until `stop`."""
        device = self._device

        def on_packet(data: bytes, lost: bool) -> None:
            self.drops += lost
            self._packets.put(data)

        try:
            with _quiet():
                close = self._backend.start(
                    device, self._channel + 1, round(PACKET_SECONDS * device.sample_rate), on_packet
                )
        except OSError as error:
            raise MadleError(f"cannot open {device.name} ({error}); try another from --list-devices") from None
        return self._chunks(close)

    def stop(self) -> None:
        self._packets.put(None)

    def _chunks(self, close: Callable[[], None]) -> Iterator[Floats]:
        resample = Resampler(self._device.sample_rate)
        try:
            while (data := self._packets.get(timeout=STALLED_AFTER)) is not None:
                yield resample(np.frombuffer(data, np.float32)[self._channel :: self._channel + 1])
        except queue.Empty:  # closing a lost device can hang, so it is left open
            yield np.zeros(round((STALLED_AFTER + 1) * SAMPLE_RATE), np.float32)  # what was heard: no signal
            raise MadleError("the microphone stopped sending audio; check that it is still connected") from None
        close()
