"""The map of a board's flash. It depends on the board alone, so that new weights need no new firmware."""

from dataclasses import dataclass

from esptgpt.core.boards import KB, MB, Board

APP_OFFSET = 64 * KB
MODEL_OFFSET = 512 * KB
PAGE = 64 * KB  # Flash is mapped in these.


@dataclass(frozen=True)
class Partition:
    name: str
    type: str
    subtype: str
    offset: int
    size: int


@dataclass(frozen=True)
class Segment:
    """A stretch of the model file that the chip maps into its address space."""

    offset: int
    size: int
    words_only: bool = False


def partitions(board: Board) -> tuple[Partition, Partition]:
    # Addresses have 24 bits on most flash chips, so the cache reaches no further than 16 MB.
    return (
        Partition("factory", "app", "factory", APP_OFFSET, MODEL_OFFSET - APP_OFFSET),
        Partition("model", "0x40", "0x00", MODEL_OFFSET, min(board.flash_mb, 16) * MB - MODEL_OFFSET),
    )


def segments(board: Board, file_bytes: int, largest_matrix: int) -> tuple[Segment, ...]:
    """A second window overlaps the first by a matrix, so that each matrix lies whole in one of them."""
    chip, room = board.chip, partitions(board)[1].size
    first = Segment(0, min(chip.data_window, room))
    start = (first.size - largest_matrix - 16) // PAGE * PAGE
    size = min(chip.word_window, room - start)
    if file_bytes <= first.size or start < 0 or start + size <= first.size:
        return (first,)
    return first, Segment(start, size, words_only=True)
