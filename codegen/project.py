"""The PlatformIO project that builds the firmware for a real board."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from esptgpt.codegen.headers import header_files
from esptgpt.codegen.rendering import Files, render, write_changed
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import package_folder
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan
from esptgpt.core.shape import Shape

# Fastest first. Some flash chips, and some boards' wiring, cannot take QIO or 80 MHz.
FLASH_MODES = ("qio80", "dio80", "dio40")

PARTITION_TABLE_OFFSET = 0x8000
SOURCES = (
    "engine/*.[ch]",
    "console/*.[ch]",
    "ports/*.[ch]",
    "ports/idf/*.*",
    "ports/idf/main/*",
    "ports/idf/engine/*",
)


@dataclass(frozen=True)
class Project:
    folder: Path
    environment: str
    fingerprint: str  # Of every file in it, so an equal one needs no new build.
    images: dict[int, Path]  # What `pio run` makes, by offset in the flash. The model is not among them.


def require_flash_mode(flash_mode: str) -> None:
    if flash_mode not in FLASH_MODES:
        raise EsptgptError(f"There is no flash mode {flash_mode!r}.", f"Use one of {', '.join(FLASH_MODES)}.")


def configuration_files(
    plans: Sequence[Plan], shape: Shape | None, config_root: str, flash_mode: str, model: str | None = None
) -> Files:
    """Everything of a project but the C sources, with an environment for each plan's chip.

    `model` is the path of a file for `pio run -t upload` to write as well.
    """
    require_flash_mode(flash_mode)
    values = {"config_root": config_root, "flash_bus": flash_mode[:3], "flash_megahertz": flash_mode[3:]}
    boards = [plan.board for plan in plans]
    files = {
        name: render(f"project/{name}", boards=boards, model=model, **values)
        for name in ("platformio.ini", "CMakeLists.txt")
    }
    for plan in plans:
        settings = {
            name: render(f"project/{name}", board=plan.board, partitions=plan.partitions, **values)
            for name in ("partitions.csv", "sdkconfig.defaults")
        }
        for name, contents in {**settings, **header_files(plan, shape)}.items():
            files[f"{config_root}/{plan.board.name}/{name}"] = contents
    return files


def write_project(file: ModelFile, plan: Plan, folder: Path, *, flash_mode: str = FLASH_MODES[0]) -> Project:
    """A project that stands alone. Files that it already holds are left untouched, so builds are incremental."""
    plan.require_fit()
    firmware = package_folder("firmware")
    files = configuration_files([plan], file.shape, "config", flash_mode)
    for source in (path for pattern in SOURCES for path in firmware.glob(pattern)):
        files[f"firmware/{source.relative_to(firmware).as_posix()}"] = source.read_bytes()
    write_changed(folder, files)
    for path in folder.glob("firmware/**/*.c"):
        if path.relative_to(folder).as_posix() not in files:  # The build compiles whatever it finds.
            path.unlink()

    built = folder / ".pio" / "build" / plan.board.name
    images = {
        plan.board.chip.bootloader_offset: built / "bootloader.bin",
        PARTITION_TABLE_OFFSET: built / "partitions.bin",
        next(partition.offset for partition in plan.partitions if partition.type == "app"): built / "firmware.bin",
    }
    fingerprint = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:16]
    return Project(folder, plan.board.name, fingerprint, images)
