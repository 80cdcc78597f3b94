"""SentencePiece's and GPT-2's vocabularies as tokenizers, whichever file they came in."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from esptgpt.core.shape import LIMITS
from esptgpt.core.tokenizer import MAX_PIECE, Rule, Tokenizer
from esptgpt.core.tokenizer_tables import exact_kinds
from esptgpt.trainer.importers.refusals import damaged, unsupported

Merges = Sequence[tuple[str, str]]

# GPT-2 writes a printable byte as itself, and the others as the characters from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_BYTE_OF = {0x100 + place: byte for place, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))}
_BYTE_NAMES = [f"<0x{byte:02X}>" for byte in range(256)]


def sentencepiece(
    origin: Path, names: Sequence[str], specials: Collection[int], order: Sequence[float] | Merges, rules: Rule
) -> Tokenizer:
    """`order` is a score for each token, or a list of merges. The caller chooses the start and stop tokens."""
    first_byte = names.index(_BYTE_NAMES[0]) if _BYTE_NAMES[0] in names else 0
    if list(names[first_byte : first_byte + 256]) != _BYTE_NAMES:
        raise unsupported(origin, "SentencePiece without byte fallback")
    pieces = [b"" if token in specials else _spaced(name) for token, name in enumerate(names)]
    if joined := next((piece for piece in pieces if re.search(b"[^ ] ", piece)), None):
        raise unsupported(origin, f"tokens of several words, such as {joined.decode()!r}")
    pieces[first_byte : first_byte + 256] = (bytes([byte]) for byte in range(256))
    blank = Tokenizer(tuple(pieces), {}, rules | Rule.BY_CHARACTER | Rule.SPLIT_SPACES, 0, None, first_byte)
    tokens = [token for token, piece in enumerate(pieces) if piece and not 0 <= token - first_byte < 256]
    scores = [score for score in order if not isinstance(score, tuple)]
    if not scores:
        merges = [(_spaced(pair[0]), _spaced(pair[1])) for pair in order if isinstance(pair, tuple)]
        return _ranked_by_merges(origin, blank, tokens, merges)
    if len(scores) != len(names):
        raise damaged(origin, f"it has {len(names):,} tokens but {len(scores):,} scores")
    places = {score: place for place, score in enumerate(sorted(set(scores), reverse=True))}
    return _ranked(origin, blank, tokens, {pieces[token]: places[scores[token]] for token in tokens})


def byte_level(origin: Path, names: Sequence[str], specials: Collection[int], merges: Merges, rules: Rule) -> Tokenizer:
    """The caller chooses the start and stop tokens."""
    try:
        pieces = tuple(b"" if token in specials else _unmasked(name) for token, name in enumerate(names))
        pairs = [(_unmasked(left), _unmasked(right)) for left, right in merges]
    except UnicodeEncodeError as error:
        raise damaged(origin, f"{error.object!r:.60} is no byte-level token") from error
    blank = Tokenizer(pieces, {}, rules | Rule.SPLIT_KINDS, 0, kinds=exact_kinds())
    return _ranked_by_merges(origin, blank, [token for token, piece in enumerate(pieces) if piece], pairs)


def parse_merges(origin: Path, entries: Sequence[object]) -> Merges:
    """Each is written as two tokens, or as one text with a space between them."""
    merges = []
    for entry in entries:
        match entry.split(" ") if isinstance(entry, str) else entry:
            case [str(left), str(right)]:
                merges.append((left, right))
            case _:
                raise damaged(origin, f"its merge {entry!r:.60} is not two tokens")
    return merges


def is_marker(name: str) -> bool:
    """Markers such as <pad> can be left out of prompts; other tokens added by hand would change how text splits."""
    return bool(re.fullmatch(r"<.+>|\[.+\]", name))


def merges_of(parts: list[bytes], ranks: Mapping[bytes, int]) -> Iterator[tuple[bytes, bytes]]:
    """The merges that build a piece from its atoms, in order, as the encoder makes them."""
    while joins := [(ranks[pair], at) for at in range(len(parts) - 1) if (pair := parts[at] + parts[at + 1]) in ranks]:
        _, at = min(joins)
        yield parts[at], parts[at + 1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]


def _spaced(name: str) -> bytes:
    return name.replace("▁", " ").encode(errors="replace")


def _unmasked(name: str) -> bytes:
    return name.translate(_BYTE_OF).encode("latin-1")


def _ranked_by_merges(
    origin: Path, blank: Tokenizer, tokens: Sequence[int], merges: Sequence[tuple[bytes, bytes]]
) -> Tokenizer:
    ranks = {left + right: rank for rank, (left, right) in reversed(list(enumerate(merges)))}
    if missing := ranks.keys() - set(blank.pieces):
        raise damaged(origin, f"a merge makes {min(missing).decode(errors='replace')!r:.60}, which is no token")
    return _ranked(origin, blank, tokens, ranks, set(merges))


def _ranked(
    origin: Path,
    blank: Tokenizer,
    tokens: Sequence[int],
    ranks: Mapping[bytes, int],
    listed: Collection[tuple[bytes, bytes]] | None = None,
) -> Tokenizer:
    """Keeps from the encoder the tokens that merging never reaches, since it takes a whole word without merging."""
    if blank.vocab > LIMITS["vocab"]:
        raise unsupported(origin, f"{blank.vocab:,} tokens", f"up to {LIMITS['vocab']:,}")
    if (longest := max(map(len, blank.pieces), default=0)) > MAX_PIECE:
        raise unsupported(origin, f"a token of {longest} bytes", f"up to {MAX_PIECE}")
    reachable = {}
    for token in tokens:
        atoms = blank.atoms(piece := blank.pieces[token])
        steps = list(merges_of(atoms.copy(), ranks))
        if len(steps) < len(atoms) - 1:
            continue
        # The encoder joins any neighbours that spell a token. That equals a list of merges if this pair is in it.
        if steps and listed is not None and steps[-1] not in listed:
            raise unsupported(origin, f"an irregular merge for {piece.decode(errors='replace')!r}")
        reachable[token] = ranks.get(piece, 0)
    return replace(blank, ranks=reachable)
