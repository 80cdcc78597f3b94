"""Cutting a vocabulary down to the tokens that matter. Any text still encodes, in smaller pieces."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.errors import EsptgptError
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.importers.assembly import with_tokens
from esptgpt.trainer.importers.vocabularies import merges_of

ENOUGH_COVERAGE = 0.999  # Rarer tokens would cost every token their share of the head, for nothing.
_AMPLE_TEXT = 100_000  # Tokens. A shorter text lacks too many common words to choose a vocabulary alone.
_SAMPLE_WORK = 2e11  # Multiply-adds: some seconds on a laptop.
_SAMPLE_LENGTH = 192


@dataclass(frozen=True)
class Trimming:
    before: int
    after: int
    coverage: float  # Of the tokens of the text given, or else of the probability in the model's samples.


def trim(
    checkpoint: Checkpoint, most: int, text: str | None = None, coverage: float = ENOUGH_COVERAGE
) -> tuple[Checkpoint, Trimming]:
    """Keeps at most `most` tokens: those of `text`, then the model's likeliest until they reach `coverage`."""
    tokenizer = checkpoint.tokenizer
    kept = _essential(tokenizer)
    if most < len(kept):
        raise EsptgptError(f"This model needs {len(kept)} tokens just to spell any text.", "Give a larger --vocab.")
    counts = np.bincount(tokenizer.encode(text or ""), minlength=tokenizer.vocab).astype(np.float64)
    _keep_commonest(tokenizer, kept, counts, most, 1.0)
    if counts.sum() < _AMPLE_TEXT or coverage >= 1:
        shares = expected_shares(checkpoint)
        _keep_commonest(tokenizer, kept, shares, most, coverage)
        counts = counts if counts.any() else shares
    tokens = sorted(kept)
    trimming = Trimming(tokenizer.vocab, len(tokens), float(counts[tokens].sum() / counts.sum()))
    return with_tokens(checkpoint, _renumbered(tokenizer, tokens), tokens), trimming


def expected_shares(checkpoint: Checkpoint) -> NDArray[np.float64]:
    """Each token's mean probability over the model's own samples, which also ranks tokens that were never drawn."""
    import torch

    from esptgpt.trainer.decoder import Decoder
    from esptgpt.trainer.sampler import sample

    shape, tokenizer = checkpoint.shape, checkpoint.tokenizer
    length = min(shape.context, _SAMPLE_LENGTH)
    texts = int(np.clip(_SAMPLE_WORK / (2 * length * shape.parameters), 8, 64))
    decoder = Decoder.from_checkpoint(checkpoint)
    samples = sample(decoder, torch.full((texts, 1), tokenizer.start), length, stop=tokenizer.stop)
    with torch.no_grad():
        return np.mean([decoder(text[None])[0].softmax(-1).mean(0).double().numpy() for text in samples], axis=0)


def _essential(tokenizer: Tokenizer) -> set[int]:
    bytes_alone = {token for token, piece in enumerate(tokenizer.pieces) if len(piece) == 1}
    return bytes_alone | {tokenizer.start, tokenizer.start if tokenizer.stop is None else tokenizer.stop}


def _keep_commonest(
    tokenizer: Tokenizer, kept: set[int], shares: NDArray[np.float64], most: int, coverage: float
) -> None:
    """A token comes with those that it is merged from, so that text of kept tokens splits just as it did."""
    tokens = {tokenizer.pieces[token]: token for token in tokenizer.ranks}
    ranks = {piece: tokenizer.ranks[token] for piece, token in tokens.items()}
    uncovered, tolerated = shares.sum() - shares[list(kept)].sum(), shares.sum() * (1 - coverage)
    for token in np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)].tolist():
        if len(kept) == most or (tolerated and uncovered <= tolerated):
            return
        merges = merges_of(tokenizer.atoms(tokenizer.pieces[token]), ranks)
        family = {token, *(tokens[left + right] for left, right in merges)} - kept
        if len(kept) + len(family) <= most:
            kept |= family
            uncovered -= shares[list(family)].sum()


def _renumbered(tokenizer: Tokenizer, tokens: list[int]) -> Tokenizer:
    numbers = {token: number for number, token in enumerate(tokens)}
    return replace(
        tokenizer,
        pieces=tuple(tokenizer.pieces[token] for token in tokens),
        ranks={numbers[token]: rank for token, rank in tokenizer.ranks.items() if token in numbers},
        start=numbers[tokenizer.start],
        stop=None if tokenizer.stop is None else numbers[tokenizer.stop],
        first_byte=None if tokenizer.first_byte is None else numbers[tokenizer.first_byte],
    )
