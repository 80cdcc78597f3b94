"""Someone else's model into a model folder, trimmed to fit a board."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from esptgpt.core.boards import Board
from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder, ModelName
from esptgpt.core.shape import Shape
from esptgpt.trainer.context import shorten
from esptgpt.trainer.importers.fitting import fits, most_tokens, smallest_board
from esptgpt.trainer.importers.sources import Source, read_model
from esptgpt.trainer.importers.trimming import ENOUGH_COVERAGE, Trimming, trim
from esptgpt.trainer.passages import MARKER
from esptgpt.trainer.sources import Sources, find_sources, read_blocks

_MOST_TEXT_BYTES = 100_000_000
_LONG_FOR_LLAMA2C = 1024


@dataclass(frozen=True)
class Imported:
    folder: ModelFolder
    shape: Shape
    board: Board
    trimming: Trimming | None
    fits: bool  # At 4 bits.
    most_tokens: int  # That the board can hold of this model; 0 if no trimming makes it fit.
    larger_board: Board | None  # One that would hold it then, if any would.


def import_model(
    source: Source,
    model: ModelName = None,
    *,
    tokenizer: Source | None = None,
    board: Board | None = None,
    keep_vocab: Source | None = None,
    encoding: str = "utf-8",
    vocab: int | None = None,
    context: int | None = None,
    overwrite: bool = False,
    report: Callable[[str], None] = lambda message: None,
) -> Imported:
    """Trims the vocabulary if that makes the model fit the board, or if `keep_vocab` or `vocab` asks for it."""
    folder, board = ModelFolder.find(model), board or Board()
    folder.require_vacant(overwrite)
    text = _read_text(find_sources([keep_vocab], folder.path, encoding)) if keep_vocab else None
    report(f"Reading {source}")
    checkpoint = shorten(read_model(source, tokenizer), context)
    if context is None and _context_is_doubtful(source, checkpoint):
        report(
            f"The file claims a context of {checkpoint.shape.context:,}, which is long for a model from llama2.c. "
            "If it was trained on less, import it with that --context: stories260K takes 512."
        )

    native, room = checkpoint.shape.vocab, most_tokens(checkpoint, board)
    most = (room or native) if vocab is None else vocab
    trimming = None
    if most < native or text:
        report(f"Choosing among {native:,} tokens")
        checkpoint, trimming = trim(checkpoint, most, text, ENOUGH_COVERAGE if vocab is None else 1.0)
    notes = {"imported_from": Path(os.fspath(source)).name, "trimming": trimming and asdict(trimming)}
    folder.save(replace(checkpoint, board=board, notes=notes))
    larger_board = None if room else smallest_board(checkpoint)
    return Imported(folder, checkpoint.shape, board, trimming, fits(checkpoint, board), room, larger_board)


def _context_is_doubtful(source: Source, checkpoint: Checkpoint) -> bool:
    """Conversions to GGUF can overstate it. Those from llama2.c show by stopping at SentencePiece's start token."""
    tokenizer = checkpoint.tokenizer
    from_llama2c = tokenizer.first_byte is not None and tokenizer.stop == tokenizer.start
    return from_llama2c and Path(source).suffix == ".gguf" and checkpoint.shape.context > _LONG_FOR_LLAMA2C


def _read_text(sources: Sources) -> str:
    if sources.size > _MOST_TEXT_BYTES:
        raise EsptgptError("The text of --keep-vocab is over 100 MB.", "Give a part of it; a few megabytes are ample.")
    text = "".join(block for file in sources.files for block in read_blocks(file, sources.encoding)).replace(MARKER, "")
    if not text.strip():
        raise EsptgptError("The text of --keep-vocab is empty.", "Give text like what the model should write.")
    return text
