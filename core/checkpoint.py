"""The float checkpoint. One safetensors file holds weights and tokenizer, so the two can never be mismatched."""

import hashlib
import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from esptgpt.core.boards import Board
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import refuse_placeholder, write_atomically
from esptgpt.core.shape import Shape
from esptgpt.core.tokenizer import Tokenizer

VERSION = 1


@dataclass(frozen=True)
class Dialogue:
    """Marks a question-and-answer model, which reads: start token, folded question, separator, answer, stop token."""

    separator: int
    least_confidence: float  # An empty answer, or one less probable than this as a whole, is declined,
    unknown_answer: str = "I don't know."  # with these words.


@dataclass(frozen=True)
class Description:
    """All of a checkpoint but its tensors; quick to read."""

    shape: Shape
    board: Board
    dialogue: Dialogue | None
    notes: dict[str, Any]
    fingerprint: str


@dataclass
class Checkpoint:
    shape: Shape
    tokenizer: Tokenizer
    weights: dict[str, NDArray[np.float32]]  # Named as in `Shape.tensors`.
    board: Board = field(default_factory=Board)
    dialogue: Dialogue | None = None
    notes: dict[str, Any] = field(default_factory=dict)  # Where it came from and how it did; any JSON.

    def fingerprint(self) -> str:
        """Names these weights and this tokenizer; a quantized file records the one that it was made from."""
        digest = hashlib.sha256(self.tokenizer.to_bytes())
        for name in sorted(self.weights):
            digest.update(np.ascontiguousarray(self.weights[name], np.float32).data)
        return digest.hexdigest()[:32]

    def save(self, path: Path, dtype: type[np.floating[Any]] = np.float32) -> None:
        tensors: dict[str, Any] = {name: np.ascontiguousarray(value, dtype) for name, value in self.weights.items()}
        fingerprint = replace(self, weights=tensors).fingerprint()  # Of the weights as they will be read back.
        description = Description(self.shape, self.board, self.dialogue, self.notes, fingerprint)
        tensors["tokenizer"] = np.frombuffer(self.tokenizer.to_bytes(), np.uint8)
        metadata = {"esptgpt": str(VERSION), "description": json.dumps(asdict(description))}
        write_atomically(path, safetensors.numpy.save(tensors, metadata))

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        about = describe(path)
        tensors = safetensors.numpy.load_file(path)
        tokenizer = tensors.pop("tokenizer", None)
        if tokenizer is None or {name: value.shape for name, value in tensors.items()} != about.shape.tensors():
            raise _damaged(path, "its tensors do not match its shape")
        weights = {name: value.astype(np.float32, copy=False) for name, value in tensors.items()}
        if not all(np.isfinite(value).all() for value in weights.values()):
            raise _damaged(path, "some weights are not numbers")
        checkpoint = cls(
            about.shape, Tokenizer.from_bytes(tokenizer.tobytes()), weights, about.board, about.dialogue, about.notes
        )
        if checkpoint.fingerprint() != about.fingerprint:
            raise _damaged(path, "its checksum is wrong")
        return checkpoint


def describe(path: Path) -> Description:
    with path.open("rb") as file:
        refuse_placeholder(path, file.read(64))
    try:
        with safetensors.safe_open(path, "numpy") as tensors:
            metadata = tensors.metadata() or {}
        if int(metadata["esptgpt"]) > VERSION:
            raise EsptgptError(f"{path} was written by a newer esptgpt.", "Upgrade esptgpt.")
        about = json.loads(metadata["description"])
        dialogue = about["dialogue"] and Dialogue(**about["dialogue"])
        shape, board = Shape(**about["shape"]), Board(**about["board"])
        return Description(shape, board, dialogue, about["notes"], about["fingerprint"])
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise _damaged(path, "it is cut short, or not an esptgpt checkpoint") from error


def _damaged(path: Path, reason: str) -> EsptgptError:
    return EsptgptError(f"{path} is damaged: {reason}.", "Restore a copy, or train or import again with --overwrite.")
