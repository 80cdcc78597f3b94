"""Question-and-answer pairs as training data. Every pair is trained on, and validation is how well they are learnt."""

import hashlib
import random
from collections.abc import Sequence
from functools import cache

import numpy as np

from esptgpt.core.errors import EsptgptError
from esptgpt.core.samples import Sample, Samples
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.core.tokenizer_learning import BOUNDARY, SEPARATOR
from esptgpt.trainer.batches import SCORING_TOKENS, Batch, pad, thinned
from esptgpt.trainer.corpus import Draw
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
        self._answer_tokens = cache(lambda answer: [*tokenizer.encode(answer).tolist(), BOUNDARY])
        self.rows = [self._encode(pair) for pair in pairs]
        self.lengths = [len(row.tokens) for row in self.rows]
        self.tokens, self.longest = sum(self.lengths), max(self.lengths)
        self.digest = hashlib.sha256(tokenizer.to_bytes() + repr(pairs).encode()).hexdigest()
        self.summary = f"{len(pairs):,} questions with {len({pair.answer for pair in pairs}):,} different answers"
        self.prompt = self._asked(pairs[0])
        self.require_room(MOST_TOKENS, "Shorten its answer.")
        # Room to ask at greater length, and still be given the longest answer.
        self.contexts = [-(-(self.longest + spare) // 16) * 16 for spare in (24, 0)]
        # The fewer the questions, the more of what people will ask is unrelated to them.
        self.unrelated = 0.3 if len(pairs) < 300 else max(0.05, 0.3 * (300 / len(pairs)) ** 0.5)

    def require_room(self, context: int, remedy: str) -> None:
        if self.longest > context:
            question = self.pairs[self.lengths.index(self.longest)].question.strip()
            raise EsptgptError(f"The pair {question[:60]!r} takes {self.longest} tokens, and {context} fit.", remedy)

    def row_tokens(self, context: int) -> int:
        return self.tokens // len(self.rows)

    def draw(self, draw: Draw) -> list[Batch]:
        dice = random.Random(f"{draw.seed} {draw.number}")
        reworded = _REWORDED * min(1, 0.3 + 2 * (1 - draw.done))  # The end of a run is mostly for the pairs as given.
        rows = [self._variant(item, dice, draw.context, reworded) for _, item in draw.order(len(self.rows))]
        send = self.hardware.send
        return [Batch(send(batch.inputs), send(batch.targets), batch.scored) for batch in pad(rows, 768, draw.context)]

    def validation(self, context: int, quick: bool) -> list[Batch]:
        return pad(thinned(self.rows) if quick else self.rows, SCORING_TOKENS, context)

    def samples(self) -> Samples:
        dice = random.Random(0)
        items = [dice.randrange(len(self.rows)) for _ in range(_SAMPLED_VARIANTS)]
        variants = [self._variant(item, dice, self.longest, _REWORDED) for item in items]
        return Samples(_join(self.rows + variants), _join(self.rows))

    def _asked(self, pair: Pair) -> list[int]:
        return [BOUNDARY, *self.tokenizer.encode(pair.question).tolist(), SEPARATOR]

    def _encode(self, pair: Pair) -> Sample:
        asked = self._asked(pair)
        tokens = np.array(asked + self._answer_tokens(pair.answer), np.uint16)
        return Sample(tokens, np.arange(len(tokens)) >= len(asked))

    def _variant(self, item: int, dice: random.Random, context: int, reworded: float) -> Sample:
        chance = dice.random()
        if chance >= self.unrelated + (1 - self.unrelated) * reworded:
            return self.rows[item]
        vary = self.reworder.unrelated if chance < self.unrelated else self.reworder.reworded
        row = self._encode(vary(self.pairs[item], dice))
        return row if len(row.tokens) <= context else self.rows[item]


def _join(rows: list[Sample]) -> Sample:
    answers = [row.answers for row in rows if row.answers is not None]
    return Sample(np.concatenate([row.tokens for row in rows]), np.concatenate(answers))
