"""Compiling C for the PC. The compiler is the `ziglang` package, so users need none of their own."""

import hashlib
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import cache_folder, package_folder

WARNINGS = ("-Wall", "-Wextra", "-Werror")


def engine_folder() -> Path:
    return package_folder("firmware") / "engine"


def engine_sources() -> list[Path]:
    return sorted(engine_folder().glob("*.c"))


def fingerprint(sources: Sequence[Path], include: Sequence[Path], settings: object) -> str:
    """Changes with the settings, the sources or any header that they could include."""
    folders = sorted({*include, *(source.parent for source in sources)})
    digest = hashlib.sha256(repr(settings).encode())
    for contents in sorted(path.read_bytes() for path in [*sources, *(h for f in folders for h in f.glob("*.h"))]):
        digest.update(contents)
    return digest.hexdigest()[:16]


def build(
    name: str,
    sources: Sequence[Path],
    flags: Sequence[str] = (),
    *,
    shared: bool = False,
    include: Sequence[Path] = (),
    target: str | None = None,
) -> Path:
    """The program or library, compiled on first use: for this very processor, or else for a zig target."""
    include = [engine_folder(), *include]
    options = ["-std=gnu99", "-O3", "-s", *WARNINGS, *(["-target", target] if target else ["-mcpu=native"]), *flags]
    if shared:
        options += ["-shared", "-fPIC"]
    windows = "windows" in target if target else sys.platform == "win32"
    suffix = (".dll" if shared else ".exe") if windows else (".so" if shared else "")
    # A home folder can be shared by machines whose processors differ.
    key = fingerprint(sources, include, (options, platform.node(), platform.machine()))
    product = cache_folder() / "native" / key / f"{name}{suffix}"
    if not product.exists():
        _compile([*options, *(f"-I{folder}" for folder in include), *map(str, sources)], product)
    return product


def _compile(arguments: list[str], product: Path) -> None:
    from filelock import FileLock

    product.parent.mkdir(parents=True, exist_ok=True)
    draft = product.with_name(f"draft-{product.name}")
    with FileLock(product.parent / "lock"):
        if product.exists():
            return
        command = [sys.executable, "-m", "ziglang", "cc", *arguments, "-o", str(draft)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
        if result.returncode:
            raise EsptgptError(
                f"Could not compile {product.name} for this PC:\n{result.stderr[-4000:]}",
                "Reinstall the compiler with `pip install --force-reinstall ziglang`, and report this if it persists.",
            )
        draft.replace(product)
