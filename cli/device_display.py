"""Showing what `flash` and `monitor` are doing."""

import sys
from typing import Self

from esptgpt.core.text import printable
from esptgpt.device.observer import Observer
from esptgpt.output import console, say


class Notes(Observer):
    def note(self, message: str) -> None:
        say(message)


class DeviceDisplay(Notes):
    """A context manager. In a terminal it keeps a live line; in a log it names each task once."""

    def __init__(self) -> None:
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        columns = (BarColumn(16), TextColumn("{task.description}", markup=False), TaskProgressColumn())
        self._bar = Progress(
            *columns, TimeElapsedColumn(), console=console(), transient=True, disable=not console().is_terminal
        )
        self._subject = ""

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.stop()

    def progress(self, task: str, fraction: float | None = None) -> None:
        subject = task.partition(": ")[0]
        if subject != self._subject:
            self._clear()
            self._subject = subject
            self._bar.add_task("", total=None)
            if self._bar.disable:
                say(f"{subject}...")
        total = None if fraction is None else 1
        self._bar.update(self._bar.task_ids[0], description=printable(task), completed=fraction, total=total)

    def confirm(self, question: str) -> bool:
        if not sys.stdin.isatty():
            return False
        self._clear()
        self._bar.stop()
        console().print(printable(f"{question} [y/N] "), style="yellow", end="", soft_wrap=True)
        agreed = sys.stdin.readline().strip().lower() in ("y", "yes")
        self._bar.start()
        return agreed

    def _clear(self) -> None:
        self._subject = ""
        for task in self._bar.task_ids:
            self._bar.remove_task(task)
