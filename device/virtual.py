"""The virtual board: the firmware built for this PC, with the memory of the real board."""

import tempfile
from pathlib import Path

from esptgpt import codegen
from esptgpt.core import native
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan


def build_virtual_board(file: ModelFile, plan: Plan, target: str | None = None) -> Path:
    """A program that takes a model file's path. `target` is a zig target, to build for another system."""
    with tempfile.TemporaryDirectory() as scratch:
        headers = Path(scratch)
        codegen.write_headers(file, plan, headers)
        return native.build("board", codegen.pc_sources(), include=[*codegen.include_folders(), headers], target=target)
