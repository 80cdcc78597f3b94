"""The model file: everything that a board needs, in the form in which it reads it. See docs/format.md."""

import ctypes
import json
import zlib
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

from esptgpt.core import packing
from esptgpt.core.binding import Instance, ample_memory, library
from esptgpt.core.checkpoint import Dialogue
from esptgpt.core.errors import EsptgptError
from esptgpt.core.file_layout import CHECKED_FROM, MAGIC, VERSION, Header, Image, aligned_bytes
from esptgpt.core.files import refuse_placeholder, write_atomically
from esptgpt.core.quantized import QuantizedModel
from esptgpt.core.shape import LIMITS, Shape
from esptgpt.core.tokenizer import Tokenizer

AGAIN = "Run `esptgpt quantize` to make it again."


class ModelFile:
    def __init__(self, image: Image, path: Path | None = None) -> None:
        self.image = image
        self.path = path  # None until it is saved.
        try:
            about = json.loads(image.span("notes").tobytes())
            self.shape = Shape(**about["shape"])
            self.dialogue: Dialogue | None = about["dialogue"] and Dialogue(**about["dialogue"])
            self.source: str = about["source"]
            self.imported: bool = about["imported"]
            self.notes: dict[str, Any] = about["notes"]
        except (KeyError, TypeError, ValueError) as error:
            raise EsptgptError(f"{path} is damaged: its description cannot be read.", AGAIN) from error
        if any(getattr(self.shape, name) != getattr(image.header, name) for name in LIMITS):
            raise EsptgptError(f"{path} is damaged: its parts do not agree.", AGAIN)

    @classmethod
    def pack(cls, model: QuantizedModel) -> "ModelFile":
        about = {
            "shape": asdict(model.shape),
            "dialogue": model.dialogue and asdict(model.dialogue),
            **{name: getattr(model, name) for name in ("source", "imported", "notes")},
        }
        spans = {
            "unknown_answer": model.dialogue.unknown_answer.encode() if model.dialogue else b"",
            "tokenizer": model.tokenizer.to_bytes(),
            "notes": json.dumps(about, separators=(",", ":")).encode(),
        }
        image = packing.pack(model, spans)
        header = image.header
        engine = Instance(image.data, ample_memory(image)).require_open()
        header.short_digest, header.long_digest = (library().binding_digest(engine.gpt, long) for long in (False, True))
        return cls(image).seal()

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        """Says what is wrong with a file before any memory is sized by it."""
        size = path.stat().st_size
        with path.open("rb") as file:
            start = file.read(ctypes.sizeof(Header))
            refuse_placeholder(path, start)
            if not MAGIC.startswith(start[: len(MAGIC)]):
                raise EsptgptError(f"{path} is not an esptgpt model file.", AGAIN)
            header = Header.from_buffer_copy(start.ljust(ctypes.sizeof(Header), b"\0"))
            if header.version > VERSION:
                raise EsptgptError(
                    f"{path} is in format {header.version}, newer than the {VERSION} that this esptgpt reads.",
                    "Upgrade esptgpt.",
                )
            if size < max(header.file_bytes, ctypes.sizeof(Header)):
                raise EsptgptError(f"{path} is damaged: it is cut short at {size:,} bytes.", AGAIN)
            data = aligned_bytes(size)
            file.seek(0)
            file.readinto(data.data)
        if size != header.file_bytes or zlib.crc32(data[CHECKED_FROM:].data) != header.checksum:
            raise EsptgptError(f"{path} is damaged: its checksum is wrong.", AGAIN)
        return cls(Image(data), path)

    def seal(self) -> "ModelFile":
        """Makes the checksum match the contents."""
        self.image.header.checksum = zlib.crc32(self.image.data[CHECKED_FROM:].data)
        return self

    def save(self, path: Path) -> None:
        write_atomically(path, self.data)
        self.path = path

    def unpack(self) -> QuantizedModel:
        about = {name: getattr(self, name) for name in ("bits", "source", "imported", "dialogue", "notes")}
        return QuantizedModel(self.shape, self.tokenizer, **about, **packing.unpack(self.image, self.shape))

    @property
    def data(self) -> bytes:
        return self.image.data.tobytes()

    @property
    def size(self) -> int:
        return self.image.data.size

    @property
    def bits(self) -> int:
        return self.image.header.bits

    @property
    def checksum(self) -> int:
        return self.image.header.checksum

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_bytes(self.image.span("tokenizer").tobytes())
