"""Building the firmware for a real board, with PlatformIO."""

import hashlib
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from esptgpt import codegen
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import cache_folder, user_path, write_atomically
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan
from esptgpt.device.observer import Observer
from esptgpt.device.tools import run_module

# Outside the home folder, and kept across reboots.
COMMON_FOLDER = Path(Path.home().anchor) if sys.platform == "win32" else Path("/var/tmp")

_SETTINGS = {
    "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no",
    "PLATFORMIO_DISABLE_UPGRADE_CHECK": "true",
    "PLATFORMIO_NO_ANSI": "true",
}


@dataclass(frozen=True)
class Firmware:
    images: dict[int, bytes]  # Bootloader, partition table and app, by offset.
    newly_built: bool


def build_firmware(file: ModelFile, plan: Plan, flash_mode: str, observer: Observer) -> Firmware:
    """PlatformIO runs only for a project that it has not built."""
    board = plan.board
    # These settings reach all of ESP-IDF. With a folder for each, another model recompiles only our own files.
    folder = _buildable(cache_folder()) / "projects" / f"{board.name}-{board.flash_mb}-{board.psram_mb}-{flash_mode}"
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        project = codegen.write_project(file, plan, folder, flash_mode=flash_mode)
        kept = {
            offset: cache_folder() / "firmware" / project.fingerprint / path.name
            for offset, path in project.images.items()
        }
        if missing := not all(path.exists() for path in kept.values()):
            _run_platformio(project, observer)
            for offset, path in project.images.items():
                write_atomically(kept[offset], path.read_bytes())
    return Firmware({offset: path.read_bytes() for offset, path in kept.items()}, newly_built=missing)


def _run_platformio(project: codegen.Project, observer: Observer) -> None:
    core, compiled, warned = _core_folder(), 0, False

    def warn_of_download() -> None:
        nonlocal warned
        if not warned:
            observer.note(
                f"The first build downloads ESP-IDF and its compilers into {core}. They are large: allow a few "
                "gigabytes of disk and ten minutes or more. Ctrl-C is safe: nothing has been written to the board."
            )
        warned = True

    def follow(line: str) -> None:
        nonlocal compiled
        if "Manager: Installing" in line:
            warn_of_download()  # The user's own ESP-IDF may be another version.
            observer.progress(f"Downloading {line.partition('Installing')[2].strip()}")
        elif line.startswith("Reading CMake"):
            observer.progress("Configuring ESP-IDF")
        elif line.startswith("Compiling"):
            compiled += 1
            observer.progress(f"Building the firmware: file {compiled}")

    if not any(core.glob("packages/framework-espidf*")):
        warn_of_download()
    observer.progress("Building the firmware")
    settings = {
        **_SETTINGS,
        "PLATFORMIO_CORE_DIR": str(core),
        "PLATFORMIO_BUILD_DIR": str(project.folder / ".pio" / "build"),  # The user's own setting may say otherwise.
    }
    arguments = ["run", "--project-dir", str(project.folder), "--environment", project.environment]
    succeeded, output = run_module("platformio", arguments, follow, settings)
    write_atomically(log := project.folder / "build.log", output.encode())
    if not succeeded:
        raise _failure(output, log)


def _failure(output: str, log: Path) -> EsptgptError:
    if "HTTPClientError" in output or "InternetConnectionError" in output:
        return EsptgptError(
            "PlatformIO could not download ESP-IDF and its compilers.",
            "Connect to the internet (behind a proxy, set HTTPS_PROXY) and try again. `--port virtual` needs neither.",
        )
    lines = [line for line in output.strip().splitlines() if not line.startswith("Compiling")]
    errors = "\n".join([line for line in lines if "error" in line.lower()][:8] or lines[-8:])
    return EsptgptError(f"The firmware did not build:\n{errors}", f"The whole log is {log}; please report it.")


def _core_folder() -> Path:
    """PlatformIO's own, so that a toolchain that the user has already is not downloaded again."""
    from platformio.project.options import get_default_core_dir  # type: ignore[import-untyped]

    return _buildable(user_path(os.environ.get("PLATFORMIO_CORE_DIR") or get_default_core_dir()))


def _buildable(folder: Path) -> Path:
    """The folder, or a stand-in if ESP-IDF cannot build under such a name: its paths reach a shell unquoted."""
    folder = folder.resolve()
    name = str(folder)
    if re.fullmatch(r"[\w./\\:@+~-]+", name) and (name.isascii() or sys.platform != "win32"):
        return folder
    stand_in = COMMON_FOLDER / f".esptgpt-{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}"
    stand_in.mkdir(mode=0o700, exist_ok=True)
    if sys.platform != "win32" and stand_in.lstat().st_uid != os.getuid():
        raise EsptgptError(
            f"ESP-IDF cannot build under {folder}, and {stand_in} belongs to another user.",
            "Set ESPTGPT_CACHE and PLATFORMIO_CORE_DIR to folders with only letters and digits in their names.",
        )
    return stand_in
