"""Cross-compiling freestanding C for the emulated chips."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from filelock import FileLock

from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import cache_folder, package_folder
from esptgpt.core.native import engine_folder, fingerprint

INSTALL = "On Debian, run scripts/install-emulators in esptgpt's source. Elsewhere, "

# ESP-IDF's settings for speed, so that the counts carry over.
FLAGS = ("-O2", "-fno-jump-tables", "-fno-tree-switch-conversion", "-ffreestanding", "-Wall", "-Wextra", "-Werror")


@dataclass(frozen=True)
class Architecture:
    compilers: tuple[str, ...]  # Espressif's, then Debian's.
    platformio_package: str
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    machine_sources: tuple[str, ...]
    ram_start: int
    qemu: str
    qemu_options: tuple[str, ...]


XTENSA = Architecture(
    compilers=("xtensa-esp32-elf-gcc",),
    platformio_package="toolchain-xtensa-esp-elf",
    # ESP-IDF's windowed ABI has no tail calls either, and here they would crash the assembler.
    flags=("-mabi=call0", "-fno-optimize-sibling-calls"),
    link_flags=("--no-relax",),
    machine_sources=(
        "machine_xtensa.c",
        "machine_xtensa_start.S",
        "machine_multiplies.S",
        "machine_pie.c",
        "machine_strict.c",
    ),
    ram_start=0x100000,
    qemu="qemu-system-xtensa",
    qemu_options=("-M", "lx200", "-cpu", "de233_fpu", "-icount", "shift=6"),
)
RISCV = Architecture(
    compilers=("riscv32-esp-elf-gcc", "riscv64-unknown-elf-gcc"),
    platformio_package="toolchain-riscv32-esp",
    flags=("-march=rv32imc", "-mabi=ilp32"),
    link_flags=("-m", "elf32lriscv"),
    machine_sources=("machine_riscv.c",),
    ram_start=0x80000000,
    qemu="qemu-system-riscv32",
    qemu_options=("-M", "virt", "-bios", "none", "-icount", "shift=0"),
)
ARCHITECTURES = {"esp32": XTENSA, "esp32s3": XTENSA, "esp32c3": RISCV}

# Assembler macros for the instructions that QEMU lacks.
MODELS = {
    "esp32": ("modelled.inc", "multiplies.inc"),
    "esp32s3": ("modelled.inc", "multiplies.inc", "pie.inc"),
    "esp32c3": (),
}


def port_folder() -> Path:
    return package_folder("firmware") / "ports" / "qemu"


def available(chip: str) -> bool:
    """Whether this machine can compile and emulate the chip's code."""
    return bool(_find_compiler(chip) and shutil.which(ARCHITECTURES[chip].qemu))


def compiler(chip: str) -> Path:
    if not (found := _find_compiler(chip)):
        raise EsptgptError(
            f"There is no compiler for the emulated {chip}.",
            f"{INSTALL}run `pio pkg install --global --tool platformio/{ARCHITECTURES[chip].platformio_package}`.",
        )
    return found


def binary_tool(chip: str, name: str) -> Path:
    """The `ld` or `objdump` that goes with the compiler."""
    gcc = compiler(chip)
    return gcc.with_name(gcc.name.replace("-gcc", f"-{name}"))


def qemu(chip: str) -> str:
    name = ARCHITECTURES[chip].qemu
    if not (found := shutil.which(name)):
        raise EsptgptError(f"{name} is not installed.", f"{INSTALL}install QEMU from your package manager.")
    return found


@cache
def version(program: str | Path) -> str:
    """The first line of --version."""
    return run_tool(program, "--version").splitlines()[0]


def build_program(
    chip: str, sources: Sequence[Path], flags: Sequence[str] = (), include: Sequence[Path] = (), *, strict: bool = False
) -> Path:
    """An ELF file of `sources`, one of which has `main`, over ports/qemu/machine.h. Cached by content.

    With `strict`, an ESP32 program crashes on any access but an aligned word's to word-only memory.
    """
    port, engine, architecture = port_folder(), engine_folder(), ARCHITECTURES[chip]
    common = [*FLAGS, *architecture.flags, f"-DCONFIG_IDF_TARGET_{chip.upper()}=1"]
    # The model runs in the middle of the program's hardware loops, so it may have none of its own.
    machine = [*common, "-fno-branch-count-reg"]
    jobs = [(port / name, machine, [port], MODELS[chip]) for name in ("machine.c", *architecture.machine_sources)]
    models = (*MODELS[chip], "strict.inc") if strict else MODELS[chip]
    if strict:  # The assembler crashes on a long hardware loop in a section that also has modelled instructions.
        common.append("-ffunction-sections")
    jobs += [(port / "runtime.c", common, [port], models)]
    for source in sources:  # The engine needs no generated header, so one build of it serves every model.
        jobs += [(source, [*common, *flags], [port, engine, *([] if source.parent == engine else include)], models)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(lambda job: _compile(chip, *job), jobs))

    script = port / "machine.ld"
    libraries = [_libgcc(compiler(chip))] if architecture is RISCV else []
    options = [*architecture.link_flags, f"--defsym=RAM_START={architecture.ram_start}", "-z", "noexecstack"]
    command: list[str | Path] = [binary_tool(chip, "ld"), *options, "-T", script, *objects, *libraries]
    return _made_once(f"{chip}-{fingerprint([script], [], command)}.elf", command)


def run_tool(*command: str | Path) -> str:
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if result.returncode:
        raise EsptgptError(
            f"{Path(command[0]).name} failed:\n{result.stderr.strip()}",
            "If the C is esptgpt's own, please report this.",
        )
    return result.stdout


def _find_compiler(chip: str) -> Path | None:
    architecture = ARCHITECTURES[chip]
    platformio = Path(os.environ.get("PLATFORMIO_CORE_DIR") or Path.home() / ".platformio")
    folders = [platformio / "packages" / architecture.platformio_package / "bin", cache_folder() / "xtensa-gcc" / "bin"]
    path = os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")])
    return next((Path(found) for name in architecture.compilers if (found := shutil.which(name, path=path))), None)


@cache
def _libgcc(gcc: Path) -> str:
    return run_tool(gcc, "-march=rv32imc", "-mabi=ilp32", "-print-libgcc-file-name").strip()


def _compile(chip: str, source: Path, flags: list[str], folders: list[Path], models: tuple[str, ...]) -> Path:
    gcc, macros = compiler(chip), [port_folder() / name for name in models]
    name = f"{source.stem}-{fingerprint([source, *macros], folders, (gcc, version(gcc), flags))}.o"
    options = [
        *(f"-I{folder}" for folder in folders),
        *(word for path in macros for word in ("-Xassembler", str(path))),
    ]
    return _made_once(name, [gcc, *flags, *options, "-c", source])


def _made_once(name: str, command: Sequence[str | Path]) -> Path:
    folder = cache_folder() / "qemu"
    if not (product := folder / name).exists():
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / f"{name}.lock"):
            if not product.exists():
                run_tool(*command, "-o", draft := folder / f"{name}.part")
                draft.replace(product)
    return product
