"""The text that a model is calibrated and distilled on, and the text that judges the result."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from esptgpt.core.errors import EsptgptError
from esptgpt.core.samples import Sample, Samples, sliding_windows
from esptgpt.core.shape import Shape
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.batches import UNSCORED, pad
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.sampler import sample

_SHORT_WINDOW = 128
_LEAST_HELD_OUT = 256
_MOST_PAIRS = 20_000  # Of more, an even sample is checked.


@dataclass(frozen=True)
class Batch:
    tokens: Tensor  # [windows, time]
    answers: Tensor | None = None  # For pairs: the token to predict at each position, or UNSCORED.

    @property
    def scored(self) -> Tensor:
        """The positions whose predictions matter."""
        return torch.ones_like(self.tokens, dtype=torch.bool) if self.answers is None else self.answers != UNSCORED


@dataclass(frozen=True)
class RunningText:
    tokens: NDArray[np.uint16]
    start: int
    window: int

    def batches(self, size: int, full_every: int = 1) -> Iterator[Batch]:
        """Random windows for ever, about `size` tokens at a time. Short ones spare most of attention's cost."""
        random = np.random.default_rng(0)
        openings = np.flatnonzero(self.tokens == self.start)
        for step in count():
            length = self.window if step % full_every == 0 else min(self.window, _SHORT_WINDOW)
            begins = random.integers(len(self.tokens), size=max(1, size // length))
            if len(openings):
                # A prompt opens with the start token, but a window that has slid does not.
                opens = random.random(len(begins)) < min(0.4, len(openings) * self.window / len(self.tokens))
                begins[opens] = random.choice(openings, opens.sum())
            windows = self.tokens.take(begins[:, None] + np.arange(length), mode="wrap")
            yield Batch(torch.tensor(windows, dtype=torch.int64))


@dataclass(frozen=True)
class Pairs:
    pairs: list[Sample]
    context: int

    def batches(self, size: int, full_every: int = 1) -> Iterator[Batch]:
        """Every pair in turn, for ever."""
        random = np.random.default_rng(0)
        while True:
            padded = pad([self.pairs[index] for index in random.permutation(len(self.pairs))], size, self.context)
            for index in random.permutation(len(padded)):
                yield Batch(padded[index].inputs, padded[index].targets)


Text = RunningText | Pairs


def affordable_tokens(shape: Shape) -> int:
    """As many as can be generated and read in a few seconds, but enough for any statistics."""
    return int(np.clip(6e10 / shape.parameters, 2048, 32768))


def calibration_text(decoder: Decoder, tokenizer: Tokenizer, samples: Samples | None) -> Text:
    """The training text, or else some that the model writes."""
    shape = decoder.shape
    if samples and samples.training.answers is not None:
        pairs = [pair for pair in samples.training.pairs() if len(pair.tokens) <= shape.context + 1]
        return Pairs(pairs, shape.context)
    tokens = samples.training.tokens if samples else _write(decoder, tokenizer, affordable_tokens(shape) // 2, seed=1)
    return RunningText(tokens, tokenizer.start, _window(shape))


def extended(text: Text, decoder: Decoder, tokenizer: Tokenizer, seconds: float, wanted: float) -> Text:
    """Topped up towards `wanted` tokens with what the model writes in about `seconds`."""
    if isinstance(text, Pairs):
        return text
    runs, latest = [text.tokens], 0.0
    deadline = time.monotonic() + seconds
    while sum(map(len, runs)) < wanted and (began := time.monotonic()) + latest < deadline:
        runs.append(_write(decoder, tokenizer, affordable_tokens(decoder.shape), seed=len(runs) + 1))
        latest = time.monotonic() - began
    return replace(text, tokens=np.concatenate(runs))


def held_out_text(decoder: Decoder, tokenizer: Tokenizer, samples: Samples | None) -> tuple[list[Sample], str]:
    """Windows to score, the same on every run, and what they are. Only pairs also serve for calibration."""
    shape = decoder.shape
    if samples and samples.validation.answers is not None:
        pairs = samples.validation.pairs()
        if (longest := max(len(pair.tokens) for pair in pairs) - 1) > shape.context:
            raise EsptgptError(
                f"A context of {shape.context} would cut the longest question and answer.",
                f"Use --context {longest} or more.",
            )
        return pairs[:: math.ceil(len(pairs) / _MOST_PAIRS)], "trained answers"
    most = affordable_tokens(shape) // 2
    if samples and len(samples.validation.tokens) >= _LEAST_HELD_OUT:
        return list(sliding_windows(samples.validation.tokens[: 2 * most], shape.context)), "validation text"
    texts = _write(decoder, tokenizer, most, seed=0).reshape(-1, _window(shape))
    return [window for text in texts for window in sliding_windows(text, shape.context)], "generated text"


def _window(shape: Shape) -> int:
    """Every learned position must be seen; rotary ones are all alike, so a large model can do with fewer."""
    return shape.context if shape.positions == "learned" else min(shape.context, affordable_tokens(shape) // 8)


def _write(decoder: Decoder, tokenizer: Tokenizer, tokens: int, seed: int) -> NDArray[np.uint16]:
    length = _window(decoder.shape)
    prompts = torch.full((math.ceil(tokens / length), 1), tokenizer.start)
    return sample(decoder, prompts, length, seed=seed, stop=tokenizer.stop).flatten().numpy().astype(np.uint16)
