"""What the training loop needs from its data, and running text as one kind of it."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch

from esptgpt.core.samples import MOST_TOKENS, Sample, Samples, sliding_windows
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.batches import SCORING_TOKENS, Batch, pad, thinned
from esptgpt.trainer.hardware import Hardware
from esptgpt.trainer.shards import Shards

_UPLOAD_TOKENS = 1 << 20


@dataclass(frozen=True)
class Draw:
    """Names one batch of a run. Nothing else decides what is in it, so a resumed run draws what it would have."""

    seed: int
    number: int
    rows: int
    context: int
    noise: float
    done: float = 0  # How far the run has got.

    def order(self, size: int) -> list[tuple[int, int]]:
        """The epoch and the item for each row: all of `size` items in every epoch, shuffled without a table."""
        places = [divmod(self.number * self.rows + row, size) for row in range(self.rows)]
        shuffles = {}
        for epoch in {epoch for epoch, _ in places}:
            stride, first = np.random.default_rng([self.seed, 0, epoch]).integers(size // 4, size + 1, 2).tolist()
            while math.gcd(stride, size) != 1:
                stride += 1
            shuffles[epoch] = stride, first
        return [(epoch, (shuffles[epoch][0] * place + shuffles[epoch][1]) % size) for epoch, place in places]


class Corpus(Protocol):
    tokenizer: Tokenizer
    tokens: int  # In an epoch.
    digest: str
    summary: str
    contexts: list[int]  # That suit it, best first.
    prompt: list[int]  # For a sample of the model's work.

    def row_tokens(self, context: int) -> int: ...
    def draw(self, draw: Draw) -> list[Batch]: ...
    def validation(self, context: int, quick: bool) -> list[Batch]: ...
    def samples(self) -> Samples: ...


class TextCorpus:
    def __init__(self, shards: Shards, hardware: Hardware, contexts: list[int], description: str) -> None:
        self.shards, self.hardware = shards, hardware
        self.tokenizer, self.tokens, self.digest = shards.tokenizer, shards.size, shards.digest()
        self.contexts = contexts
        self.prompt = [shards.tokenizer.start]
        self.summary = f"{description}: {self.tokens:,} tokens to train on, {len(shards.validation):,} to validate"
        self.ends = np.cumsum([len(shard) for shard in shards.training])
        # A start token that the text lacks, as when fine-tuning a model of documents, is taught to begin a line.
        lacks_start = np.count_nonzero(shards.sample(1 << 18) == self.tokenizer.start) < 2
        self.line_end = self.tokenizer.encode("\n", starts_text=False).tolist()[-1:] if lacks_start else []
        self.resident = self._upload() if hardware.holds(4 * self.tokens) else None

    def _upload(self) -> torch.Tensor:
        """A little at a time, since a GPU may hold more than the computer's own memory does."""
        resident = torch.empty(self.tokens, dtype=torch.int32, device=self.hardware.device)
        for index, part in enumerate(resident.split(_UPLOAD_TOKENS)):
            tokens = self.shards.check(self._read(index * _UPLOAD_TOKENS, len(part)))
            part.copy_(torch.from_numpy(tokens.astype(np.int32)))
        return resident

    def row_tokens(self, context: int) -> int:
        return min(context, self.tokens // 4)

    def draw(self, draw: Draw) -> list[Batch]:
        length = self.row_tokens(draw.context)
        # Each epoch cuts the text into windows at other places.
        starts = [
            min(max(item * length - epoch * 7919 % length, 0), self.tokens - length - 1)
            for epoch, item in draw.order(self.tokens // length + 1)
        ]
        if self.resident is None:
            rows = self.shards.check(np.stack([self._read(start, length + 1) for start in starts]))
            windows = self.hardware.send(torch.from_numpy(rows.astype(np.int64)))
        else:
            windows = self.resident[self.hardware.send(torch.tensor(starts)[:, None] + torch.arange(length + 1))].long()
        inputs = windows[:, :-1]
        if draw.noise:
            others = inputs.flatten()[torch.randint_like(inputs, inputs.numel())]
            inputs = others.where(torch.rand(inputs.shape, device=inputs.device) < draw.noise, inputs)
        if self.line_end:
            chosen = (inputs == self.line_end[0]) & (torch.rand(inputs.shape, device=inputs.device) < 0.2)
            inputs = inputs.masked_fill(chosen, self.tokenizer.start)
        return [Batch(inputs, windows[:, 1:], inputs.numel())]

    def _read(self, start: int, length: int) -> np.ndarray:
        """Carries on into the next shard where this one ends."""
        index = int(self.ends.searchsorted(start, "right"))
        run = self.shards.training[index][start - self.ends[index] :][:length]
        return run if len(run) == length else np.concatenate([run, self._read(start + len(run), length - len(run))])

    def validation(self, context: int, quick: bool) -> list[Batch]:
        tokens = self.shards.validation
        windows = list(sliding_windows(tokens, min(context, len(tokens) - 1)))
        return pad(thinned(windows) if quick else windows, SCORING_TOKENS, context)

    def samples(self) -> Samples:
        return Samples(Sample(self.shards.sample(MOST_TOKENS)), Sample(self.shards.validation))
