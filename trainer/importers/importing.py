"""Someone else's model into a model folder, trimmed to fit a board."""

import os
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from esptgpt.core.boards import Board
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


def _read_text(sources: Sources) -> str:
    if sources.size > _MOST_TEXT_BYTES:
        raise EsptgptError("The text of --keep-vocab is over 100 MB.", "Give a part of it; a few megabytes are ample.")
    text = "".join(block for file in sources.files for block in read_blocks(file, sources.encoding)).replace(MARKER, "")
    if not text.strip():
        raise EsptgptError("The text of --keep-vocab is empty.", "Give text like what the model should write.")
    return text
