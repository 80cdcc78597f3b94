"""From the names that a user gives to files, and from files to text."""

import codecs
import glob
import io
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import package_folder, refuse_placeholder, user_path

Kind = Literal["text", "pairs", "shards"]
SUFFIXES: dict[Kind, tuple[str, ...]] = {
    "text": (".txt", ".text", ".md", ".markdown", ".rst", ".adoc", ".org", ".tex"),
    "pairs": (".jsonl", ".ndjson", ".json", ".csv", ".tsv"),
    "shards": (".bin",),
}
BLOCK_BYTES = 1 << 16  # Decoding larger blocks fragments the heap, so that memory grows with the text.


@dataclass(frozen=True)
class Sources:
    files: tuple[Path, ...]
    kind: Kind
    encoding: str

    @property
    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)

    @cached_property
    def text_sizes(self) -> list[int]:
        """Each file's bytes as plain UTF-8, which do not depend on how it was saved. This reads them all."""
        return [sum(map(len, utf8_blocks(file, self.encoding))) for file in self.files]


def example(name: str = "workshop.txt") -> Path:
    return package_folder("models") / "examples" / name


def find_sources(names: Sequence[str | os.PathLike[str]], model_folder: Path, encoding: str | None) -> Sources:
    """Files as they are named; from folders and patterns only what is visible and outside the model folder."""
    paths = [user_path(name) for name in names]
    found = [file for path in paths for file in _expand(path, model_folder.resolve())]
    files = tuple({file.resolve(): file for file in found}.values())
    kinds = {_kind(file): file for file in files}
    if len(kinds) > 1:
        mixture = " and ".join(f"{kind} ({file})" for kind, file in kinds.items())
        raise EsptgptError(f"One model cannot learn both {mixture}.", "Give files of one kind.")
    try:
        "".encode(encoding or "utf-8")
    except (LookupError, UnicodeError):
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
    if not (files := [file for file in matches if file.is_file()]):
        raise EsptgptError(f"There is no file {path}.", "Check the name.")
    if not (outside := [file for file in files if not file.resolve().is_relative_to(model_folder)]):
        raise EsptgptError(f"{path} matches only files inside the model folder.", "Name them, or give another --model.")
    return outside


def _walk(folder: Path, model_folder: Path) -> Iterator[Path]:
    for entry in sorted(folder.iterdir()):
        if entry.name.startswith("."):
            continue
        if entry.is_file():
            yield entry
        elif entry.is_dir() and not entry.is_symlink() and entry.resolve() != model_folder:
            yield from _walk(entry, model_folder)


def read_blocks(file: Path, encoding: str) -> Iterator[str]:
    """The text without byte-order marks, and with a Unix line end after every line, the last one too."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    size, last = file.stat().st_size, "\n"
    with file.open("rb") as stream:
        for start in range(0, size, BLOCK_BYTES):
            data = stream.read(BLOCK_BYTES)
            if not start:
                refuse_placeholder(file, data)
            try:
                text = decoder.decode(data, final=start + BLOCK_BYTES >= size)
            except UnicodeDecodeError as error:
                raise _undecodable(file, encoding, start + len(data) - len(error.object) + error.start) from None
            except UnicodeError:  # UTF-16 without a byte-order mark.
                raise _undecodable(file, encoding, start) from None
            if "\0" in text:
                raise _undecodable(file, encoding, start + data.find(0), "a NUL at")
            text = text.replace("\ufeff", "")
            last = text[-1:] or last
            yield text
    if last != "\n":
        yield "\n"


def utf8_blocks(file: Path, encoding: str) -> Iterator[bytes]:
    return (block.encode(errors="replace") for block in read_blocks(file, encoding))


def _undecodable(file: Path, encoding: str, position: int, finding: str = "see") -> EsptgptError:
    return EsptgptError(
        f"{file} is not {encoding} text: {finding} byte {position}.",
        "If it is text, name its encoding, such as --encoding cp1252, latin-1 or utf-16.",
    )
