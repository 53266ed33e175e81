"""A WebSocket connection with a short way for audio. Waking a task for every packet costs more than reading it."""

from collections.abc import Callable

from websockets.asyncio.server import ServerConnection
from websockets.frames import BINARY, CLOSE, TEXT, Frame, apply_mask  # type: ignore[attr-defined]
from websockets.protocol import Event

# How a client's whole binary message of 126 to 65,535 bytes begins (RFC 6455, 5.2). Its length and its mask follow.
USUAL_OPENING = b"\x82\xfe"
LENGTH, MASK = slice(2, 4), slice(4, 8)


class Connection(ServerConnection):
    """A binary message with none queued before it is offered to `take_audio`. All others come from `next_message`."""

    take_audio: Callable[[bytes], bool] | None = None  # gives whether it took the packet
    _queued = 0
    _unframed = 0  # bytes that the parser has been given, and has not yet made a frame of

    def data_received(self, data: bytes) -> None:
        """A live client's read is nearly always one usual message. It skips the parser, its largest cost."""
        is_usual = data[:2] == USUAL_OPENING and len(data) == MASK.stop + int.from_bytes(data[LENGTH])
        if is_usual and not self._unframed and self._offer(apply_mask(data[MASK.stop :], data[MASK])):
            return
        if self.request is not None:  # after the handshake
            self._unframed += len(data)
        super().data_received(data)

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame) and event.opcode is not CLOSE:  # nothing is read after a close
            self._unframed -= _size_as_sent(event)
        if isinstance(event, Frame) and event.opcode in (BINARY, TEXT):
            if event.opcode is BINARY and event.fin and self._offer(bytes(event.data)):
                return
            self._queued += 1
        super().process_event(event)

    async def next_message(self) -> str | bytes:
        """Handle it before awaiting anything else, or later audio may overtake it."""
        message = await self.recv()
        self._queued -= 1
        return message

    def _offer(self, packet: bytes) -> bool:
        return not self._queued and self.take_audio is not None and self.take_audio(packet)


def _size_as_sent(frame: Frame) -> int:
    """With the shortest header. After a longer one, all bytes simply go through the parser."""
    size = len(frame.data)
    return size + (6 if size < 126 else 8 if size < 2**16 else 14)
