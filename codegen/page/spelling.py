"""How the page writes tokens, and the merges that made them."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.tokenizer import Tokenizer

_VISIBLE = {" ": "·", "\n": "↵", "\t": "⇥"}


class Merge(NamedTuple):
    rank: int
    left: int  # Each part is known by where its first byte is in the text.
    right: int
    label: str


def spell(piece: bytes) -> str:
    """Whitespace is made visible. What cannot be shown, such as part of a character, is given in hexadecimal."""
    characters = piece.decode(errors="surrogateescape")
    return "".join(_VISIBLE.get(each) or (each if each.isprintable() else _hexadecimal(each)) for each in characters)


def token_label(checkpoint: Checkpoint, token: int, first: bool = False) -> str:
    """One token often both starts and ends a text, so its name depends on whether it comes `first`."""
    tokenizer, dialogue = checkpoint.tokenizer, checkpoint.dialogue
    roles = {tokenizer.start: "start", tokenizer.stop: "start" if first else "end"}
    role = "answer" if dialogue and token == dialogue.separator else roles.get(token, "special")
    return spell(tokenizer.piece(token)) or f"[{role}]"


def merging(tokenizer: Tokenizer, tokens: Sequence[int]) -> dict[str, Any]:
    """The parts that the encoder began with, and its merges in their order.

    No merge crosses the edge of a finished token, so each token can be replayed alone.
    """
    ranks = {tokenizer.piece(token): rank for token, rank in tokenizer.ranks.items()}
    atoms: list[tuple[int, str]] = []
    replays, offset = [], 0
    for piece in map(tokenizer.piece, tokens):
        parts = tokenizer.atoms(piece)
        atoms += zip(accumulate(map(len, parts), initial=offset), map(spell, parts), strict=False)
        replays.append(_replay(parts, offset, ranks))
        offset += len(piece)
    return {"atoms": atoms, "merges": [merge._asdict() for merge in heapq.merge(*replays)]}


def _replay(parts: list[bytes], offset: int, ranks: dict[bytes, int]) -> Iterator[Merge]:
    whole = b"".join(parts)
    while len(parts) > 1:
        known = [(ranks[pair], at) for at, pair in enumerate(map(b"".join, pairwise(parts))) if pair in ranks]
        rank, at = min(known, default=(ranks[whole], 0))  # A word that is a token needs no path of merges to it.
        left = offset + sum(map(len, parts[:at]))
        yield Merge(rank, left, left + len(parts[at]), spell(parts[at] + parts[at + 1]))
        parts[at : at + 2] = [parts[at] + parts[at + 1]]


def _hexadecimal(character: str) -> str:
    return "".join(f"‹{byte:02X}›" for byte in character.encode(errors="surrogateescape"))
