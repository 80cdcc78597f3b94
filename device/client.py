"""Talking to the firmware, on a board or off one. docs/protocol.md gives the protocol."""

import math
import re
import secrets
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from typing import Self

from esptgpt.core.errors import EsptgptError
from esptgpt.core.sampling import FRACTIONS, Sampling
from esptgpt.core.text import printable
from esptgpt.device import ports
from esptgpt.device.diagnosis import (
    BoardTrouble,
    Symptom,
    boot_loop,
    diagnose,
    explain_reset,
    garbled_reply,
    is_hopeless,
    shows_reset,
)
from esptgpt.device.link import GARBLED, Link, Record, Text
from esptgpt.device.observer import NOBODY, Observer
from esptgpt.device.summaries import describe_answer

PROTOCOL = "1"

HELLO_SECONDS = 5.0  # For any sign of our firmware. Halfway through, a board that shows none is reset.
BOOT_SECONDS = 60.0  # For checking the largest model in the slowest flash mode.
SILENCE_SECONDS = 600.0  # For the largest model to read the longest prompt.
REPLUG_SECONDS = 60.0
_MOST_REPLUGS = 5
_MOST_GARBLED_HELLOS = 5

_STOP = "\x03"
_NEEDS_ESCAPE = re.compile(r"[\x00-\x1f\x7f\\]")
_SHORT_ESCAPES = {"\n": r"\n", "\r": r"\r", "\t": r"\t", "\\": r"\\"}


