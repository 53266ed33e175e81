"""Frozen settings that check themselves, and can be changed from `name=value` text."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self, get_args, get_origin

from madle.errors import MadleError


@dataclass(frozen=True)
class Settings:
    def __post_init__(self) -> None:
        for field in fields(self):
            value, choices = getattr(self, field.name), get_args(field.type)
            if get_origin(field.type) is Literal and value not in choices:
                raise MadleError(f"{field.name} cannot be {value!r}; choose from {', '.join(choices)}")
            if isinstance(value, float) and not math.isfinite(value):
                raise MadleError(f"{field.name} must be a finite number")
        self.check()

    def check(self) -> None:
        """Raise if the values make no sense together."""

    def require(self, holds: bool, rule: str) -> None:
        if not holds:
            raise MadleError(f"the settings must have {rule}")

    def overridden(self, texts: Mapping[str, str], **values: Any) -> Self:
        """A copy with `values`, and with those of `texts` that name a field here."""
        types = {field.name: field.type for field in fields(self)}
        parsed = {name: _parse(name, text, types[name]) for name, text in texts.items() if name in types}
        return replace(self, **parsed, **values)


def _parse(name: str, text: str, kind: Any) -> Any:
    try:
        if kind is bool:
            return {"true": True, "false": False}[text.lower()]
        return kind(text) if kind in (int, float) else text
    except (KeyError, ValueError):
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise MadleError(f"{name} must be {wanted}, not {text!r}") from None
