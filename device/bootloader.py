"""Reading and writing a board's flash through its bootloader, with esptool."""

import re
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from esptgpt.core.errors import EsptgptError
from esptgpt.device import ports
from esptgpt.device.observer import Observer
from esptgpt.device.tools import run_module

BAUDS = (921600, 460800, 115200)
HEAD_BYTES = 0x11000  # The bootloader, the partition table and the first sector of the usual app.

_FATAL = re.compile(r"A (?:fatal|serial exception) error occurred: (.*)|Error: (.*)")
_MISSED_DOWNLOAD_MODE = "Wrong boot mode"
_CHANCES_TO_HOLD_BOOT = 2
# What esptool says; then the cause and the next step. A slower baud rate would help with none of them.
_FAILURES = {
    _MISSED_DOWNLOAD_MODE: (
        "The board on {port} restarted, but not into download mode.",
        "Try again, and hold its BOOT button whenever you are asked to. Disconnect anything from GPIO0 and GPIO2.",
    ),
    "serial TX path": (
        "The board on {port} is in download mode, but does not hear the PC.",
        "Disconnect anything from its RX and TX pins, and try another cable.",
    ),
    "Failed to connect": (
        "No ESP32 answers on {port}.",
        "Check that this is the board's port and that nothing holds EN low. "
        "Hold its BOOT button, tap EN or RST, let go of BOOT, and try again.",
    ),
    "Secure Download Mode|Secure Boot V1|flash encryption": (
        "The board on {port} is locked by secure boot or flash encryption.",
        "Use another board, or sign the library that `esptgpt export` writes into your own firmware.",
    ),
}


@dataclass(frozen=True)
class Image:
    name: str
    offset: int
    data: bytes

    @property
    def end(self) -> int:
        return self.offset + len(self.data)


@dataclass(frozen=True)
class Found:
    """What a chip says about itself, and how its flash begins."""

    chip: str  # As --board spells it.
    mac: str
    features: str
    native_usb: bool
    flash_mb: int | None
    psram_mb: int | None  # PSRAM outside the chip's package, as on a WROVER, does not show.
    head: bytes

    @classmethod
    def parse(cls, output: str, head: bytes) -> Self:
        def find(pattern: str) -> str:
            return found[1].strip() if (found := re.search(pattern, output, re.MULTILINE)) else ""

        flash, psram = find(r"Auto-detected flash size: (\d+)MB"), find(r"Embedded PSRAM (\d+)MB")
        if re.search(r"ESP32-D0WDR2|ESP32-PICO-V3-02", output):
            psram = "2"
        chip = find(r"^Connected to (\S+) on").lower().replace("-", "")
        mac = find(r"^MAC: +([0-9a-f:]+)").replace(":", "")
        features, native_usb = find(r"^Features:(.*)"), bool(find(r"^USB mode:(.*)"))
        return cls(chip, mac, features, native_usb, int(flash) if flash else None, int(psram) if psram else None, head)


class Bootloader:
    """Leaves the board running its firmware, however the block ends."""

    def __init__(self, port: str, observer: Observer, baud: int | None = None) -> None:
        self.port = port
        self._observer = observer
        self._bauds = [baud] if baud else list(BAUDS)
        self._waiting = False
        self._mac: str | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._waiting:
            with suppress(EsptgptError):
                port = ports.open_port(self.port)
                ports.reset_board(port)
                ports.close_port(port)

    def identify(self) -> Found:
        return Found.parse(*self._read(0, HEAD_BYTES, f"Looking at the board on {self.port}"))

    def read(self, offset: int, size: int, task: str) -> bytes:
        return self._read(offset, size, task)[1]

    def write(self, images: Sequence[Image]) -> list[Image]:
        """Write and verify them in this order, then restart the board. Gives those that were not there already."""
        by_offset, task = {f"{image.offset:#010x}": image for image in images}, ""

        def follow(line: str) -> None:
            nonlocal task
            if found := re.match(r"Flash will be erased from (\w+)", line):
                task = f"Writing the {by_offset[found[1]].name}"
            self._show(task, line)

        self._observer.progress("Comparing with what the board holds")
        with tempfile.TemporaryDirectory() as scratch:
            # A header that said qio would not boot: the second-stage bootloader turns QIO on.
            arguments = ["write-flash", "--skip-flashed", "--flash-mode=keep", "--flash-freq=keep", "--flash-size=keep"]
            for offset, image in by_offset.items():
                (path := Path(scratch, f"{offset}.bin")).write_bytes(image.data)
                arguments += [offset, str(path)]
            try:
                output = self._run("hard-reset", arguments, follow)
            except EsptgptError as error:
                if not task:
                    raise
                raise EsptgptError(
                    f"The upload was cut off. {error.cause}", "Check the cable, and run the same command again."
                ) from error
        return [image for offset, image in by_offset.items() if f"at {offset} already in flash" not in output]

    def leave_download_mode(self) -> None:
        """Over native USB, a chip that was put in download mode by its button stays there after a plain reset."""
        self._run("watchdog-reset", ["read-mac"], lambda _: None)

    def _read(self, offset: int, size: int, task: str) -> tuple[str, bytes]:
        self._observer.progress(task)
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "flash.bin")
            arguments = ["read-flash", "--flash-size=detect", str(offset), str(size), str(path)]
            # A board that cannot be reset from the PC then needs its buttons only once.
            output = self._run("no-reset", arguments, lambda line: self._show(task, line))
            self._require_same_board(Found.parse(output, b"").mac)
            return output, path.read_bytes()

    def _require_same_board(self, mac: str) -> None:
        if self._mac not in (None, mac):
            raise EsptgptError(f"Another board is on {self.port} now. Nothing was written to it.", "Run this again.")
        self._mac = mac

    def _show(self, task: str, line: str) -> None:
        if found := re.search(r"([\d.]+)% ", line):
            self._observer.progress(task, float(found[1]) / 100)

    def _run(self, after: str, arguments: Sequence[str], on_line: Callable[[str], None]) -> str:
        chances = _CHANCES_TO_HOLD_BOOT
        while True:
            options = ["--chip=auto", f"--port={self.port}", f"--baud={self._bauds[0]}", f"--after={after}"]
            succeeded, output = run_module("esptool", [*options, *arguments], on_line)
            if "Connected to" in output:
                self._waiting = after == "no-reset" or not succeeded
            if succeeded:
                return output
            if _MISSED_DOWNLOAD_MODE in output and chances:  # Common, and each attempt resets the board anew.
                chances -= 1
                self._observer.note("Hold the board's BOOT button now, and let go once the progress shows.")
                continue
            if known := self._explain(output):
                raise known
            if len(self._bauds) == 1:
                found = _FATAL.search(output)
                raise EsptgptError(
                    f"esptool failed on {self.port}: {(found[1] or found[2]) if found else output[-500:]}",
                    "Try a shorter cable, plugged straight into the PC, with nothing on the board's pins.",
                )
            self._bauds.pop(0)
            self._observer.note(f"The transfer failed. Trying again at {self._bauds[0]} baud.")

    def _explain(self, output: str) -> EsptgptError | None:
        if unopened := re.search(r"Could not open .*\s*\((.*)\)|invalid URL.*", output):
            return ports.explain_unopened(self.port, unopened[1] or unopened[0])
        for pattern, (cause, next_step) in _FAILURES.items():
            if re.search(pattern, output):
                return EsptgptError(cause.format(port=self.port), next_step)
        return None
