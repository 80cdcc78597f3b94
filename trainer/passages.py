"""Text files as a stream of passages, each for training or for validation."""

import math
import random
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import Literal

from esptgpt.core.tokenizer_learning import SAMPLE_CHARACTERS
from esptgpt.trainer.sources import BLOCK_BYTES, Sources, read_blocks

Layout = Literal["text", "documents", "lines"]
MARKER = "<|endoftext|>"
MOST_VALIDATION_BYTES = 128 * 1024
_LONG_TEXT_BYTES = 500_000


@dataclass(frozen=True)
class Passage:
    parts: list[str]  # A document ends between each part and the next.
    held_out: bool


def detect_layout(sources: Sources, given: str | None) -> Layout:
    """Judged from the beginnings of the first files, unless it is given."""
    start = "".join(text for file in sources.files[:20] for _, text in islice(read_blocks(file, sources.encoding), 1))
    if MARKER in start:
        return "documents"
    if given:
        return "lines" if given == "lines" else "text"
    lines = [line for line in start[:100_000].splitlines() if line.strip()]
    # Verse is short too, but has more words, or punctuation.
    items = sum(bool(re.fullmatch(r"(?:[\w.'’&-]+\s+){0,3}[\w'’-]+", line.strip())) for line in lines)
    return "lines" if len(lines) > 1 and items >= 0.9 * len(lines) else "text"


def read_passages(sources: Sources, layout: Layout, hold_out: bool) -> Iterator[Passage]:
    cuts = _validation_cuts(sources, layout) if hold_out else []
    offset = 0
    for file in sources.files:
        rest, blocks = "", read_blocks(file, sources.encoding, [cut - offset for cut in cuts])
        for (start, block), following in pairwise(chain(blocks, [None])):  # type: ignore[misc]
            text, rest = _cut(rest + block, layout) if following else (_closed(rest + block, layout), "")
            yield Passage(_parts(text, layout), held_out=bisect_right(cuts, offset + start) % 2 == 1)
        offset += file.stat().st_size


def sample_text(sources: Sources, layout: Layout, hold_out: bool) -> list[str]:
    """Training text from all over the files, as much as a tokenizer is learnt from."""
    share = SAMPLE_CHARACTERS / max(sources.size, 1)
    sample, owed = [], 0.0
    for passage in read_passages(sources, layout, hold_out):
        for part in [] if passage.held_out else passage.parts:
            owed += share * len(part)
            if owed >= min(len(part), 1000):
                sample.append(part[: math.ceil(owed)])
                owed -= len(sample[-1])
    return sample


def _validation_cuts(sources: Sources, layout: Layout) -> list[int]:
    """The byte positions, counted through all the files, at which validation starts and stops.

    One long text gives its last tenth. The end of anything else is often unlike the rest (a licence, an index,
    another file, the rarest names), so it gives the end of each of its ten sections.
    """
    size = sources.size
    long_text = len(sources.files) == 1 and size >= _LONG_TEXT_BYTES and layout != "lines"
    sections = 1 if long_text or size < 5000 else 10
    held = min(size // 10, MOST_VALIDATION_BYTES) // sections
    ends = [size * (section + 1) // sections for section in range(sections)]
    return [cut for end in ends for cut in (end - held, end)]


def _cut(text: str, layout: Layout) -> tuple[str, str]:
    """Whole documents, lines or words, whichever it has near its end, and the rest."""
    reach = max(0, len(text) - BLOCK_BYTES // 2)
    for ending in [f"{MARKER}\n", "\n", " "] if layout == "documents" else ["\n", " "]:
        if (found := text.rfind(ending, reach)) >= 0:
            cut = found + len(ending.rstrip(" "))
            return text[:cut], text[cut:]
    return text, ""


def _closed(text: str, layout: Layout) -> str:
    """The end of a file ends its last line, and its last document."""
    if layout == "documents" and text.strip():
        return text.rstrip().removesuffix(MARKER) + MARKER
    return text and text.removesuffix("\n") + "\n"


def _parts(text: str, layout: Layout) -> list[str]:
    if layout != "lines":
        first, *others = text.split(MARKER)
        return [first.rstrip(), *(part.strip() for part in others[:-1]), others[-1].lstrip()] if others else [first]
    # Lists are often sorted, and the model would learn their order.
    lines = [f"{item}\n" for line in text.splitlines() if (item := line.strip())]
    random.Random(0).shuffle(lines)
    return ["".join(lines)]
