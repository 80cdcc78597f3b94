"""Running a little C on an emulated chip."""

import sys
from pathlib import Path

from esptgpt.device import toolchain
from esptgpt.device.emulator import run_program
from support import ROOT, require

sys.path.append(str(ROOT / "benchmarks"))


def require_chip(chip):
    require(toolchain.available(chip), f"QEMU and a compiler for the {chip}; see scripts/install-emulators")


def build_c(chip, body, *, before="", strict=False):
    """A program whose main does `body`."""
    require_chip(chip)
    source = Path("program.c").absolute()
    source.write_text(f'#include "machine.h"\n{before}\nint main(void) {{ {body}; return 0; }}\n')
    return toolchain.build_program(chip, [source], strict=strict)


def reported(run):
    """The values given to machine_report, in order."""
    return [int(word.partition("=")[2]) for word in run.output.split() if "=" in word]


def run_c(chip, body, **options):
    return reported(run_program(chip, build_c(chip, body, **options)))
