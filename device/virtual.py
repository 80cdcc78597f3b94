"""The virtual board: the firmware built for this PC, with the memory of the real board."""

from pathlib import Path

from filelock import FileLock

from esptgpt import codegen
from esptgpt.core import native
from esptgpt.core.files import cache_folder
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan


def build_virtual_board(file: ModelFile, plan: Plan, target: str | None = None) -> Path:
    """A program that takes a model file's path. `target` is a zig target, to build for another system."""
    # With the same folder every time, the compiler's own cache spares it the engine.
    headers = cache_folder() / "virtual" / (target or "native")
    headers.mkdir(parents=True, exist_ok=True)
    with FileLock(headers / "lock"):
        codegen.write_headers(file, plan, headers)
        return native.build("board", codegen.pc_sources(), include=[*codegen.include_folders(), headers], target=target)
