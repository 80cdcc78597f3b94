"""What a tokenizer knows about characters. It travels in the model file, so the chip needs no Unicode data."""

import sys
import unicodedata
from collections.abc import Collection, Iterator
from enum import IntEnum
from functools import cache
from itertools import groupby

Table = tuple[tuple[int, int], ...]  # Ascending code points, each with a value.


class Kind(IntEnum):
    """firmware/engine/esptgpt_words.c holds the same numbers, and the kinds of ASCII."""

    LETTER = 0
    DIGIT = 1
    SPACE = 2
    SYMBOL = 3
    PUNCTUATION = 4


# Where each run of a kind starts. Anything outside the blocks of punctuation and symbols is a letter, so that
# the vowel signs of Indic scripts stay within their words.
ROUGH_KINDS: Table = (
    (0x80, Kind.SYMBOL),
    (0xA0, Kind.SPACE),
    (0xA1, Kind.PUNCTUATION),
    (0xA2, Kind.SYMBOL),
    (0xAB, Kind.PUNCTUATION),
    (0xAC, Kind.SYMBOL),
    (0xBB, Kind.PUNCTUATION),
    (0xBC, Kind.SYMBOL),
    (0xBF, Kind.PUNCTUATION),
    (0xC0, Kind.LETTER),
    (0x60C, Kind.PUNCTUATION),  # Arabic comma to question mark.
    (0x620, Kind.LETTER),
    (0x964, Kind.PUNCTUATION),  # Dandas.
    (0x966, Kind.LETTER),
    (0x2000, Kind.SPACE),
    (0x200B, Kind.LETTER),  # Joiners.
    (0x2010, Kind.PUNCTUATION),
    (0x2070, Kind.SYMBOL),
    (0x2C00, Kind.LETTER),
    (0x3000, Kind.SPACE),
    (0x3001, Kind.PUNCTUATION),
    (0x3005, Kind.LETTER),
    (0x3008, Kind.PUNCTUATION),
    (0x3021, Kind.LETTER),
    (0xFE00, Kind.PUNCTUATION),
    (0xFE70, Kind.LETTER),
    (0xFEFF, Kind.PUNCTUATION),
    (0xFF10, Kind.DIGIT),
    (0xFF1A, Kind.PUNCTUATION),
    (0xFF21, Kind.LETTER),
    (0xFF5B, Kind.PUNCTUATION),
    (0xFF66, Kind.LETTER),
    (0x1F000, Kind.SYMBOL),
    (0x20000, Kind.LETTER),
)


@cache
def exact_kinds() -> Table:
    """Unicode's own categories, which GPT-2 splits by."""
    kinds = {"L": Kind.LETTER, "N": Kind.DIGIT, "Z": Kind.SPACE, "P": Kind.PUNCTUATION}

    def kind(code: int) -> Kind:
        return Kind.SPACE if code == 0x85 else kinds.get(unicodedata.category(chr(code))[0], Kind.SYMBOL)

    return tuple((next(codes), run) for run, codes in groupby(range(0x80, sys.maxunicode + 1), kind))


@cache
def lower_cases() -> Table:
    pairs = ((code, chr(code).casefold()) for code in range(0x10000))
    pairs = ((code, lower if len(lower) == 1 else chr(code).lower()[0]) for code, lower in pairs)
    return tuple((code, ord(lower)) for code, lower in pairs if lower != chr(code))


def nearest_in(alphabet: Collection[str]) -> Table:
    """For Latin, Greek and Cyrillic letters that an alphabet lacks, the same in another case or without an accent."""

    def likenesses(character: str) -> Iterator[str]:
        for form in (character, unicodedata.normalize("NFD", character)[0]):
            yield from (form, form.lower(), form.upper())

    nearest = {code: next((like for like in likenesses(chr(code)) if like in alphabet), "") for code in range(0x530)}
    return tuple((code, ord(like)) for code, like in nearest.items() if like and like != chr(code))
