"""What the training loop needs from its data, and running text as one kind of it."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from esptgpt.core.samples import MOST_TOKENS, Sample, Samples
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.hardware import Hardware
from esptgpt.trainer.shards import Shards

UNSCORED = -100  # The target that cross_entropy ignores.
QUICK_TOKENS = 16_000  # Enough to compare one state of a model with another.
SCORING_TOKENS = 2048  # In one batch.


@dataclass(frozen=True)
class Batch:
    inputs: Tensor  # [rows, time]
    targets: Tensor  # [rows, time]
    scored: int  # How many targets count.


@dataclass(frozen=True)
class Draw:
    """Names one batch of a run. Nothing else decides what is in it, so a resumed run draws what it would have."""

    seed: int
    number: int
    rows: int
    context: int
    noise: float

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
        self.resident = None
        if hardware.holds(4 * self.tokens):
            self.resident = torch.from_numpy(shards.sample(self.tokens).astype(np.int32)).to(hardware.device)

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
        return [Batch(inputs, windows[:, 1:], inputs.numel())]

    def _read(self, start: int, length: int) -> np.ndarray:
        """Carries on into the next shard where this one ends."""
        index = int(self.ends.searchsorted(start, "right"))
        run = self.shards.training[index][start - self.ends[index] :][:length]
        return run if len(run) == length else np.concatenate([run, self._read(start + len(run), length - len(run))])

    def validation(self, context: int, quick: bool) -> list[Batch]:
        """Every token once, in windows that advance by half the context; or, quickly, only some of those windows."""
        tokens = torch.from_numpy(self.shards.validation.astype(np.int64))
        length = min(context, len(tokens) - 1)
        last = len(tokens) - 1 - length
        places = torch.tensor([*range(0, last, max(length // 2, 1)), last])[:, None] + torch.arange(length)
        targets = tokens[places + 1]
        targets[1:][places[1:] <= places[:-1, -1:]] = UNSCORED
        if quick:
            stride = -(-places.numel() // QUICK_TOKENS)
            places, targets = places[::stride], targets[::stride]
        rows = max(1, SCORING_TOKENS // length)
        parts = zip(tokens[places].split(rows), targets.split(rows), strict=True)
        return [Batch(inputs, targets, int((targets != UNSCORED).sum())) for inputs, targets in parts]

    def samples(self) -> Samples:
        return Samples(Sample(self.shards.sample(MOST_TOKENS)), Sample(self.shards.validation))
