"""Rows of tokens, of any lengths, as tensors for the decoder."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from esptgpt.core.samples import Sample

UNSCORED = -100  # The target that cross_entropy ignores.
SCORING_TOKENS = 2048  # In one batch.
_QUICK_TOKENS = 16_000
_ROUNDING = 8


@dataclass(frozen=True)
class Batch:
    inputs: Tensor  # [rows, time]
    targets: Tensor  # [rows, time]
    scored: int  # How many targets count.


def pad(rows: Sequence[Sample], most_tokens: int, context: int) -> list[Batch]:
    """Rows of like length share a batch. Batches come in few sizes, since a CPU compiles kernels for each."""
    ordered, batches, taken = sorted(rows, key=lambda row: -len(row.tokens)), [], 0
    while taken < len(ordered):
        time = min(_round_up(len(ordered[taken].tokens) - 1), context)
        count = max(1, most_tokens // time)
        group = ordered[taken : taken + count]
        taken += count
        inputs = np.zeros((min(count, _round_up(len(group))), time), np.int64)
        targets = np.full_like(inputs, UNSCORED)
        for index, row in enumerate(group):
            assert row.answers is not None
            inputs[index, : len(row.tokens) - 1] = row.tokens[:-1]
            np.copyto(targets[index, : len(row.tokens) - 1], row.tokens[1:], where=row.answers[1:])
        batches.append(Batch(torch.from_numpy(inputs), torch.from_numpy(targets), int((targets != UNSCORED).sum())))
    return batches


def thinned(rows: Sequence[Sample]) -> Sequence[Sample]:
    """Just enough of them to compare one state of a model with another."""
    return rows[:: -(-sum(len(row.tokens) for row in rows) // _QUICK_TOKENS)]


def _round_up(number: int) -> int:
    return -(-number // _ROUNDING) * _ROUNDING
