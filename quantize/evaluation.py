"""`eval`: how well a model, float or quantized, predicts the user's text."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from esptgpt.core.checkpoint import Dialogue
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder, ModelName
from esptgpt.core.samples import Sample, sliding_windows
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.quantize.scoring import score
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.pairs import read_pairs
from esptgpt.trainer.passages import read_passages
from esptgpt.trainer.sources import Sources, find_sources

MOST_BYTES = 100_000_000


@dataclass(frozen=True)
class Evaluation:
    bits: int
    context: int
    tokens: int
    bytes: int
    nats_per_token: float
    nats_per_byte: float
    bits_per_byte: float
    # Beside the float model, when there is both one and a quantized file:
    float_nats_per_token: float | None = None
    kl: float | None = None
    top1: float | None = None
    # For question-and-answer pairs:
    questions: int | None = None
    exact_answers: int | None = None


def evaluate(
    texts: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    model: ModelName = None,
    bits: int | None = None,
    *,
    context: int | None = None,
    encoding: str = "utf-8",
    warn: Callable[[str], None] = lambda message: None,
    progress: Callable[[float], None] = lambda share: None,
) -> Evaluation:
    """Score files, folders or patterns. Without `bits`, the latest quantized file is scored, else the float model."""
    if bits not in (None, 4, 8, 32):
        raise EsptgptError(f"A model cannot have {bits} bits.", "Use --bits 4, 8 or 32.")
    folder = ModelFolder.find(model)
    file = folder.quantized(bits) if bits != 32 and (bits or folder.has_quantized()) else None
    checkpoint = folder.load() if not file or folder.checkpoint_path.exists() else None
    scored = file or checkpoint
    assert scored
    tokenizer, dialogue = scored.tokenizer, scored.dialogue
    context = scored.shape.checked_context(context)
    sources = _find(texts, folder, encoding)
    if sources.kind == "text":
        windows, size = text_windows(sources, tokenizer, context, warn)
    elif dialogue:
        windows, size = _pair_windows(sources, tokenizer, dialogue, context, warn)
    else:
        raise EsptgptError(f"{folder} is not a question-and-answer model.", "Give it text, in a .txt file.")
    if not size:
        raise EsptgptError(f"{sources.files[0]} holds nothing that this model can read.", "Give another file.")

    decoder = Decoder.from_checkpoint(checkpoint) if checkpoint else None
    total = score(windows, decoder, file, dialogue.least_confidence if dialogue else 0, progress)
    compared, asked = bool(file and checkpoint), sources.kind == "pairs"
    return Evaluation(
        bits=file.bits if file else 32,
        context=context,
        tokens=total.tokens,
        bytes=size,
        nats_per_token=total.nats / total.tokens,
        nats_per_byte=total.nats / size,
        bits_per_byte=total.nats / size / math.log(2),
        float_nats_per_token=total.float_nats / total.tokens if compared else None,
        kl=total.kl if compared else None,
        top1=total.top1 if compared else None,
        questions=len(windows) if asked else None,
        exact_answers=total.answers if asked else None,
    )


def _find(
    texts: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], folder: ModelFolder, encoding: str
) -> Sources:
    names = [texts] if isinstance(texts, str | os.PathLike) else texts
    if not names:
        raise EsptgptError("There is no text to score.", "Name a file.")
    sources = find_sources(names, folder.path, encoding)
    if sources.kind == "shards":
        raise EsptgptError(f"{sources.files[0]} is taken for tokens.", "Give the text itself.")
    if sources.size > MOST_BYTES:
        raise EsptgptError(
            f"The text takes {sources.size:,} bytes, and at most {MOST_BYTES:,} are scored.",
            "Give part of it: a megabyte is plenty.",
        )
    return sources


def _documents(sources: Sources) -> Iterator[str]:
    pieces: list[str] = []
    for passage in read_passages(sources, "documents", hold_out=False):
        pieces.append(passage.parts[0])
        for part in passage.parts[1:]:
            yield "".join(pieces)
            pieces = [part]
    yield "".join(pieces)


def text_windows(
    sources: Sources, tokenizer: Tokenizer, context: int, warn: Callable[[str], None]
) -> tuple[list[Sample], int]:
    """Each document follows the start token. Also gives the bytes that the tokens spell."""
    windows: list[Sample] = []
    size = lost = 0
    for document in _documents(sources):
        if document.strip():
            document = document.strip("\n")
            tokens = tokenizer.encode(document)
            spelt = tokenizer.decode(tokens)
            size += len(spelt.encode())
            lost += max(0, len(document) - len(spelt))
            windows += sliding_windows(np.insert(tokens, 0, tokenizer.start), context)
    if lost:
        warn(f"The model has no tokens for {lost:,} of the characters, which are left out.")
    return windows, size


def _pair_windows(
    sources: Sources, tokenizer: Tokenizer, dialogue: Dialogue, context: int, warn: Callable[[str], None]
) -> tuple[list[Sample], int]:
    """Only the answers are scored."""
    windows, size = [], 0
    pairs = read_pairs(sources, warn)
    for pair in pairs:
        asked = [tokenizer.start, *tokenizer.encode(pair.question), dialogue.separator]
        tokens = np.array([*asked, *tokenizer.encode(pair.answer), tokenizer.stop], np.uint16)
        if len(tokens) <= context + 1:
            windows.append(Sample(tokens, np.arange(len(tokens)) >= len(asked)))
            size += len(pair.answer.encode())
    if len(windows) < len(pairs):
        warn(f"{len(pairs) - len(windows):,} of the pairs are longer than the model's context, and are left out.")
    return windows, size
