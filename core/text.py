"""Making other people's text safe to show."""

import re

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Without the characters that a terminal would obey; tabs and line feeds stay."""
    return _CONTROLS.sub("", text)
