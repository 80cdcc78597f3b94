"""What was last flashed, and where, so that a bare `monitor` finds it."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from esptgpt.core.files import state_folder, write_atomically


@dataclass(frozen=True)
class Flashed:
    port: str  # A serial port, "virtual" or "qemu".
    usb_identity: str | None = None
    command: tuple[str, ...] = ()  # Boots a simulated board.


def remember(flashed: Flashed) -> None:
    records = [*(record for record in _recall_all() if record.port != flashed.port), flashed]
    write_atomically(_path(), json.dumps([asdict(record) for record in records], indent=1).encode())


def recall(port: str | None = None) -> Flashed | None:
    """The latest record, or the latest for that port."""
    return next((record for record in reversed(_recall_all()) if port in (None, record.port)), None)


@contextmanager
def new_image_folder(port: str) -> Iterator[Path]:
    """Where a simulated board keeps its firmware and model. It replaces the earlier one unless the block fails."""
    parent = (state_folder() / port).absolute()
    parent.mkdir(parents=True, exist_ok=True)
    earlier = list(parent.iterdir())
    folder = Path(tempfile.mkdtemp(prefix="image-", dir=parent))
    unwanted = [folder]
    try:
        yield folder
        unwanted = earlier
    finally:
        for path in unwanted:
            shutil.rmtree(path, ignore_errors=True)  # Windows keeps a running program; the next flash removes it.


def _path() -> Path:
    return state_folder() / "flashed.json"


def _recall_all() -> list[Flashed]:
    try:
        return [Flashed(**{**row, "command": tuple(row["command"])}) for row in json.loads(_path().read_bytes())]
    except (FileNotFoundError, ValueError, TypeError, KeyError):  # Flashing again makes a new record.
        return []
