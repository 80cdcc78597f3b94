"""Run by PlatformIO before each build, in its own Python, where esptgpt may not be installed."""

import csv
from pathlib import Path
from typing import NoReturn

from SCons.Script import COMMAND_LINE_TARGETS, DefaultEnvironment

env = DefaultEnvironment()
project = Path(env.subst("$PROJECT_DIR"))
partitions = project / env.GetProjectOption("board_build.partitions")


def stop(message: str) -> NoReturn:
    print(f"Error: {message}")
    raise SystemExit(1)


def refresh_configuration() -> None:
    sdkconfig = project / env.subst("sdkconfig.$PIOENV")
    if not sdkconfig.exists():
        return
    configured = sdkconfig.stat().st_mtime
    if configured < partitions.with_name("sdkconfig.defaults").stat().st_mtime:
        sdkconfig.unlink()  # ESP-IDF would let it override the newer defaults.
    elif any(configured < source.stat().st_mtime for source in project.glob("firmware/**/*.c")):
        sdkconfig.touch()  # PlatformIO looks for new source files only when this changes.


def upload_model_too(model: Path) -> None:
    """PlatformIO writes no data partition by itself."""
    if not model.is_file():
        stop(f"There is no model at {model}. Set custom_model in platformio.ini to an .esptgpt file.")
    rows = csv.reader(partitions.read_text(encoding="utf-8").splitlines(), skipinitialspace=True)
    offset, size = next(row[3:5] for row in rows if row[:1] == ["model"])
    if model.stat().st_size > int(size, 0):
        stop(f"{model} is larger than its partition of {int(size, 0):,} bytes. Use `esptgpt flash --flash-mb`.")
    env.Append(FLASH_EXTRA_IMAGES=[(offset, str(model))])


refresh_configuration()
if (name := env.GetProjectOption("custom_model", "")) and "upload" in COMMAND_LINE_TARGETS:
    upload_model_too(project / name)