class Client:
    """A connection to a board that has passed its self-check.

    A `simulated` board may take any time, and once it is gone it does not come back. The native USB port of a
    `restarting` one may take a moment to appear.
    """

    def __init__(
        self,
        port: str,
        *,
        baud: int = ports.BAUD,
        observer: Observer = NOBODY,
        simulated: bool = False,
        restarting: bool = False,
    ) -> None:
        self.identity: dict[str, str] = {}  # The fields of the latest [hello],
        self.stats: dict[str, str] = {}  # and of the latest [done].
        self._observer, self._simulated = observer, simulated
        self._link = Link(port, baud, HELLO_SECONDS if restarting else 0)
        try:
            self._get_in_step()
        except BaseException:
            self._link.close(discard=True)
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Leaves the board idle, with the settings of boot."""
        with suppress(OSError):
            self._link.send(f"{_STOP}/defaults\n")
        self._link.close()

    @property
    def answers_questions(self) -> bool:
        return self.identity.get("mode") == "questions"

    def summary(self) -> str:
        """The latest answer's figures, for people."""
        return describe_answer(self.identity, self.stats)

    def command(self, line: str, extra_seconds: float = 0) -> dict[str, str]:
        """Run one console command, which may be silent for that much longer, and give its closing record's fields."""
        self._get_in_step()
        try:
            return self._ask(line, extra_seconds)
        except OSError as error:
            raise self._unplugged() from error

    def generate(self, prompt: str, sampling: Sampling | None = None) -> Generator[str, None, None]:
        """The continuation or answer, as it arrives. Closing the generator stops the board."""
        sampling = sampling or Sampling()
        if sampling.seed is None:
            sampling = replace(sampling, seed=secrets.randbits(32))
        line, given, speaker = self._prompt_line(prompt), 0, None
        # The same seed gives the same text, so an answer survives a pulled cable: ask again, and skip what was given.
        for _ in range(_MOST_REPLUGS):
            received = 0
            with suppress(OSError), closing(self._answer(line, sampling)) as pieces:
                for piece in pieces:
                    if given and self.identity.get("model") != speaker:
                        raise self._unplugged()  # What came back is another board.
                    speaker = self.identity.get("model")
                    received += len(piece)
                    if received > given:
                        piece, given = piece[given - received :], received
                        yield piece
                return
        raise self._unplugged()

    def more(self, sampling: Sampling | None = None) -> Iterator[str]:
        """Go on with the latest text."""
        try:
            yield from self._answer("/more", sampling or Sampling())
        except OSError as error:
            raise self._unplugged() from error
        finally:
            self.stats.pop("seed", None)  # It would not repeat the whole text.

    def _prompt_line(self, prompt: str) -> str:
        text = prompt.replace("\0", "").encode(errors="replace")
        if len(text) > (most := int(self.identity["prompt_bytes"])):
            raise EsptgptError(f"The prompt is too long: {len(text):,} bytes.", f"Keep it within {most:,}.")
        escaped = _NEEDS_ESCAPE.sub(
            lambda found: _SHORT_ESCAPES.get(found[0], f"\\x{ord(found[0]):02x}"), text.decode()
        )
        return f"/prompt {len(text)} {escaped}"

    def _answer(self, line: str, sampling: Sampling) -> Generator[str, None, None]:
        self._get_in_step()
        self._ask("/defaults")
        self._ask(_settings_line(sampling))
        self.stats, lines, received = {}, 0, 0
        try:
            self._link.send(f"{line}\n")
            while isinstance(event := self._next_event(), Text):
                lines += event.starts_line
                piece = f"\n{event.characters}" if event.starts_line and lines > 1 else event.characters
                received += len(piece.encode())
                if piece := printable(piece):
                    yield piece
        except (GeneratorExit, KeyboardInterrupt):
            with suppress(OSError):
                self._greet()
            raise
        self.stats = event.fields
        if str(received) != self.stats.get("bytes"):
            self._observer.note("Some of that text was lost or garbled on its way. Try another cable or USB socket.")

    def _ask(self, line: str, extra_seconds: float = 0) -> dict[str, str]:
        self._link.send(f"{line}\n")
        while isinstance(event := self._next_event(extra_seconds), Text):
            pass
        if event is GARBLED:
            raise garbled_reply()
        return event.fields

    def _next_event(self, extra_seconds: float = 0) -> Record | Text:
        """Of the reply that is under way."""
        deadline = time.monotonic() + (math.inf if self._simulated else SILENCE_SECONDS + extra_seconds)
        while not (event := self._link.receive()):
            if self._link.booting or shows_reset(self._link.noise) or time.monotonic() > deadline:
                break
            if self._link.is_ready_again:  # The closing record has lost its name.
                return GARBLED
        if event is None or (isinstance(event, Record) and event.name == "boot"):
            noise = self._link.noise
            raise (
                self._attach(restarted=True)
                or explain_reset(noise)
                or BoardTrouble("silent", "The board restarted or stalled before it had finished.", "Ask again.")
            )
        if isinstance(event, Record) and event.name in ("error", "fault"):
            cause, _, next_step = event.remark.partition(". ")
            if event.name == "error":
                raise EsptgptError(f"{cause.rstrip('.')}.", next_step or "Try something else.")
            symptom: Symptom = "out of memory" if event.fields.get("code") == "no_memory" else "fault"
            raise BoardTrouble(symptom, f"The board cannot generate. {cause}.", next_step)
        return event

    def _get_in_step(self) -> None:
        if trouble := self._attach(restarted=not self.identity):
            self._observer.note(f"{trouble.cause} It is running again. {trouble.next_step}")

    def _attach(self, restarted: bool) -> BoardTrouble | None:
        """Reach a working board, whatever it was doing. Gives the mishap that restarted it, if that is news."""
        for _ in range(_MOST_REPLUGS):
            with suppress(OSError):
                noise = self._greet()
                if self.identity.get("protocol") != PROTOCOL:
                    raise EsptgptError("The board was flashed by another version of esptgpt.", "Run `esptgpt flash`.")
                if self.identity.get("status") != "ok":
                    self._ask("/more")  # Brings the fault in the board's own words.
                return explain_reset(noise, self.identity.get("reset", "") if restarted else "")
            if self._simulated:
                raise self._unplugged()
            self._observer.note(f"Lost {self._link.name}. Waiting for it to come back...")
            if not self._link.reopen(REPLUG_SECONDS):
                raise self._unplugged()
            self._observer.note(f"Reconnected on {self._link.name}.")
            restarted = True
        raise boot_loop()  # A native USB port goes away with each restart.

    def _greet(self) -> str:
        """Stop any answer and skip to the reply to a fresh hello. Gives the noise that came first."""
        link, start = self._link, time.monotonic()
        tag, next_hello, pause, was_reset, garbled = "", 0.0, 0.5, self._simulated, 0
        try:
            while True:
                waited = time.monotonic() - start
                if waited >= next_hello:
                    tag, next_hello, pause = secrets.token_hex(4), waited + pause, min(2 * pause, 2)
                    link.send(f"{_STOP}/hello {tag}\n")
                event = link.receive()
                if isinstance(event, Record):
                    was_reset = link.booting = True  # It is ours and alive, so it deserves patience.
                    if event is GARBLED:
                        garbled, next_hello = garbled + 1, waited
                        if garbled == _MOST_GARBLED_HELLOS:
                            raise garbled_reply()
                    elif event.name == "done":
                        self.stats = event.fields
                    elif event.fields.get("tag") == tag:
                        self.identity = event.fields
                        return link.noise
                patience = math.inf if self._simulated else BOOT_SECONDS if link.booting else HELLO_SECONDS
                if waited > patience or (event is None and is_hopeless(link.noise)):
                    raise diagnose(link.name, link.baud, link.noise)
                if waited > patience / 2 and not was_reset and not shows_reset(link.noise):
                    self._observer.note("No answer yet, so resetting the board to see how it starts.")
                    link.reset_board()
                    was_reset, next_hello, pause = True, waited, 0.5
        finally:
            link.forget_noise()

    def _unplugged(self) -> BoardTrouble:
        if self._simulated:
            return BoardTrouble("unplugged", "The simulated board stopped.", "Run `esptgpt flash` again.")
        return BoardTrouble("unplugged", f"Lost the board on {self._link.name}.", "Check its cable, and try again.")


def _settings_line(sampling: Sampling) -> str:
    """Fractions are rounded just as they are for the engine on the PC."""
    given = sampling.for_engine().items()
    return " ".join(["/set", *(f"{name}={value / 1000 if name in FRACTIONS else value}" for name, value in given)])
