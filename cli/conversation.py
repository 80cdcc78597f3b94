"""A conversation in the terminal, with a model on the PC or on a board."""

import re
import sys
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Protocol

from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import state_folder
from esptgpt.core.sampling import FRACTIONS, RANGES, Sampling
from esptgpt.output import say, say_next, stream

_COMMANDS = {
    "/more": "go on with the text",
    "/set": "change the sampling, as in /set temperature=0.5 tokens=100; alone, show it",
    "/defaults": "undo every setting",
    "/help": "this list",
    "/quit": "leave, as does Ctrl-D",
}


class Speaker(Protocol):
    def generate(self, prompt: str, sampling: Sampling, /) -> Iterator[str]: ...

    def more(self, sampling: Sampling, /) -> Iterator[str]: ...


def converse(speaker: Speaker, sampling: Sampling, *, questions: bool, summary: Callable[[], str]) -> None:
    """Answer each line until the input ends. `summary` describes the latest answer."""
    typed = sys.stdin.isatty() and sys.stderr.isatty()
    if typed:
        say(f"{'Ask a question' if questions else 'Type the start of a text'}, or /help. Ctrl-C stops an answer.")
    for line in _typed_lines() if typed else _piped_lines():
        command, _, rest = line.lower().partition(" ")
        try:
            if command == "/quit":
                return
            if command in ("/set", "/defaults"):
                sampling = _changed(sampling, rest) if command == "/set" else Sampling()
                say(_describe(sampling, questions), style="dim")
            elif command == "/help":
                say("\n".join(f"{name:<10} {text}" for name, text in _COMMANDS.items()))
                say(r"In a prompt, \n is a new line. Begin with // for a prompt that starts with /.")
            elif command == "/more" and questions:
                raise EsptgptError("This model gives each answer whole.", "Ask another question.")
            elif command == "/more":
                _show(speaker.more(sampling), summary, typed)
            elif line.startswith("/") and not line.startswith("//"):
                raise EsptgptError(f"There is no command {command}.", "Type /help.")
            elif line.strip() or not questions:
                prompt = line.removeprefix("/").replace(r"\n", "\n")
                _show(answer(speaker, prompt, sampling, questions), summary, typed)
        except EsptgptError as error:
            if not typed:
                raise
            say(str(error), style="red")


def answer(speaker: Speaker, prompt: str, sampling: Sampling, questions: bool) -> Generator[str, None, None]:
    """What there is to show: an answer alone, or a prompt and its continuation. Nothing, if the prompt is refused."""
    pieces = speaker.generate(prompt, sampling)
    yield ("" if questions else prompt) + next(pieces, "")
    yield from pieces


def say_next_towards_a_board(model: str | None) -> None:
    from esptgpt.core.folder import ModelFolder  # It brings numpy, which `monitor` starts without.

    say_next("flash" if ModelFolder.find(model).has_quantized() else "quantize --bits 4", model)


def _show(pieces: Iterator[str], summary: Callable[[], str], typed: bool) -> None:
    try:
        stream(pieces, wrap=True)
    except KeyboardInterrupt:
        if not typed:
            raise
    finally:
        if isinstance(pieces, Generator):
            pieces.close()
    if figures := summary():
        say(figures, style="dim")


def _piped_lines() -> Iterator[str]:
    """PowerShell begins a pipe with a byte-order mark."""
    lines = (line.removeprefix("\ufeff").rstrip("\r\n") for line in sys.stdin)
    return (line for line in lines if line.strip())


def _typed_lines() -> Iterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import WordCompleter
    from prompt_toolkit.history import FileHistory
    from prompt_toolkit.output import create_output

    history = state_folder() / "history"
    history.parent.mkdir(parents=True, exist_ok=True)
    history.touch(mode=0o600)
    session: PromptSession[str] = PromptSession(
        [("bold ansicyan", "> ")],
        history=FileHistory(history),
        completer=WordCompleter([*_COMMANDS, *RANGES], WORD=True),
        complete_while_typing=False,
        reserve_space_for_menu=0,
        output=create_output(sys.stderr),
    )
    while True:
        try:
            yield session.prompt()
        except KeyboardInterrupt:
            say("Ctrl-D or /quit leaves.", style="dim")
        except EOFError:
            return


def _changed(sampling: Sampling, assignments: str) -> Sampling:
    words = re.findall(r"[^\s=]+", assignments)
    example = f"Write it like /set temperature=0.5. The settings are {', '.join(RANGES)}."
    if len(words) % 2:
        raise EsptgptError(f"{words[-1]} has no value.", example)
    changes: dict[str, float | None] = {}
    for word, value in zip(words[::2], words[1::2], strict=True):
        if (name := word.lstrip("-").replace("-", "_")) not in RANGES:
            raise EsptgptError(f"There is no setting {word}.", example)
        try:
            changes[name] = None if value in ("default", "random") else (float if name in FRACTIONS else int)(value)
        except ValueError:
            raise EsptgptError(f"{word} cannot be {value}.", "Use {} to {}.".format(*RANGES[name])) from None
    return replace(sampling, **changes)  # type: ignore[arg-type]


def _describe(sampling: Sampling, questions: bool) -> str:
    if questions:
        return "A question-and-answer model always gives its likeliest answer, whatever the settings."
    given = " ".join(f"{name}={value}" for name, value in vars(sampling).items() if value is not None)
    others = ", ".join(name for name, value in vars(sampling).items() if value is None)
    return "; ".join(part for part in (given, others and f"at their defaults: {others}") if part)
