"""Standard output carries a command's result alone; everything else goes to standard error."""

import json
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from esptgpt.core.text import printable

if TYPE_CHECKING:
    from rich.console import Console


@cache
def console(stderr: bool = True) -> "Console":
    from rich.console import Console

    # Without markup, brackets in a user's text stay text.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def say(message: str, style: str | None = None) -> None:
    """Progress, a warning or an error."""
    console().print(printable(message), style=style, soft_wrap=True)


def say_next(command: str, model: str | None) -> None:
    """Name the next command, with the --model that the user gave to this one."""
    say(f"Next: esptgpt {command}{f' --model {shlex.quote(model)}' if model else ''}", style="cyan")


def stream(pieces: Iterable[str], *, wrap: bool = False) -> None:
    """Show generated text as it arrives, and end its line."""
    pieces = map(printable, pieces)
    if wrap and sys.stdout.isatty():
        pieces = wrapped(pieces, shutil.get_terminal_size().columns)
    try:
        for piece in pieces:
            sys.stdout.write(piece)
            sys.stdout.flush()
    finally:
        print()


def wrapped(pieces: Iterable[str], columns: int) -> Iterator[str]:
    """Nothing is held back: a word that reaches the terminal's edge is rubbed out, and written again below."""
    from rich.cells import cell_len

    line = ""
    for piece in pieces:
        shown = ""
        for character in piece:
            if character != "\n" and cell_len((line + character).expandtabs()) >= columns:
                word = "" if character.isspace() else line.rpartition(" ")[2]
                line = word if cell_len(word) < columns // 3 else ""  # Some scripts have no spaces.
                shown += "\b \b" * cell_len(line) + "\n" + line
                if character.isspace():
                    continue
            shown += character
            line = "" if character == "\n" else line + character
        yield shown


def show_figures(figures: Mapping[str, object]) -> None:
    """A result for people: a label and a value a line."""
    width = max(map(len, figures))
    for label, value in figures.items():
        print(printable(f"{label:<{width}}  {value}"))


def show_json(figures: Mapping[str, Any]) -> None:
    print(json.dumps(figures))
