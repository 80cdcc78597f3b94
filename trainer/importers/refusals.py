"""The errors that all readers of other people's files share."""

import json
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import refuse_placeholder

MOST_TEXT_BYTES = 64 << 20  # For a tokenizer or a configuration; GPT-2's take under 4 MB.
Value = TypeVar("Value")


def unsupported(origin: Path, what: str, supported: str = "") -> EsptgptError:
    return EsptgptError(
        f"{origin} uses {what}, which esptgpt does not support.",
        f"It supports {supported}." if supported else "Choose a model without it; docs/importing.md lists what works.",
    )


def damaged(origin: Path, reason: str) -> EsptgptError:
    return EsptgptError(f"{origin} is damaged: {reason}.", "Download or export it again.")


def first_bytes(path: Path) -> bytes:
    """Having refused a file that only stands in for the real one."""
    with path.open("rb") as file:
        start = file.read(256)
    refuse_placeholder(path, start)
    if start.lstrip().lower().startswith((b"<!doctype html", b"<html")):
        raise EsptgptError(f"{path} is a web page, not the file itself.", "Fetch it again by the page's download link.")
    return start


def read_small(path: Path) -> bytes:
    first_bytes(path)
    if path.stat().st_size > MOST_TEXT_BYTES:
        raise EsptgptError(
            f"{path} is over {MOST_TEXT_BYTES >> 20} MB, too large for a tokenizer or a configuration.",
            "Check that it is the right file.",
        )
    return path.read_bytes()


class Settings:
    """A file's settings, each checked as it is read."""

    def __init__(self, origin: Path, values: object) -> None:
        if not isinstance(values, Mapping):
            raise damaged(origin, "its settings are not a table of names and values")
        self.origin = origin
        self.values: Mapping[str, Any] = values

    @classmethod
    def from_json(cls, path: Path) -> "Settings":
        try:
            return cls(path, json.loads(read_small(path)))
        except (ValueError, RecursionError) as error:
            raise damaged(path, f"it is not JSON ({error})") from error

    def get(self, name: str, kind: type[Value], default: Value | None = None) -> Value:
        """Without a default, the setting must be there."""
        value = self.values.get(name)
        if value is None and default is None:
            raise damaged(self.origin, f"it does not give {name}")
        value = default if value is None else value
        if not isinstance(value, kind):
            raise damaged(self.origin, f"its {name} is {value!r:.60}, which is not of type {kind.__name__}")
        return value

    def list_of(self, name: str, kind: type[Value]) -> list[Value]:
        if not all(isinstance(item, kind) for item in self.get(name, list)):
            raise damaged(self.origin, f"its {name} is not a list of {kind.__name__}")
        return self.values[name]

    def count(self, name: str, default: int | None = None) -> int:
        if (value := self.get(name, int, default)) < 1:
            raise damaged(self.origin, f"its {name} is {value}")
        return value

    def positive(self, name: str, default: float) -> float:
        value = self.get(name, object, default)
        if not isinstance(value, int | float) or not 0 < value < math.inf:
            raise damaged(self.origin, f"its {name} is {value!r:.60}, which is no positive number")
        return float(value)

    def choice(self, name: str, choices: Collection[str], default: str | None = None) -> str:
        if (value := self.get(name, str, default)) not in choices:
            raise unsupported(self.origin, f"{name} {value!r:.60}", ", ".join(choices))
        return value

    def section(self, name: str) -> "Settings":
        return Settings(self.origin, self.values.get(name) or {})

    def forbid(self, *names: str) -> None:
        for name in names:
            if self.values.get(name):
                raise unsupported(self.origin, name)
