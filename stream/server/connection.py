"""A WebSocket connection with a short way for audio. Waking a task for every packet costs more than reading it."""

from collections.abc import Callable

from websockets.asyncio.server import ServerConnection
from websockets.frames import BINARY, TEXT, Frame
from websockets.protocol import Event


class Connection(ServerConnection):
    """A binary message with none queued before it is offered to `take_audio`. All others come from `next_message`."""

    take_audio: Callable[[bytes], bool] | None = None  # gives whether it took the packet
    _queued = 0

    def process_event(self, event: Event) -> None:
        if isinstance(event, Frame) and event.opcode in (BINARY, TEXT):
            is_next_packet = event.opcode is BINARY and event.fin and not self._queued
            if is_next_packet and self.take_audio and self.take_audio(bytes(event.data)):
                return
            self._queued += 1
        super().process_event(event)

    async def next_message(self) -> str | bytes:
        """Handle it before awaiting anything else, or later audio may overtake it."""
        message = await self.recv()
        self._queued -= 1
        return message
