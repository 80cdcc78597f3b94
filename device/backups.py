"""Keeping other people's firmware safe.

A backup is the start of a board's flash, as far as esptgpt has written. It grows when a larger model goes further.
"""

import struct
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from esptgpt.core.boards import Board
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import state_folder, write_atomically
from esptgpt.core.partitions import partitions
from esptgpt.device.bootloader import HEAD_BYTES, Bootloader, Found, Image
from esptgpt.device.observer import Observer

SECTOR = 0x1000
_ERASE_BLOCK = 0x10000
_TABLE = slice(0x8000, 0x9000)
_TABLE_MAGIC = b"\xaa\x50"
_APP_MAGIC, _APP_NAME = slice(0x10020, 0x10024), slice(0x10050, 0x10070)  # In the app's esp_app_desc_t.


def board_folder(found: Found) -> Path:
    """What is known of this very board. Private, since firmware often holds a Wi-Fi password."""
    folder = state_folder() / "boards" / f"{found.chip}-{found.mac}"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def latest_backup(found: Found) -> Path | None:
    return max(_saved(found, "backup"), default=None)


def holds_other_firmware(found: Found) -> bool:
    """Whether writing would lose something that is neither esptgpt's nor saved already."""
    head = found.head
    if not head.strip(b"\xff"):
        return False
    if _has_our_table(head) and (app_name(head) or "esptgpt") == "esptgpt":
        return False
    # Our table is written first. An upload that was cut off then has left the rest as it was saved.
    if (backup := latest_backup(found)) and (_has_our_table(head) or not head[_TABLE].strip(b"\xff")):
        saved = backup.read_bytes()[:HEAD_BYTES]
        return head == saved or _without_table(head) != _without_table(saved)
    return True


def app_name(head: bytes) -> str | None:
    if head[_APP_MAGIC] != (0xABCD5432).to_bytes(4, "little"):
        return None
    return head[_APP_NAME].split(b"\0")[0].rstrip(b"\xff").decode(errors="replace")


def require_consent(found: Found, port: str, yes: bool, observer: Observer) -> None:
    name = app_name(found.head)
    holds = f"The board on {port} holds other firmware{f' ({name!r})' if name else ''}."
    if not yes and not observer.confirm(f"{holds} Save it and replace it?"):
        raise EsptgptError(f"{holds} It was left as it is.", "Add --yes to save it and replace it.")


def save(bootloader: Bootloader, found: Found, end: int, kind: str = "backup") -> Path:
    """Begin a new backup."""
    # Numbered, since clocks go back.
    number = 1 + max((int(path.name.split("-")[1]) for path in _saved(found, kind)), default=0)
    path = board_folder(found) / f"{kind}-{number:03}-{time.strftime('%Y%m%d')}.bin"
    write_atomically(path, bootloader.read(0, _whole_blocks(end), "Saving the board's firmware"))
    return path


def extend(bootloader: Bootloader, backup: Path, end: int) -> None:
    """Beyond what esptgpt has written so far, the flash still holds the earlier firmware's data."""
    if (missing := _whole_blocks(end) - (size := backup.stat().st_size)) > 0:
        rest = bootloader.read(size, missing, "Saving more of the earlier firmware")
        write_atomically(backup, backup.read_bytes() + rest)


def images_of(backup: Path) -> Sequence[Image]:
    """With the head last, so that a board whose restoring is cut off still counts as ours."""
    data = backup.read_bytes()
    if len(data) <= HEAD_BYTES or len(data) % _ERASE_BLOCK:
        raise EsptgptError(
            f"The backup {backup} is cut short.", "Put a whole copy there, or remove it to use an older one."
        )
    return [Image("saved firmware", HEAD_BYTES, data[HEAD_BYTES:]), Image("saved bootloader", 0, data[:HEAD_BYTES])]


def _saved(found: Found, kind: str) -> Iterator[Path]:
    """Not the copies that a user has made beside them."""
    return board_folder(found).glob(f"{kind}-{'[0-9]' * 3}-{'[0-9]' * 8}.bin")


def _whole_blocks(size: int) -> int:
    return -(-size // _ERASE_BLOCK) * _ERASE_BLOCK


def _has_our_table(head: bytes) -> bool:
    entries = struct.iter_unpack("<2s2xI4x16s4x", head[_TABLE])
    theirs = [(name.rstrip(b"\0"), offset) for magic, offset, name in entries if magic == _TABLE_MAGIC]
    return theirs == [(partition.name.encode(), partition.offset) for partition in partitions(Board())]


def _without_table(head: bytes) -> bytes:
    return head[: _TABLE.start] + head[_TABLE.stop :]
