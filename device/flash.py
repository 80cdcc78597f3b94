"""`flash`: a quantized model onto a board, real or simulated."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from esptgpt.codegen import require_flash_mode
from esptgpt.core.boards import Board, BoardChoice
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import cache_folder, write_atomically
from esptgpt.core.folder import ModelFolder, ModelName
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan, plan_file
from esptgpt.device import backups, ports, records
from esptgpt.device.bootloader import Bootloader
from esptgpt.device.detection import detected_board
from esptgpt.device.emulator import emulator_command
from esptgpt.device.observer import NOBODY, Observer
from esptgpt.device.simulated import SIMULATED_PORTS, boot
from esptgpt.device.upload import upload
from esptgpt.device.virtual import build_virtual_board


@dataclass(frozen=True)
class FlashResult:
    port: str
    file: ModelFile
    plan: Plan
    identity: dict[str, str]  # What the board said after its self-check.


def flash(
    model: ModelName = None,
    port: str | None = None,
    *,
    bits: int | None = None,
    board: BoardChoice | None = None,
    context: int | None = None,
    flash_mode: str | None = None,
    baud: int | None = None,
    yes: bool = False,
    observer: Observer = NOBODY,
) -> FlashResult:
    """`port` is a serial port, "virtual" or "qemu"; by default, the one board that is plugged in.

    Other firmware on the board is saved and replaced only if `yes`, or if the observer confirms it.
    """
    if flash_mode is not None:
        require_flash_mode(flash_mode)
    folder, choice = ModelFolder.find(model), board or BoardChoice()
    file = folder.quantized(bits)
    intended = folder.board()
    port = port or ports.find_port()

    if port in SIMULATED_PORTS:
        plan = _plan(folder, file, choice.resolve(intended), context, SIMULATED_PORTS[port], observer)
        with records.new_image_folder(port) as image:
            command = simulated_command(port, file, plan, image, observer)
            with boot(command, observer) as client:
                identity = client.identity
            records.remember(records.Flashed(port, command=command))
        return FlashResult(port, file, plan, identity)

    with Bootloader(port, observer, baud) as bootloader:
        found = bootloader.identify()
        plan = _plan(folder, file, detected_board(found, choice, intended), context, port, observer)
        if backups.holds_other_firmware(found):
            backups.require_consent(found, port, yes, observer)
        identity = upload(bootloader, found, file, plan, flash_mode, observer)
    if int(identity["model"], 16) != file.checksum:
        raise EsptgptError("The board runs another model than the one just written.", "Run `esptgpt flash` again.")
    return FlashResult(port, file, plan, identity)


def simulated_command(port: str, file: ModelFile, plan: Plan, image: Path, observer: Observer) -> tuple[str, ...]:
    """Build a simulated board, and keep all that it needs in `image`, safe from retraining and a cleared cache."""
    observer.progress("Building the firmware")
    write_atomically(path := image / "model.esptgpt", file.data)
    file = ModelFile.read(path)
    command = emulator_command(file, plan) if port == "qemu" else [str(build_virtual_board(file, plan)), str(path)]
    observer.progress("Waiting for the board's self-check")
    built = {word for word in command if Path(word).is_relative_to(cache_folder())} - {str(path)}
    return tuple(str(shutil.copy(word, image)) if word in built else word for word in command)


def _plan(
    folder: ModelFolder, file: ModelFile, board: Board, context: int | None, where: str, observer: Observer
) -> Plan:
    plan = plan_file(file, board, context)
    plan.require_fit()
    name = Path(str(folder), folder.quantized_path(file.bits).name)  # A ready-made model's path is long.
    observer.note(f"Sending {name} ({file.bits} bits, {file.size:,} bytes) to {where}, an {board}.")
    return plan
