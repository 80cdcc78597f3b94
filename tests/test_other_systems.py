"""What is compiled on a user's PC builds for Windows, macOS and Linux alike."""

import pytest
from random_models import random_file

from esptgpt.core import native
from esptgpt.core.boards import Board
from esptgpt.core.files import package_folder
from esptgpt.core.plan import plan_file
from esptgpt.device.virtual import build_virtual_board


@pytest.mark.parametrize(
    ("target", "magic"),
    [("x86_64-windows-gnu", b"MZ"), ("aarch64-macos", b"\xcf\xfa\xed\xfe"), ("aarch64-linux-gnu", b"\x7fELF")],
)
def test_the_virtual_board_and_the_libraries_compile(target, magic):
    file = random_file(4)
    assert build_virtual_board(file, plan_file(file, Board()), target).read_bytes().startswith(magic)
    engine = [*native.engine_sources(), package_folder("firmware") / "binding" / "binding.c"]
    tokenizer = [native.engine_folder() / name for name in ("esptgpt_tokenizer.c", "esptgpt_words.c")]
    # They are stripped, so a name that is left is one that they export.
    for sources, flags, export in [(engine, ["-fvisibility=hidden"], b"binding_"), (tokenizer, [], b"esptgpt_")]:
        library = native.build("library", sources, flags, shared=True, target=target).read_bytes()
        assert library.startswith(magic) and export in library
