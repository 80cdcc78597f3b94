"""Bounded samples of the tokens that a model was trained and validated on, for the quantizer.

They are kept apart from the checkpoint, which people share, because they spell out the user's text.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.files import write_atomically
from esptgpt.core.folder import ModelFolder

FILE = "samples.safetensors"
MOST_TOKENS = 1 << 21


@dataclass(frozen=True)
class Sample:
    """Running text, or whole pairs end to end: start, question, separator, answer, stop."""

    tokens: NDArray[np.uint16]
    answers: NDArray[np.bool_] | None = None  # Which tokens are scored; for pairs, the answers and their stops.

    def pairs(self) -> list["Sample"]:
        assert self.answers is not None
        cuts = np.flatnonzero(self.answers[:-1] & ~self.answers[1:]) + 1
        return list(map(Sample, np.split(self.tokens, cuts), np.split(self.answers, cuts)))


@dataclass(frozen=True)
class Samples:
    """For pairs, `validation` is the user's own, and `training` adds rewordings and questions to be declined."""

    training: Sample
    validation: Sample


def sliding_windows(tokens: NDArray[np.uint16], context: int) -> Iterator[Sample]:
    """Windows that advance by half the context, and between them score every token but the first, once."""
    scored_to = 1
    for begin in range(0, len(tokens), max(context // 2, 1)):
        if scored_to < len(tokens):
            window = tokens[begin : begin + context + 1]  # The last token is only predicted.
            yield Sample(window, np.arange(begin, begin + len(window)) >= scored_to)
            scored_to = begin + len(window)


def save_samples(folder: ModelFolder, checkpoint: Checkpoint, samples: Samples) -> None:
    tensors = {
        f"{part}.{name}": array
        for part, sample in vars(samples).items()
        for name, array in vars(sample).items()
        if array is not None
    }
    write_atomically(folder.path / FILE, safetensors.numpy.save(tensors, {"source": checkpoint.fingerprint()}))


def load_samples(folder: ModelFolder, checkpoint: Checkpoint) -> Samples | None:
    """None if there are none, or they are damaged, or belong to other weights."""
    try:
        with safetensors.safe_open(folder.path / FILE, "numpy") as file:
            if file.metadata() != {"source": checkpoint.fingerprint()}:
                return None
        tensors = safetensors.numpy.load_file(folder.path / FILE)
        parts = [
            Sample(tensors[f"{part}.tokens"], tensors.get(f"{part}.answers")) for part in ("training", "validation")
        ]
    except (FileNotFoundError, KeyError, safetensors.SafetensorError):
        return None
    return Samples(*parts) if all(part.tokens.max(initial=0) < checkpoint.shape.vocab for part in parts) else None
