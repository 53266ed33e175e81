import asyncio
from unittest.mock import AsyncMock, Mock

from hypothesis import given
from hypothesis import strategies as st
from websockets.frames import BINARY, CLOSE, CONT, PING, TEXT, Frame
from websockets.protocol import OPEN
from websockets.server import ServerProtocol

from madle.stream.server.connection import Connection

PACKET = bytes(range(200))
FRAMED = Frame(BINARY, PACKET).serialize(mask=True)
# Each kind's frames, and its message.
KINDS = {
    "usual": ([Frame(BINARY, PACKET)], PACKET),
    "short": ([Frame(BINARY, b"ab")], b"ab"),
    "long": ([Frame(BINARY, bytes(2**16))], bytes(2**16)),
    "text": ([Frame(TEXT, b"t" * 200)], "t" * 200),
    "ping": ([Frame(PING, b"")], None),
    "fragments": ([Frame(BINARY, PACKET, fin=False), Frame(PING, b""), Frame(CONT, PACKET)], 2 * PACKET),
}


async def received(reads):
    """The messages in the order that they were handled, and how many reads went through the parser."""
    protocol, messages = ServerProtocol(state=OPEN), []
    protocol.receive_data = Mock(wraps=protocol.receive_data)
    connection = Connection(protocol, Mock(handler=AsyncMock()), max_queue=None)
    connection.connection_made(Mock())
    connection.request = Mock()
    connection.take_audio = lambda packet: messages.append(packet) is None

    async def handle():
        while True:
            messages.append(await connection.next_message())

    handler = asyncio.create_task(handle())
    for data in reads:
        connection.data_received(data)
        await asyncio.sleep(0)
    await asyncio.sleep(0)
    handler.cancel()
    return messages, protocol.receive_data.call_count


@given(st.lists(st.tuples(st.sampled_from(list(KINDS)), st.sampled_from([0, 0, 1, 8, 100]), st.booleans())))
def test_messages_keep_their_order_however_the_bytes_come(plan):
    reads, expected = [b""], []
    for kind, cut, joins_the_last in plan:
        frames, message = KINDS[kind]
        expected += [message] if message else []
        for frame in frames:
            data = (reads.pop() if joins_the_last else b"") + frame.serialize(mask=True)
            reads += [data[:cut], data[cut:]]
    assert asyncio.run(received(filter(None, reads)))[0] == expected


def test_usual_packets_skip_the_parser_again_after_any_other_frame():
    for frames, _ in KINDS.values():
        others = b"".join(frame.serialize(mask=True) for frame in frames)
        messages, parsed = asyncio.run(received([others[:1], others[1:], FRAMED, FRAMED]))
        assert (messages[-2:], parsed) == ([PACKET, PACKET], 2)


def test_bytes_that_only_look_like_a_packet_are_not_taken_for_one():
    unmasked_header = b"\x82\xfe" + len(FRAMED).to_bytes(2) + bytes(4)
    assert asyncio.run(received([unmasked_header, FRAMED]))[0] == [FRAMED]
    assert asyncio.run(received([Frame(CLOSE, b"").serialize(mask=True), FRAMED]))[0] == []
