"""Putting firmware and a model on a real board, and taking them off again."""

from collections.abc import Sequence
from pathlib import Path

from esptgpt.codegen import FLASH_MODES
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import write_atomically
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan
from esptgpt.device import backups, build, ports, records
from esptgpt.device.bootloader import Bootloader, Found, Image
from esptgpt.device.client import Client
from esptgpt.device.diagnosis import BoardTrouble
from esptgpt.device.observer import NOBODY, Observer

# With every byte verified, these point to the flash being misread at speed.
_SIGNS_OF_TOO_FAST = ("boot loop", "crash", "fault", "foreign")


def upload(
    bootloader: Bootloader, found: Found, file: ModelFile, plan: Plan, flash_mode: str | None, observer: Observer
) -> dict[str, str]:
    """Build, back up and write, in slower flash modes until the board works. Gives its hello."""
    memory = backups.board_folder(found) / "flash-mode"
    modes = [flash_mode] if flash_mode else _modes_to_try(memory)
    unsaved = backups.holds_other_firmware(found)
    while True:
        mode = modes.pop(0)
        firmware = build.build_firmware(file, plan, mode, observer)
        images = lay_out(firmware.images, file, plan)
        # A build can take long enough for the board to be swapped, or given other firmware.
        if firmware.newly_built and not unsaved and backups.holds_other_firmware(bootloader.identify()):
            raise EsptgptError("The board was given other firmware meanwhile. It was left as it is.", "Run this again.")
        end = max(image.end for image in images)
        if unsaved:
            path, unsaved = backups.save(bootloader, found, end), False
            observer.note(f"Saved the board's firmware as {path}. `esptgpt flash --restore` puts it back.")
        elif backup := backups.latest_backup(found):
            backups.extend(bootloader, backup, end)
        written = ", ".join(image.name for image in bootloader.write(images))
        observer.note(f"Wrote and verified: {written}." if written else "The board held all of this already.")
        records.remember(records.Flashed(bootloader.port, ports.usb_identity(bootloader.port)))
        try:
            identity = _hello(bootloader, found, observer)
        except BoardTrouble as trouble:
            if trouble.symptom not in _SIGNS_OF_TOO_FAST or not modes:
                raise _unconfirmed(trouble, mode) from trouble
            observer.note(f"{_what_happened(trouble)} Its flash may not take {mode}, so trying {modes[0]}.")
        else:
            write_atomically(memory, mode.encode())
            return {**identity, "flash_mode": mode}


def lay_out(firmware: dict[int, bytes], file: ModelFile, plan: Plan) -> list[Image]:
    """Everything to write, in order, once the real sizes are known to fit.

    The table goes first and the app next, so that a board is recognised as ours wherever an upload is cut off.
    """
    names = ("bootloader", "partition table", "firmware")
    loader, table, app = (Image(name, *item) for name, item in zip(names, sorted(firmware.items()), strict=True))
    app_partition, model_partition = plan.partitions
    model = Image("model", model_partition.offset, file.data)
    rooms = {
        loader: table.offset - loader.offset,
        table: backups.SECTOR,
        app: app_partition.size,
        model: model_partition.size,
    }
    for image, room in rooms.items():
        if len(image.data) > room:
            raise EsptgptError(
                f"The {image.name} is {len(image.data):,} bytes, but its place in the flash holds {room:,}.",
                "Nothing was written. Please report this.",
            )
    return [table, app, loader, model]


def restore(
    port: str | None = None, *, yes: bool = False, baud: int | None = None, observer: Observer = NOBODY
) -> Path:
    """Put back the firmware that `flash` last replaced on this very board. Gives the backup's path."""
    with Bootloader(port or ports.find_port(), observer, baud) as bootloader:
        found = bootloader.identify()
        if not (backup := backups.latest_backup(found)):
            raise EsptgptError(
                f"There is no backup of the board on {bootloader.port}.",
                "`flash` makes one when it replaces other firmware. Use the PC and the account that did that.",
            )
        images = backups.images_of(backup)
        if backups.holds_other_firmware(found):
            backups.require_consent(found, bootloader.port, yes, observer)
            path = backups.save(bootloader, found, max(image.end for image in images), "replaced")
            observer.note(f"Saved the board's firmware as {path}.")
        bootloader.write(images)
    return backup


def _modes_to_try(memory: Path) -> list[str]:
    worked = memory.read_text(encoding="utf-8", errors="replace") if memory.exists() else None
    modes: Sequence[str] = FLASH_MODES
    return list(modes[modes.index(worked) if worked in modes else 0 :])


def _hello(bootloader: Bootloader, found: Found, observer: Observer) -> dict[str, str]:
    def ask() -> dict[str, str]:
        observer.progress("Waiting for the board's self-check")
        with Client(bootloader.port, observer=observer, restarting=True) as client:
            return client.identity

    try:
        return ask()
    except BoardTrouble as trouble:
        if trouble.symptom not in ("download mode", "silent") or not found.native_usb:
            raise
    bootloader.leave_download_mode()
    return ask()


def _what_happened(trouble: BoardTrouble) -> str:
    """Firmware that has just been written and verified cannot be someone else's."""
    return "The board starts, but hangs before the firmware answers." if trouble.symptom == "foreign" else trouble.cause


def _unconfirmed(trouble: BoardTrouble, mode: str) -> EsptgptError:
    next_step = trouble.next_step
    if trouble.symptom in ("silent", "baud", "garbled"):
        next_step = "Press the board's EN or RST button, then run `esptgpt monitor`."
    elif trouble.symptom in _SIGNS_OF_TOO_FAST:
        next_step = (
            "Check the power supply, disconnect anything from the board's pins, and report this if it persists."
            if mode == FLASH_MODES[-1]
            else "Leave out --flash-mode, or give a slower one."
        )
    cause = f"Everything was written, but the self-check is not confirmed. {_what_happened(trouble)}"
    return EsptgptError(cause, next_step)
