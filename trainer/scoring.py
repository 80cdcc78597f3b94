"""How well a model, and the bigram baseline, predict held-out tokens."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from esptgpt.core.samples import Samples
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.batches import UNSCORED, Batch
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.hardware import Hardware

_DISCOUNT = 0.75


@dataclass(frozen=True)
class Score:
    row_nats: NDArray[np.float32]
    tokens: int
    bytes: int

    @property
    def nats_per_token(self) -> float:
        return float(self.row_nats.sum(dtype=np.float64)) / self.tokens

    @property
    def nats_per_byte(self) -> float:
        return self.nats_per_token * self.tokens / max(self.bytes, 1)


@torch.no_grad()
def score(decoder: Decoder, batches: Sequence[Batch], tokenizer: Tokenizer, hardware: Hardware) -> Score:
    decoder.eval()
    # Made beforehand: small results kept between the large logits would fragment the heap by hundreds of megabytes.
    rows = [len(batch.inputs) for batch in batches]
    nats = torch.empty(sum(rows), device=hardware.device)
    for batch, own in zip(batches, nats.split(rows), strict=True):
        with hardware.autocast():
            logits = decoder(hardware.send(batch.inputs)).flatten(0, 1)
        losses = functional.cross_entropy(logits.float(), hardware.send(batch.targets).flatten(), reduction="none")
        own.copy_(losses.view(batch.targets.shape).sum(1))
    targets = np.concatenate([batch.targets[batch.targets != UNSCORED].numpy() for batch in batches])
    filled = torch.cat([(batch.targets != UNSCORED).any(1) for batch in batches])
    return Score(nats.cpu()[filled].numpy(), len(targets), int(tokenizer.byte_lengths()[targets].sum()))


def score_bigram(samples: Samples, tokenizer: Tokenizer) -> Score:
    """Counts of neighbouring tokens, discounted towards how common each token is."""
    vocab, seen, held_out = tokenizer.vocab, samples.training.tokens.astype(np.int64), samples.validation
    pairs, counts = np.unique(seen[:-1] * vocab + seen[1:], return_counts=True)
    common = (np.bincount(seen, minlength=vocab) + 0.5) / (len(seen) + 0.5 * vocab)
    totals, followers = np.bincount(seen[:-1], minlength=vocab), np.bincount(pairs // vocab, minlength=vocab)

    scored = slice(None) if held_out.answers is None else held_out.answers[1:]
    before, after = held_out.tokens[:-1][scored].astype(np.int64), held_out.tokens[1:][scored]
    found = np.searchsorted(pairs, before * vocab + after).clip(max=len(pairs) - 1)
    kept = np.where(pairs[found] == before * vocab + after, counts[found] - _DISCOUNT, 0)
    chances = (kept + _DISCOUNT * followers[before] * common[after]) / totals[before].clip(min=1)
    chances = np.where(totals[before] > 0, chances, common[after])
    return Score(-np.log(chances).astype(np.float32), len(after), int(tokenizer.byte_lengths()[after].sum()))
