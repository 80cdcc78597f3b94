"""Where esptgpt keeps things, and writing them so that a crash leaves the old file whole."""

import os
import secrets
from importlib import resources
from pathlib import Path

import platformdirs

from esptgpt.core.errors import EsptgptError


def cache_folder() -> Path:
    """Builds and downloads, all safe to delete."""
    return Path(os.environ.get("ESPTGPT_CACHE") or platformdirs.user_cache_path("esptgpt", appauthor=False))


def state_folder() -> Path:
    """What was last flashed, and backups of boards."""
    return Path(os.environ.get("ESPTGPT_STATE") or platformdirs.user_state_path("esptgpt", appauthor=False))


def package_folder(name: str) -> Path:
    """The installed `firmware`, `models` or `codegen` folder."""
    return Path(str(resources.files(f"esptgpt.{name}")))


def user_path(name: str | os.PathLike[str]) -> Path:
    """With `~` expanded. Path.expanduser would fail on a name such as `~notes.txt`."""
    return Path(os.path.expanduser(name))  # noqa: PTH111


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` only once all of `data` is on the disk."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise EsptgptError(
            f"Could not write {path}: {error.strerror}. Any earlier version of it is untouched.",
            "Free some disk space, or choose a folder that you can write to.",
        ) from error


def refuse_placeholder(path: Path, start: bytes) -> None:
    """Name a file that stands in for its contents, given its first bytes."""
    if not start:
        raise EsptgptError(f"{path} is empty.", "Make or download it again.")
    if start.startswith(b"version https://git-lfs"):
        raise EsptgptError(f"{path} is a Git LFS pointer, not the file itself.", "Run `git lfs pull` in its clone.")
