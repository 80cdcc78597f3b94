"""The bytes of docs/protocol.md, sorted into generated text, records and noise."""

import codecs
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass

from serial import SerialTimeoutException

from esptgpt.core.errors import EsptgptError
from esptgpt.core.text import printable
from esptgpt.device import ports

_MOST_NOISE = 16384
_TEXT, _READY = "| ", "> "
_SUMMED_RECORDS = ("[boot]", "[hello]", "[settings]", "[done]", "[bench]")
_RECORDS = (*_SUMMED_RECORDS, "[help]", "[error]", "[fault]")


@dataclass(frozen=True)
class Record:
    name: str
    fields: dict[str, str]
    remark: str

    @classmethod
    def parse(cls, line: str) -> "Record | None":
        head, _, remark = printable(line).partition(" # ")
        name, *words = head.split(" ")
        if name not in _RECORDS:
            return None
        if name in _SUMMED_RECORDS:
            summed, _, total = line.rpartition(" sum=")
            if total != str(sum(summed.encode())):
                return GARBLED
            words.pop()
        return cls(name[1:-1], {key: value for key, _, value in (word.partition("=") for word in words)}, remark)


GARBLED = Record("garbled", {}, "")


@dataclass(frozen=True)
class Text:
    characters: str
    starts_line: bool


class Link:
    """An open port. `send` and `receive` raise OSError once it is unplugged."""

    def __init__(self, name: str, baud: int, seconds: float = 0) -> None:
        self.name, self.baud = name, baud
        self._usb_identity: str | None = None
        self._open(seconds)

    def _open(self, seconds: float) -> None:
        """Wait that long for the device to appear, under its old name or a new one."""
        deadline = time.monotonic() + seconds
        while True:
            name = ports.port_with_identity(self._usb_identity, self.name) or self.name
            try:
                self._port = ports.open_port(name, self.baud)
                break
            except EsptgptError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(0.1)
        self.name, self._usb_identity = name, ports.usb_identity(name)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._events: deque[Record | Text] = deque()
        self._line = ""
        self._in_text = self._echoed = False
        self.forget_noise()

    def forget_noise(self) -> None:
        self._noise = ""
        self.booting = False  # Our firmware has said that it is starting, which can take a while.

    @property
    def noise(self) -> str:
        """The latest of what was neither text nor a record."""
        return self._noise + ("" if self._line.startswith(_READY) else self._line)

    @property
    def is_ready_again(self) -> bool:
        """Whether the board has echoed the latest line, and has come to the end of its reply."""
        return self._echoed and self._line == _READY

    def send(self, line: str) -> None:
        self._echoed = False
        with suppress(SerialTimeoutException):  # A board that does not listen is found out by its silence.
            self._port.write(line.encode())

    def receive(self) -> Record | Text | None:
        """The next event, or None after a moment without one."""
        if not self._events:
            *whole, rest = self._decoder.decode(ports.read_some(self._port)).replace("\r", "").split("\n")
            for line in whole:
                self._take(line)
                self._end_line()
            self._take(rest)
        return self._events.popleft() if self._events else None

    def _take(self, characters: str) -> None:
        if self._in_text:
            if characters:
                self._events.append(Text(characters, starts_line=False))
            return
        self._line += characters
        if self._line.startswith(_TEXT):
            self._events.append(Text(self._line.removeprefix(_TEXT), starts_line=True))
            self._line, self._in_text = "", True
        self._line = self._line[:_MOST_NOISE]

    def _end_line(self) -> None:
        line, self._line, self._in_text, self._echoed = self._line, "", False, True
        if record := Record.parse(line):
            self._events.append(record)
        elif line.startswith("# esptgpt"):
            self.booting = True
        elif line and not line.startswith(_READY):  # The echo of a prompt could otherwise pass for a symptom.
            self._noise = f"{self._noise}{line}\n"[-_MOST_NOISE:]

    def reset_board(self) -> None:
        ports.reset_board(self._port)

    def reopen(self, seconds: float) -> bool:
        self.close()
        try:
            self._open(seconds)
        except EsptgptError:
            return False
        return True

    def close(self, *, discard: bool = False) -> None:
        ports.close_port(self._port, discard=discard)
