"""Making a tokenizer for a user's text."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import rustbpe

from esptgpt.core.errors import EsptgptError
from esptgpt.core.shape import LIMITS
from esptgpt.core.tokenizer import MAX_PIECE, Rule, Tokenizer, recut
from esptgpt.core.tokenizer_tables import ROUGH_KINDS, Kind, nearest_in

BOUNDARY = 0  # With `documents` or `questions`: the start token, and the stop token.
SEPARATOR = 1  # With `questions`: stands between a question and its answer.
SAMPLE_CHARACTERS = 4_000_000  # More text than this hardly changes the merges.
_BYTES = [bytes([byte]) for byte in range(256)]


def learn_bpe(texts: Iterable[str], vocab: int, *, documents: bool = False, questions: bool = False) -> Tokenizer:
    """Byte-level BPE from the first SAMPLE_CHARACTERS, of fewer than `vocab` tokens if they run out of merges.

    With `questions`, give each question through `fold_question`.
    """
    specials = _specials(documents, questions)
    _require_vocab(vocab, len(specials) + len(_BYTES), "Byte-level BPE")
    learner = rustbpe.Tokenizer()
    learner.train_from_iterator(_sample(texts), vocab - len(specials), pattern=_word_pattern())
    learnt = [bytes(piece) for piece, _ in sorted(learner.get_mergeable_ranks(), key=lambda entry: entry[1])]
    pieces = [piece for piece in dict.fromkeys(learnt) if len(piece) <= MAX_PIECE]
    tokenizer = replace(_assemble(specials, pieces, Rule.SPLIT_KINDS), kinds=ROUGH_KINDS)
    return tokenizer.with_folding() if questions else tokenizer


def learn_characters(
    texts: Iterable[str], vocab: int | None = None, *, documents: bool = False, questions: bool = False
) -> Tokenizer:
    """A token for each character. If they are more than `vocab`, the rarest are spelt in bytes."""
    specials = _specials(documents, questions)
    vocab = vocab or LIMITS["vocab"]
    counts = np.zeros(sys.maxunicode + 1, np.int64)
    for text in texts:
        np.add.at(counts, np.frombuffer(text.encode("utf-32-le", "replace"), "<u4"), 1)
    counts[ord("\n")] += 1  # It starts plain text.
    codes = np.flatnonzero(counts)
    if len(specials) + len(codes) <= vocab:
        alphabet = [chr(code) for code in codes]
        tokenizer = _assemble(specials, [character.encode() for character in alphabet], Rule.BY_CHARACTER)
        tokenizer = replace(tokenizer, stand_ins=nearest_in(set(alphabet)))
    else:
        _require_vocab(vocab, min(len(codes), len(_BYTES)) + len(specials), "This text's alphabet")
        codes = codes[codes >= 0x80]
        common = sorted(codes[np.argsort(-counts[codes], kind="stable")][: vocab - len(specials) - len(_BYTES)])
        tokenizer = _assemble(specials, _BYTES + [chr(code).encode() for code in common], Rule.BY_CHARACTER)
        tokenizer = replace(tokenizer, first_byte=len(specials))
    return tokenizer.with_folding() if questions else tokenizer


def fold_question(question: str) -> str:
    """What `Tokenizer.fold` will give, before there is a tokenizer."""
    return _folder().fold(question)


@cache
def _folder() -> Tokenizer:
    return _assemble([], _BYTES, Rule.SPLIT_KINDS).with_folding()


def _specials(documents: bool, questions: bool) -> list[bytes]:
    return [b""] * (2 if questions else 1 if documents else 0)


def _require_vocab(vocab: int, least: int, subject: str) -> None:
    if not least <= vocab <= LIMITS["vocab"]:
        raise EsptgptError(f"{subject} cannot have {vocab} tokens.", f"Give --vocab {least} to {LIMITS['vocab']}.")


def _assemble(specials: Sequence[bytes], pieces: Sequence[bytes], rules: Rule) -> Tokenizer:
    ranks = {token: token for token in range(len(specials), len(specials) + len(pieces))}
    start, stop = (BOUNDARY, BOUNDARY) if specials else (pieces.index(b"\n"), None)
    return Tokenizer((*specials, *pieces), ranks, rules, start, stop)


def _sample(texts: Iterable[str], block: int = 1 << 16) -> Iterator[str]:
    """In chunks, which the learner shares among the cores."""
    room = SAMPLE_CHARACTERS
    for text in texts:
        text = text[:room].encode(errors="replace").decode()
        yield from recut(text[at : at + block] for at in range(0, len(text), block))
        room -= len(text)
        if not room:
            return


def _word_pattern() -> str:
    """The chip's words under ROUGH_KINDS, but of bounded length, since the learner is slow on long ones."""
    sets = {Kind.LETTER: "a-zA-Z", Kind.DIGIT: "0-9", Kind.SPACE: r"\t-\r ", Kind.SYMBOL: "", Kind.PUNCTUATION: ""}
    for (first, kind), (end, _) in pairwise((*ROUGH_KINDS, (sys.maxunicode + 1, 0))):
        sets[Kind(kind)] += f"{chr(first)}-{chr(end - 1)}"
    letters, digits, spaces = sets[Kind.LETTER], sets[Kind.DIGIT], sets[Kind.SPACE]
    runs = "|".join(f" ?[{members}]{{1,32}}" for members in (letters, digits, f"^{letters}{digits}{spaces}"))
    return f"'(?:[stmd]|re|ve|ll)|{runs}|[{spaces}]{{1,32}}(?![^{spaces}])|[{spaces}]"
