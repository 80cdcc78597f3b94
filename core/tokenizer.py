"""Text to tokens and back. docs/tokenizer.md gives the rules and the section's format."""

import re
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntFlag
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike, NDArray

from esptgpt.core.tokenizer_native import Encoder, damaged
from esptgpt.core.tokenizer_tables import ROUGH_KINDS, Table, lower_cases

MAX_PIECE = 128
_NO_TOKEN = 0xFFFF
_RANKED = 128
_HEADER = struct.Struct("<4H4I")


class Rule(IntFlag):
    """firmware/engine/esptgpt_tokenizer.h holds the same numbers, and explains them."""

    BY_CHARACTER = 1
    SPLIT_SPACES = 2
    SPLIT_KINDS = 4
    SPLIT_DIGITS = 8
    LEADING_SPACE = 16
    UNLESS_SPACED = 32
    FOLDS = 64


@dataclass(frozen=True)
class Tokenizer:
    pieces: tuple[bytes, ...] = field(repr=False)  # Empty for a special token.
    # The tokens that text can become, each with its rank: the lowest merges first.
    ranks: dict[int, int] = field(repr=False, compare=False)
    rules: Rule
    start: int  # Begins every prompt and document.
    stop: int | None = None  # Ends generation.
    first_byte: int | None = None  # The first of 256 tokens that spell unknown characters.
    kinds: Table = field(default=(), repr=False)
    stand_ins: Table = field(default=(), repr=False)  # Lower cases for folding, else likenesses of unknown characters.

    @property
    def vocab(self) -> int:
        return len(self.pieces)

    def encode(self, text: str, starts_text: bool = True) -> NDArray[np.uint16]:
        """Never adds a special token, and never folds. A chunk that continues a text does not start one."""
        return self._encoder.encode(text.encode(errors="replace"), starts_text)

    def decode(self, tokens: ArrayLike, starts_text: bool = True) -> str:
        text = b"".join(self.pieces[token] for token in np.asarray(tokens).tolist()).decode(errors="replace")
        return text.removeprefix(" ") if starts_text and Rule.LEADING_SPACE in self.rules else text

    def piece(self, token: int) -> bytes:
        return self.pieces[token]

    def byte_lengths(self) -> NDArray[np.int64]:
        return np.array([len(piece) for piece in self.pieces], np.int64)

    def fold(self, question: str) -> str:
        """A question as the chip reads it: "What's  THAT?" becomes " whats that", if this tokenizer folds."""
        if Rule.FOLDS not in self.rules:
            return question
        return self._encoder.fold(question.encode(errors="replace")).decode()

    def with_folding(self) -> "Tokenizer":
        return replace(self, rules=self.rules | Rule.FOLDS, kinds=self.kinds or ROUGH_KINDS, stand_ins=lower_cases())

    def to_bytes(self) -> bytes:
        return self._section

    @classmethod
    def from_bytes(cls, section: bytes) -> "Tokenizer":
        section = bytes(section)
        try:
            vocab, start, stop, first_byte, rules, slot_count, kind_count, stand_in_count = _HEADER.unpack_from(section)
            counts = (vocab + 1, kind_count, stand_in_count, slot_count, vocab if rules & _RANKED else 0)
            layout = struct.Struct("<{}I{}I{}I{}H{}H".format(*counts))
            numbers = layout.unpack_from(section, _HEADER.size)
            offsets, kinds, stand_ins, slots, ranks = (numbers[a:b] for a, b in pairwise(accumulate(counts, initial=0)))
            text = section[_HEADER.size + layout.size :]
            tokenizer = cls(
                tuple(text[begin:end] for begin, end in pairwise(offsets)),
                {token: (ranks or range(vocab))[token] for token in sorted(slots) if token != _NO_TOKEN},
                Rule(rules & ~_RANKED),
                start,
                None if stop == _NO_TOKEN else stop,
                None if first_byte == _NO_TOKEN else first_byte,
                tuple(divmod(entry, 1 << 8) for entry in kinds),
                tuple(divmod(entry, 1 << 16) for entry in stand_ins),
            )
        except (struct.error, IndexError) as error:
            raise damaged() from error
        if offsets[-1] > len(text) or start >= vocab:
            raise damaged()
        vars(tokenizer)["_section"] = section[: _HEADER.size + layout.size + offsets[-1]]  # Spares hashing it again.
        return tokenizer

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._section, self.vocab)

    @cached_property
    def _section(self) -> bytes:
        slots = self._hash_table()
        ranks = self._rank_table()
        specials = (_NO_TOKEN if token is None else token for token in (self.start, self.stop, self.first_byte))
        rules = self.rules | (_RANKED if ranks else 0)
        header = _HEADER.pack(self.vocab, *specials, rules, len(slots), len(self.kinds), len(self.stand_ins))
        words = [
            *accumulate(map(len, self.pieces), initial=0),
            *(code << 8 | kind for code, kind in self.kinds),
            *(code << 16 | other for code, other in self.stand_ins),
        ]
        return (
            header + struct.pack(f"<{len(words)}I{len(slots + ranks)}H", *words, *slots, *ranks) + b"".join(self.pieces)
        )

    def _hash_table(self) -> list[int]:
        """Half empty, since most searches are for pairs that make no token. `find` in the C code reads it."""
        slots = [_NO_TOKEN] * (2 * len(self.ranks) + 1)
        for token in sorted(self.ranks):
            digest = 0
            for byte in self.pieces[token]:
                digest = (digest + byte + 1) * 0x9E3779B1 & 0xFFFFFFFF
            slot = digest * len(slots) >> 32
            while slots[slot] != _NO_TOKEN:
                slot = (slot + 1) % len(slots)
            slots[slot] = token
        return slots

    def _rank_table(self) -> list[int]:
        """Empty where the tokens' own numbers give the same order."""
        merged = [self.ranks[token] for token in sorted(self.ranks) if len(self.atoms(self.pieces[token])) > 1]
        if all(earlier < later for earlier, later in pairwise(merged)):
            return []
        places = {rank: place for place, rank in enumerate(sorted(set(self.ranks.values())))}
        return [places[self.ranks[token]] if token in self.ranks else 0 for token in range(self.vocab)]

    def atoms(self, piece: bytes) -> list[bytes]:
        """The characters or bytes that merging starts from."""
        return re.findall(rb".[\x80-\xbf]*" if Rule.BY_CHARACTER in self.rules else rb".", piece, re.DOTALL)


# Before a space, around a lone line end, and where a Chinese clause ends: no rule joins across these.
_LAST_CUT = re.compile(r".*(?:(?<=\S)(?= )|(?<=\S\n)(?=\S)|(?<=[a-z\u4e00-\u9fff])(?=[\n，。]))", re.DOTALL)
_MOST_UNCUT = 1 << 20


def recut(blocks: Iterable[str]) -> Iterator[str]:
    """The same text, cut where tokens cannot join, unless a million characters offer no such place.

    Encode the first chunk with `starts_text`, and the others without, in any order or on any thread.
    """
    rest = ""
    for block in blocks:
        text = rest + block
        found = _LAST_CUT.match(text, len(rest))
        cut = found.end() if found else len(text) if len(text) > _MOST_UNCUT else 0
        if cut:
            yield text[:cut]
        rest = text[cut:]
    if rest:
        yield rest
