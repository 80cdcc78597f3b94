"""Running a chip's machine code in QEMU: the firmware, or any freestanding program."""

import os
import re
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from esptgpt.codegen import console_sources, include_folders, write_headers
from esptgpt.core.errors import EsptgptError
from esptgpt.core.model_file import ModelFile
from esptgpt.core.native import engine_sources
from esptgpt.core.plan import Plan
from esptgpt.device import toolchain
from esptgpt.device.trace import read_trace, traced_range

FLASH_OFFSET = 0x2000000  # As in machine.ld.
SWITCH_TO_MONITOR = b"\x01c"  # And back: the serial port shares standard input and output with QEMU's monitor.


@dataclass(frozen=True)
class Run:
    output: str
    trace: NDArray[np.uint32]  # The address of each instruction between machine_trace(true) and machine_trace(false).


def emulator_command(file: ModelFile, plan: Plan) -> list[str]:
    """Builds the firmware. The command runs it, with `file.path` in flash and the serial port on standard I/O."""
    program = build_for_board(file, plan, [toolchain.port_folder() / "port.c", *console_sources()])
    return [*_qemu_command(plan.board.name, program, file.path), "-serial", "stdio"]


def build_for_board(file: ModelFile, plan: Plan, sources: Sequence[Path], *, strict: bool = False) -> Path:
    """`sources` with the engine, and the plan's memory behind ports/qemu/board.h."""
    with tempfile.TemporaryDirectory() as headers:
        write_headers(file, plan, Path(headers))
        sources = [*sources, toolchain.port_folder() / "board.c", *engine_sources()]
        include = [*include_folders(), Path(headers)]
        return toolchain.build_program(plan.board.name, sources, include=include, strict=strict)


def run_program(
    chip: str,
    program: Path,
    *,
    flash: Path | None = None,
    typed: bytes = b"",
    on_line: Callable[[str], None] = lambda line: None,
    patience: float = 120,
) -> Run:
    """Runs the result of `build_program` until its main returns 0, or it is silent for `patience` seconds.

    The file `flash` appears at machine_flash, and `typed`, which must not hold byte 1, comes from machine_read.
    """
    command = [*_qemu_command(chip, program, flash), "-serial", "mon:stdio", "-dfilter", traced_range(program)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as qemu, ThreadPoolExecutor(1) as pool:
        assert qemu.stdin and qemu.stdout and qemu.stderr
        log = pool.submit(read_trace, qemu.stderr)
        lines: list[str] = []
        heard = threading.Event()
        threading.Thread(target=_stop_when_silent, args=(qemu, heard, patience), daemon=True).start()
        try:
            _send(qemu.stdin, typed)
            for line in qemu.stdout:
                heard.set()
                if line.startswith(b"[trace] o"):
                    _set_tracing(chip, qemu.stdin, qemu.stdout, on=line.strip().endswith(b"on"))
                else:
                    lines.append(line.decode(errors="replace").rstrip("\r\n"))
                    on_line(lines[-1])
        finally:
            qemu.kill()
            heard.set()
        trace, complaints = log.result()
    if lines[-1:] != ["[exit] status=0"]:
        ending = "\n".join([*lines[-5:], complaints]).strip() or "It printed nothing."
        raise EsptgptError(f"The emulated {chip} did not finish its program:\n{ending}", "Please report this.")
    return Run("\n".join(lines[:-1]), trace)


def _qemu_command(chip: str, program: Path, flash: Path | None) -> list[str]:
    architecture = toolchain.ARCHITECTURES[chip]
    command = [toolchain.qemu(chip), *architecture.qemu_options, "-m", "96M", "-no-reboot", "-kernel", str(program)]
    if chip == "esp32":  # Within a block of instructions, QEMU reads MAC16's registers stale.
        command += ["-accel", "tcg,one-insn-per-tb=on"] if _renamed_singlestep(chip) else ["-singlestep"]
    if flash:
        path = str(flash.absolute()).replace(",", ",,")
        command += ["-device", f"loader,file={path},addr={architecture.ram_start + FLASH_OFFSET},force-raw=on"]
    return [*command, "-nic", "none", "-display", "none", "-monitor", "none"]


def _renamed_singlestep(chip: str) -> bool:
    major, minor = re.findall(r"(\d+)\.(\d+)", toolchain.version(toolchain.qemu(chip)))[0]
    return (int(major), int(minor)) >= (8, 1)


def _set_tracing(chip: str, keyboard: IO[bytes], screen: IO[bytes], *, on: bool) -> None:
    """The program waits in machine_trace for a byte. QEMU logs blocks, so make each one instruction long."""
    singlestep = "one-insn-per-tb" if _renamed_singlestep(chip) else "singlestep"
    commands = f"{singlestep} {'on' if on or chip == 'esp32' else 'off'}\nlog {'exec,nochain' if on else 'none'}\n"
    _send(keyboard, SWITCH_TO_MONITOR + commands.encode() + SWITCH_TO_MONITOR + b"\n")
    for line in screen:
        if line.startswith(b"[trace] ready"):
            return


def _send(keyboard: IO[bytes], data: bytes) -> None:
    with suppress(OSError):  # QEMU has ended, and its output says why.
        os.write(keyboard.fileno(), data)


def _stop_when_silent(qemu: "subprocess.Popen[bytes]", heard: threading.Event, patience: float) -> None:
    while heard.wait(patience) and qemu.poll() is None:
        heard.clear()
    qemu.kill()
