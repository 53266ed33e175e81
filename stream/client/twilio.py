"""Twilio Media Streams: JSON messages with base64 mu-law, one track a person."""

import json
from base64 import b64decode
from collections.abc import Callable
from typing import Any, Literal

from madle.errors import MadleError
from madle.speakers.marks import Person
from madle.stream.client.call import LOCAL_SERVER, Call
from madle.stream.client.timeline import SLACK

RATE = 8000
TRACKS = ("inbound", "outbound")
TRACKS_APART = 2.0  # seconds by which the other track may trail

Event = str | bytes | dict[str, Any]


class TwilioCall(Call):
    """`participant` is that person's track: `inbound` is what Twilio hears from the stream's own leg of the call."""

    def __init__(self, url: str = LOCAL_SERVER, *, participant: Literal["inbound", "outbound"], **options: Any) -> None:
        if participant not in TRACKS:
            raise MadleError("participant is a track of the stream: inbound or outbound")
        super().__init__(url, "mulaw", sample_rate=RATE, **options)
        self._participant = participant

    def receive(self, event: Event) -> None:
        """Each message from Twilio, as text or parsed. It never waits or raises."""
        self._handle(event, self._received)

    def sent(self, event: Event) -> None:
        """Each message to Twilio. A bidirectional stream has no outbound track, so the bot is known only from these."""
        self._handle(event, self._sent)

    def _handle(self, event: Event, handler: Callable[[dict[str, Any]], None]) -> None:
        try:
            handler(event if isinstance(event, dict) else json.loads(event))
        except (ValueError, KeyError, TypeError, OverflowError) as cause:
            self.fail(MadleError(f"this is no message of Twilio Media Streams ({cause})", "bad_message"))

    def _received(self, event: dict[str, Any]) -> None:
        if event["event"] == "media":
            media = event["media"]
            who: Person = "participant" if media["track"] == self._participant else "interviewer"
            self.add(who, b64decode(media["payload"]), int(media["timestamp"]) / 1000)
        elif event["event"] == "start":
            self._started(event["start"]["tracks"], event["start"]["mediaFormat"])

    def _started(self, tracks: list[str], audio: dict[str, Any]) -> None:
        """A further `start` is a new stream of the same call."""
        if (audio["encoding"], audio["sampleRate"], audio["channels"]) != ("audio/x-mulaw", RATE, 1):
            self.fail(MadleError(f"the stream must be mono mu-law at 8 kHz, and is {audio}", "bad_format"))
        elif self._participant not in tracks:
            self.fail(MadleError(f'the stream has no {self._participant} track; set track="both_tracks"', "bad_format"))
        self.timeline.wait_seconds = TRACKS_APART if len(tracks) > 1 else SLACK
        self.timeline.restart_timestamps()

    def _sent(self, event: dict[str, Any]) -> None:
        if event["event"] == "media":
            self.add("interviewer", b64decode(event["media"]["payload"]))
        elif event["event"] == "clear":
            self.timeline.interrupt()
