"""Question-and-answer pairs as training data. Every pair is trained on, and validation is how well they are learnt."""

import hashlib
import random
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from esptgpt.core.errors import EsptgptError
from esptgpt.core.samples import Sample, Samples
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.core.tokenizer_learning import BOUNDARY, SEPARATOR
from esptgpt.trainer.corpus import QUICK_TOKENS, SCORING_TOKENS, UNSCORED, Batch, Draw
from esptgpt.trainer.hardware import Hardware
from esptgpt.trainer.pairs import Pair
from esptgpt.trainer.rewording import Reworder

MOST_TOKENS = 1024  # In a pair.
_REWORDED = 0.55
_SAMPLED_VARIANTS = 2000


class PairCorpus:
    def __init__(self, pairs: Sequence[Pair], tokenizer: Tokenizer, hardware: Hardware) -> None:
        self.pairs, self.tokenizer, self.hardware = pairs, tokenizer, hardware
        self.reworder = Reworder(pairs)
        self._answer_tokens = cache(lambda answer: [SEPARATOR, *tokenizer.encode(answer).tolist(), BOUNDARY])
        self.rows = [self._encode(pair) for pair in pairs]
        self.tokens = sum(map(len, self.rows))
        self.digest = hashlib.sha256(tokenizer.to_bytes() + repr(pairs).encode()).hexdigest()
        self.summary = f"{len(pairs):,} questions with {len({pair.answer for pair in pairs}):,} different answers"
        self.prompt = self.rows[0][: self.rows[0].index(SEPARATOR) + 1]
        self.longest = max(map(len, self.rows))
        self.require_room(MOST_TOKENS, "Shorten its answer.")
        # Room to ask at greater length, and still be given the longest answer.
        self.contexts = [-(-(self.longest + spare) // 16) * 16 for spare in (24, 0)]
        # The fewer the questions, the more of what people will ask is unrelated to them.
        self.unrelated = 0.3 if len(pairs) < 300 else max(0.05, 0.3 * (300 / len(pairs)) ** 0.5)

    def require_room(self, context: int, remedy: str) -> None:
        if self.longest > context:
            question = self.pairs[list(map(len, self.rows)).index(self.longest)].question.strip()
            raise EsptgptError(f"The pair {question[:60]!r} takes {self.longest} tokens, and {context} fit.", remedy)

    def row_tokens(self, context: int) -> int:
        return self.tokens // len(self.rows)

    def draw(self, draw: Draw) -> list[Batch]:
        dice = random.Random(f"{draw.seed} {draw.number}")
        rows = [self._variant(item, dice, draw.context) for _, item in draw.order(len(self.rows))]
        send = self.hardware.send
        return [Batch(send(batch.inputs), send(batch.targets), batch.scored) for batch in _pad(rows, 768)]

    def validation(self, context: int, quick: bool) -> list[Batch]:
        return _pad(self.rows[:: -(-self.tokens // QUICK_TOKENS)] if quick else self.rows, SCORING_TOKENS)

    def samples(self) -> Samples:
        dice = random.Random(0)
        items = [dice.randrange(len(self.rows)) for _ in range(_SAMPLED_VARIANTS)]
        variants = [self._variant(item, dice, self.longest) for item in items]
        return Samples(_join(self.rows + variants), _join(self.rows))

    def _encode(self, pair: Pair) -> list[int]:
        return [BOUNDARY, *self.tokenizer.encode(pair.question).tolist(), *self._answer_tokens(pair.answer)]

    def _variant(self, item: int, dice: random.Random, context: int) -> list[int]:
        chance = dice.random()
        if chance >= self.unrelated + (1 - self.unrelated) * _REWORDED:
            return self.rows[item]
        vary = self.reworder.unrelated if chance < self.unrelated else self.reworder.reworded
        row = self._encode(vary(self.pairs[item], dice))
        return row if len(row) <= context else self.rows[item]


def _pad(rows: list[list[int]], most_tokens: int) -> list[Batch]:
    """Rows of like length share a batch, so that little of it is padding."""
    groups: list[list[list[int]]] = []
    for row in sorted(rows, key=len, reverse=True):
        if not groups or (len(groups[-1]) + 1) * len(groups[-1][0]) > most_tokens:
            groups.append([])
        groups[-1].append(row)
    batches = []
    for group in groups:
        inputs = np.zeros((len(group), len(group[0]) - 1), np.int64)
        targets = np.full_like(inputs, UNSCORED)
        for index, row in enumerate(group):
            asked = row.index(SEPARATOR)
            inputs[index, : len(row) - 1] = row[:-1]
            targets[index, asked : len(row) - 1] = row[asked + 1 :]
        batches.append(Batch(torch.from_numpy(inputs), torch.from_numpy(targets), int((targets != UNSCORED).sum())))
    return batches


def _join(rows: list[list[int]]) -> Sample:
    answers = [np.arange(len(row)) > row.index(SEPARATOR) for row in rows]
    return Sample(np.concatenate(rows).astype(np.uint16), np.concatenate(answers))
