"""From the names that a user gives to files, and from files to text."""

import codecs
import glob
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import package_folder, refuse_placeholder

Kind = Literal["text", "pairs", "shards"]
SUFFIXES: dict[Kind, tuple[str, ...]] = {
    "text": (".txt", ".text", ".md", ".markdown", ".rst", ".adoc", ".org", ".tex"),
    "pairs": (".jsonl", ".ndjson", ".json", ".csv", ".tsv"),
    "shards": (".bin",),
}
BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Sources:
    files: tuple[Path, ...]
    kind: Kind
    encoding: str

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)


def example(name: str = "workshop.txt") -> Path:
    return package_folder("models") / "examples" / name


def find_sources(names: Sequence[str | os.PathLike[str]], model_folder: Path, encoding: str | None) -> Sources:
    """Files as they are named; from folders and patterns only what is visible and outside the model folder."""
    found = [file for name in names for file in _expand(Path(name).expanduser(), model_folder.resolve())]
    files = tuple({file.resolve(): file for file in found}.values())
    kinds = {_kind(file): file for file in files}
    if len(kinds) > 1:
        mixture = " and ".join(f"{kind} ({file})" for kind, file in kinds.items())
        raise EsptgptError(f"One model cannot learn both {mixture}.", "Give files of one kind.")
    try:
        "".encode(encoding or "utf-8")
    except LookupError:
        raise EsptgptError(f"There is no encoding {encoding!r}.", "Try --encoding cp1252, utf-16 or gb18030.") from None
    return Sources(files, next(iter(kinds)), encoding or "utf-8")


def _kind(file: Path) -> Kind:
    return next((kind for kind, suffixes in SUFFIXES.items() if file.suffix.lower() in suffixes), "text")


def _expand(path: Path, model_folder: Path) -> list[Path]:
    if path.is_file():
        return [path]
    if path.is_dir():
        inside = list(_walk(path, model_folder))
        for suffixes in SUFFIXES.values():
            if files := [file for file in inside if file.suffix.lower() in suffixes]:
                return files
        endings = ", ".join(SUFFIXES["text"] + SUFFIXES["pairs"])
        raise EsptgptError(
            f"{path} holds no text files ({endings}).", "Name other files, or a pattern such as '*.log'."
        )
    if path.exists():
        raise EsptgptError(f"{path} is not a regular file, and cannot be read twice.", "Save the text to a file first.")
    matches = sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207 - Path.glob finds hidden files.
    files = [file for file in matches if file.is_file() and not file.resolve().is_relative_to(model_folder)]
    if not files:
        raise EsptgptError(f"There is no file {path}.", "Check the name.")
    return files


def _walk(folder: Path, model_folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink() and entry.resolve() != model_folder:
            yield from _walk(entry, model_folder)


def read_blocks(file: Path, encoding: str, cuts: Iterable[int] = ()) -> Iterator[tuple[int, str]]:
    """The text with Unix line ends, in blocks, each with its first byte's position. A block starts at every cut."""
    size = file.stat().st_size
    starts = sorted({*range(0, size, BLOCK_BYTES), *(cut for cut in cuts if 0 < cut < size)})
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    with file.open("rb") as stream:
        for start, end in zip(starts, [*starts[1:], size], strict=False):
            data = stream.read(end - start)
            if not start:
                refuse_placeholder(file, data)
            try:
                text = decoder.decode(data, final=end == size)
            except UnicodeError as error:
                position = end - len(error.object) + error.start if isinstance(error, UnicodeDecodeError) else start
                raise _undecodable(file, encoding, position) from None
            if "\0" in text:
                raise _undecodable(file, encoding, start + data.find(0))
            yield start, text.replace("\ufeff", "")


def _undecodable(file: Path, encoding: str, position: int) -> EsptgptError:
    return EsptgptError(
        f"{file} is not {encoding} text: see byte {position}.",
        "If it is text, name its encoding, such as --encoding cp1252, latin-1 or utf-16.",
    )
