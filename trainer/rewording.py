"""Made-up questions, which teach a model what is the same question and what is none of its business."""

import random
from collections import Counter
from collections.abc import Sequence

from esptgpt.core.tokenizer_learning import fold_question
from esptgpt.trainer.pairs import Pair

# What questions on any subject are made of, so that these words alone do not pass for a known question.
_OPENINGS = (
    "what is", "what is the", "whats the", "what are", "what does", "who is", "who was the", "who", "where is the",
    "where do", "when is", "when did the", "why is the", "why do", "how do i", "how do you", "how many", "how much is",
    "how", "which", "can you", "can i", "do you", "does the", "is the", "is it", "are you", "tell me about",
    "tell me a", "i want", "please",
)  # fmt: skip
_LINKS = ("the", "a", "of", "in", "to", "for", "my", "on", "and", "is", "with")
_COURTESIES = (("hey", "ok", "so", "please", "and", "tell me"), ("please", "then", "now", "today", "again", "exactly"))
_COMMON = set(" ".join(_OPENINGS + _LINKS).split())


class Reworder:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.answers = {pair.question: pair.answer for pair in pairs}
        questions = [(pair.question.split(), pair.answer) for pair in pairs]
        # Chinese and Japanese leave no spaces, so there a character stands for a word.
        unspaced = sum(len(word.encode()) >= 3 * len(word) > 9 for words, _ in questions for word in words)
        self.space = "" if unspaced > len(pairs) / 2 else " "
        self.uses = Counter(word for pair in pairs for word in set(self._words(pair.question)))
        self.uses_by_answer = Counter((word, pair.answer) for pair in pairs for word in set(self._words(pair.question)))
        self.known = sorted(self.uses)
        answer_words = {word.strip(".,!?:;\"'()").lower() for pair in pairs for word in self._words(pair.answer)}
        self.strange = sorted(word for word in answer_words - set(self.uses) if word.isalpha())
        self.letters = "".join(self.known + self.strange) or "?"
        self.latin = self.letters.isascii() or self.letters.count("e") > len(self.letters) / 50

    def reworded(self, pair: Pair, dice: random.Random) -> Pair:
        """Words lost, added, swapped and misspelt, around one that points to the answer."""
        words, keys = self._words(pair.question), self._keys(pair)
        kept = dice.choice(keys) if keys else None
        words = [word for word in words if word == kept or dice.random() > 0.15]
        words = [self._misspelt(word, dice) if dice.random() < 0.08 else word for word in words]
        while dice.random() < 0.3:
            extra = dice.choice(self.strange or self.known or ["?"]) if dice.random() < 0.4 else self._common(dice)
            words.insert(dice.randint(0, len(words)), extra)
        if len(words) > 2 and dice.random() < 0.15:
            at = dice.randrange(len(words) - 1)
            words[at : at + 2] = words[at + 1], words[at]
        return self._pair(words, pair.answer, dice)

    def unrelated(self, pair: Pair, dice: random.Random) -> Pair:
        """With an empty answer: this question about something else, or another altogether."""
        keys = self._keys(pair)
        if dice.random() < 0.4:
            words = [self._unknown(dice) if word in keys else word for word in self._words(pair.question)]
        else:
            words = dice.choice(_OPENINGS).split() if self.latin and dice.random() < 0.7 else []
            for _ in range(dice.randint(1, 4)):
                if words and dice.random() < 0.4:
                    words.append(self._common(dice))
                words.append(self._unknown(dice))
            if self.known and dice.random() < 0.2:  # One familiar word does not make a familiar question.
                words[dice.randrange(len(words)) : 0] = [dice.choice(self.known)]
                words += [self._unknown(dice) for _ in range(2)]
        return self._pair(words, "", dice)

    def _words(self, text: str) -> list[str]:
        return text.split() if self.space else list(text.replace(" ", ""))

    def _keys(self, pair: Pair) -> list[str]:
        """The words that point to this answer more than the question's others do."""
        shares = {word: self.uses_by_answer[word, pair.answer] / self.uses[word] for word in self._words(pair.question)}
        shares = {word: share for word, share in shares.items() if word not in _COMMON} or shares
        return [word for word, share in shares.items() if share > max(shares.values()) / 2]

    def _pair(self, words: list[str], answer: str, dice: random.Random) -> Pair:
        if self.latin and dice.random() < 0.25:
            before, after = ([dice.choice(choices)] * dice.randint(0, 1) for choices in _COURTESIES)
            words = before + words + after
        question = fold_question(self.space.join(words))
        return Pair(question, self.answers.get(question, answer))

    def _common(self, dice: random.Random) -> str:
        return dice.choice(_LINKS + _OPENINGS if self.latin else self.strange or self.letters)

    def _unknown(self, dice: random.Random) -> str:
        if self.strange and dice.random() < 0.5:
            return dice.choice(self.strange)
        starts = [dice.randrange(len(self.letters)) for _ in range(dice.randint(1, 3) if self.space else 1)]
        return "".join(self.letters[at : at + dice.randint(2, 3)] for at in starts)

    def _misspelt(self, word: str, dice: random.Random) -> str:
        if len(word) < 4 or not word.isalpha():
            return word
        at = dice.randrange(1, len(word))
        return word[:at] + dice.choice(["", word[at] * 2, dice.choice(self.letters)]) + word[at + 1 :]
