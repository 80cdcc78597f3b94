"""The hand-written C that goes with the generated files."""

from pathlib import Path

from esptgpt.core.files import package_folder
from esptgpt.core.native import engine_folder, engine_sources


def include_folders() -> list[Path]:
    """All but the folder of generated headers."""
    return [engine_folder(), package_folder("firmware") / "console", package_folder("firmware") / "ports"]


def console_sources() -> list[Path]:
    return sorted(package_folder("firmware").glob("console/*.c"))


def pc_sources() -> list[Path]:
    """The whole virtual board."""
    ports = package_folder("firmware") / "ports"
    return [*engine_sources(), *console_sources(), ports / "handover.c", *sorted(ports.glob("pc/*.c"))]
