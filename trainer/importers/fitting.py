"""How many tokens of a model a board can hold."""

from bisect import bisect_left
from dataclasses import replace

from esptgpt.core.boards import FLASH_SIZES_MB, PSRAM_SIZES_MB, Board
from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.plan import USEFUL_CONTEXT, Plan, plan_shape

_LEAST_VOCAB = 1024  # With fewer, a model that is used to whole words can hardly spell.
_LEAST_WINDOW = 32


def most_tokens(checkpoint: Checkpoint, board: Board) -> int:
    """At 4 bits, without giving up much of the window; 0 if the model is too large however it is trimmed."""
    shape = checkpoint.shape
    sizes = range(min(shape.vocab, _LEAST_VOCAB), shape.vocab + 1)
    least = min(shape.context, _LEAST_WINDOW)
    longest = _plan(checkpoint, board, sizes[0], shape.context).longest_context(lambda plan: plan.fits)
    if longest < least:
        return 0
    # Each token's logit takes RAM from the cache.
    window = max(least, min(USEFUL_CONTEXT, longest * 3 // 4))
    return sizes[bisect_left(sizes, True, key=lambda vocab: not _plan(checkpoint, board, vocab, window).fits) - 1]


def fits(checkpoint: Checkpoint, board: Board) -> bool:
    shape = checkpoint.shape
    return _plan(checkpoint, board, shape.vocab, min(shape.context, _LEAST_WINDOW)).fits


def smallest_board(checkpoint: Checkpoint) -> Board | None:
    """The S3 can map the most flash and PSRAM, so if none of its variants holds the model, nothing does."""
    boards = (Board("esp32s3", flash, psram) for flash in FLASH_SIZES_MB[2:] for psram in PSRAM_SIZES_MB)
    return next((board for board in boards if most_tokens(checkpoint, board)), None)


def _plan(checkpoint: Checkpoint, board: Board, vocab: int, context: int) -> Plan:
    tokenizer = checkpoint.tokenizer
    # Trimming shrinks all of the tokenizer but its tables of characters.
    tables = 4 * (len(tokenizer.kinds) + len(tokenizer.stand_ins))
    tokenizer_bytes = tables + (len(tokenizer.to_bytes()) - tables) * vocab // tokenizer.vocab
    return plan_shape(replace(checkpoint.shape, vocab=vocab), board, 4, tokenizer_bytes, context)
