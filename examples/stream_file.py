"""Stream a recording to a madle server: python stream_file.py interview.wav [ws://host:port/v1/stream]"""

import json
import os
import sys
from contextlib import suppress
from socket import create_connection

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect
from websockets.uri import parse_uri

url = sys.argv[2] if len(sys.argv) > 2 else "ws://127.0.0.1:8765/v1/stream"
address = parse_uri(url)
direct = create_connection((address.host, address.port))  # with a socket of our own, no proxy or redirect is followed
with connect(url, sock=direct, max_queue=None, ping_interval=None) as socket, open(sys.argv[1], "rb") as audio:
    socket.send(json.dumps({"type": "start", "encoding": "container", "token": os.environ.get("MADLE_TOKEN")}))
    with suppress(ConnectionClosed):  # the server's error, read below, says why
        while data := audio.read(32_000):
            socket.send(data)
        socket.send(json.dumps({"type": "end"}))
    for message in map(json.loads, socket):
        if message["type"] == "error":
            sys.exit(message["message"])
        if message["type"] in ("estimate", "final"):
            scores = [f"{name} {score['value']} {score['interval']}" for name, score in message["scores"].items()]
            remark = message.get("reason") or message["notice"] or ""
            print(message["type"], message["audio_seconds"], *scores, *message["quality"], remark)
