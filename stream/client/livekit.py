"""LiveKit: a participant's audio track, with the interviewer's beside it. It needs `madle[livekit]`."""

import asyncio
import time
from typing import Any

from livekit import rtc

from madle.speakers.marks import Person
from madle.stream.client.call import LOCAL_SERVER, Call

RATE = 48000  # that of Opus, so that the only resampler is the one that `madle score` uses
FRAME_MS = 80  # each frame costs a trip through LiveKit's event queue
TRACK_EVENTS: tuple[rtc.room.EventTypes, ...] = ("track_subscribed", "local_track_published", "reconnected")
LOOK_SECONDS = 0.25


class LiveKitCall(Call):
    def __init__(self, url: str = LOCAL_SERVER, **options: Any) -> None:
        super().__init__(url, **options)
        self._tracks: dict[Person, rtc.Track] = {}
        self._streams: dict[Person, rtc.AudioStream] = {}
        self._tasks: list[asyncio.Task[None]] = []

    def listen(self, who: Person, track: rtc.Track) -> None:
        """From now on this is that person's track, in place of any earlier one."""
        if self._ended or self._tracks.get(who) is track:
            return
        self._stop_listening(who)
        stream = rtc.AudioStream(track, sample_rate=RATE, frame_size_ms=FRAME_MS)
        self._tracks[who], self._streams[who] = track, stream
        self._tasks.append(asyncio.create_task(self._read(who, stream)))

    async def follow(
        self, room: rtc.Room, participant: str, interviewer: str | None = None, grace_seconds: float = 15.0
    ) -> None:
        """Listen to the microphones of these identities in a connected room, also after they rejoin or republish.

        Without `interviewer`, it is the first other person with a microphone, beginning with ourselves. This returns
        when the room disconnects, or the participant has left and stayed away for `grace_seconds`.
        """

        def choose_tracks(*_: object) -> None:
            tracks = _microphones(room)
            if own := tracks.pop(participant, None):
                self.listen("participant", own)
            if other := (tracks.get(interviewer) if interviewer else next(iter(tracks.values()), None)):
                self.listen("interviewer", other)

        choose_tracks()
        for event in TRACK_EVENTS:
            room.on(event, choose_tracks)
        try:
            seen_at = None
            while room.isconnected():
                is_reconnecting = room.connection_state == rtc.ConnectionState.CONN_RECONNECTING
                if participant in room.remote_participants or (seen_at and is_reconnecting):
                    seen_at = time.monotonic()
                elif seen_at and time.monotonic() - seen_at > grace_seconds:
                    return
                await asyncio.sleep(LOOK_SECONDS)
        finally:
            for event in TRACK_EVENTS:
                room.off(event, choose_tracks)

    async def finish(self) -> None:
        for who in list(self._streams):
            self._stop_listening(who)
        try:
            await asyncio.gather(*self._tasks)
        finally:
            await super().finish()

    def _stop_listening(self, who: Person) -> None:
        if stream := self._streams.pop(who, None):
            self._tasks.append(asyncio.create_task(stream.aclose()))

    async def _read(self, who: Person, stream: rtc.AudioStream) -> None:
        async for event in stream:
            frame = event.frame
            self.add_pcm(who, bytes(frame.data), frame.sample_rate, frame.num_channels)
            await asyncio.sleep(0)  # after a stall of the loop, the two tracks' backlogs then come in step


def _microphones(room: rtc.Room) -> dict[str, rtc.Track]:
    """Each identity's newest audio track. A shared screen's sound is not that person's voice."""
    people: list[rtc.Participant] = [room.local_participant, *room.remote_participants.values()]
    return {
        person.identity: published.track
        for person in people
        for published in person.track_publications.values()
        if published.track
        and published.kind == rtc.TrackKind.KIND_AUDIO
        and published.source != rtc.TrackSource.SOURCE_SCREENSHARE_AUDIO
    }
