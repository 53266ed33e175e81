"""The protocol's JSON Schema, derived from the messages' types."""

import json
from functools import cache
from typing import Any

from madle.results.types import Message
from madle.stream.server.protocol import PATH, ClientMessage


@cache
def schema_text() -> bytes:
    """Fields that it does not name are allowed, so that a later server's messages still satisfy it."""
    from pydantic import TypeAdapter  # slow to import, and most servers are never asked

    sides: dict[str, Any] = {"ClientMessage": ClientMessage, "ServerMessage": Message}
    unions, shared = TypeAdapter.json_schemas([(name, "validation", TypeAdapter(side)) for name, side in sides.items()])
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A text message of madle's {PATH}",
        "anyOf": [{"$ref": f"#/$defs/{name}"} for name in sides],
        "$defs": {name: union for (name, _), union in unions.items()} | shared["$defs"],
    }
    return json.dumps(schema, indent=2).encode()
