"""Score each call that Twilio streams here: python twilio_call.py wss://your.host/ [PORT] [MADLE_URL]

Needs a TLS proxy, TWILIO_AUTH_TOKEN and the TwiML <Start><Stream url="wss://your.host/" track="both_tracks"/></Start>
"""

import asyncio
import os
import sys

from twilio.request_validator import RequestValidator
from websockets.asyncio.server import serve

from madle.stream.client.twilio import TwilioCall


async def main(public_url: str, port: str = "8080", url: str = "ws://127.0.0.1:8765/v1/stream") -> None:
    validator = RequestValidator(os.environ["TWILIO_AUTH_TOKEN"])

    async def score(socket) -> None:
        if not validator.validate(public_url, {}, socket.request.headers.get("X-Twilio-Signature", "")):
            return print(f"Refused: not signed for {public_url} with TWILIO_AUTH_TOKEN", file=sys.stderr)
        async with TwilioCall(url, participant="inbound", on_message=print) as call:
            async for message in socket:
                call.receive(message)

    await (await serve(score, "127.0.0.1", int(port))).serve_forever()


asyncio.run(main(*sys.argv[1:]))
