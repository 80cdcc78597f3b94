"""Text files as a stream of passages, each for training or for validation."""

import codecs
import math
import random
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Literal

from esptgpt.core.tokenizer_learning import SAMPLE_CHARACTERS
from esptgpt.trainer.sources import BLOCK_BYTES, Sources, read_blocks, utf8_blocks

Layout = Literal["text", "documents", "lines"]
MARKER = "<|endoftext|>"
MOST_VALIDATION_BYTES = 128 * 1024
_LONG_TEXT_BYTES = 500_000
_PASSAGE_BYTES = 1 << 20


@dataclass(frozen=True)
class Passage:
    parts: list[str]  # A document ends between each part and the next.
    held_out: bool


def beginnings(sources: Sources) -> str:
    """Of the first files: enough to judge the text by, however long it is."""
    blocks = (read_blocks(file, sources.encoding) for file in sources.files[:20])
    return "".join(text for file in blocks for text in islice(file, _PASSAGE_BYTES // BLOCK_BYTES))


def detect_layout(sources: Sources, given: str | None) -> Layout:
    start = beginnings(sources)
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
    # A cut moves back to the end of a document or a line, but not so far that it would double what is held out.
    reach = cuts[1] - cuts[0] if cuts and layout != "lines" else _PASSAGE_BYTES // 2
    offset = 0
    for file, size in zip(sources.files, sources.text_sizes, strict=True):
        inside = (cut - offset for cut in cuts if 0 < cut - offset < size)
        edges = sorted({*range(0, size, _PASSAGE_BYTES), *inside, size})
        rest, blocks = "", _between(edges, utf8_blocks(file, sources.encoding))
        for (start, end), block in zip(pairwise(edges), blocks, strict=True):
            text, rest = _cut(rest + block, layout, reach) if end < size else (_closed(rest + block, layout), "")
            yield Passage(_parts(text, layout), held_out=bisect_right(cuts, offset + start) % 2 == 1)
        offset += size


def sample_text(sources: Sources, layout: Layout, hold_out: bool) -> list[str]:
    """Training text from all over the files, as much as a tokenizer is learnt from."""
    share = SAMPLE_CHARACTERS / max(sum(sources.text_sizes), 1)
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
    size = sum(sources.text_sizes)
    long_text = len(sources.files) == 1 and size >= _LONG_TEXT_BYTES and layout != "lines"
    sections = 1 if long_text or size < 5000 else 10
    held = min(size // 10, MOST_VALIDATION_BYTES) // sections
    ends = [size * (section + 1) // sections for section in range(sections)]
    return [cut for end in ends for cut in (end - held, end)]


def _between(edges: Sequence[int], blocks: Iterator[bytes]) -> Iterator[str]:
    """The text from each byte position to the next. A character that straddles one goes after it."""
    decoder, data = codecs.getincrementaldecoder("utf-8")(), bytearray()
    for start, end in pairwise(edges):
        while len(data) < end - start and (block := next(blocks, None)) is not None:
            data += block
        yield decoder.decode(data[: end - start])
        del data[: end - start]


def _cut(text: str, layout: Layout, reach: int) -> tuple[str, str]:
    """Whole documents, lines or words, whichever it has within `reach` of its end, and the rest."""
    # As a last resort, cutting before a "<" keeps a marker whole.
    for ending in [f"{MARKER}\n", "\n", " ", "<"] if layout == "documents" else ["\n", " "]:
        if (found := text.rfind(ending, max(0, len(text) - reach))) >= 0:
            cut = found + len(ending) if ending.endswith("\n") else found
            return text[:cut], text[cut:]
    return text, ""


def _closed(text: str, layout: Layout) -> str:
    """The end of a file ends its last document."""
    return text.rstrip().removesuffix(MARKER) + MARKER if layout == "documents" and text.strip() else text


def _parts(text: str, layout: Layout) -> list[str]:
    if layout != "lines":
        first, *others = text.split(MARKER)
        return [first.rstrip(), *(part.strip() for part in others[:-1]), others[-1].lstrip()] if others else [first]
    # Lists are often sorted, and the model would learn their order.
    lines = [f"{item}\n" for line in text.splitlines() if (item := line.strip())]
    random.Random(0).shuffle(lines)
    return ["".join(lines)]
