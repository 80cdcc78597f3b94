"""The board to build for, from what the chip says, what the user said and what the model was made for."""

from dataclasses import replace

from esptgpt.core.boards import CHIPS, FLASH_SIZES_MB, Board, BoardChoice
from esptgpt.core.errors import EsptgptError
from esptgpt.device.bootloader import Found


def detected_board(found: Found, choice: BoardChoice, intended: Board) -> Board:
    if found.chip not in CHIPS:
        raise EsptgptError(
            f"This board has an {found.chip}, for which esptgpt has no firmware.",
            f"Use one of {', '.join(CHIPS)}, or build the library that `esptgpt export` writes into your own.",
        )
    if choice.name and Board(choice.name).name != found.chip:
        raise EsptgptError(
            f"This board has an {found.chip}, not an {Board(choice.name).name}.",
            f"Leave out --board, or use --board {found.chip}.",
        )
    if found.chip == "esp32" and ("Single Core" in found.features or "160MHz" in found.features):
        raise EsptgptError(
            f"The firmware needs two cores at 240 MHz, and this ESP32 has: {found.features}.",
            "Use another board, or build the library that `esptgpt export` writes into your own firmware.",
        )
    # What the chip cannot tell stays as the model's maker gave it.
    board = intended if intended.name == found.chip else Board(found.chip)
    if found.flash_mb:
        board = replace(board, flash_mb=min(found.flash_mb, max(FLASH_SIZES_MB)))
        if (choice.flash_mb or 0) > found.flash_mb:
            raise EsptgptError(
                f"This board has {found.flash_mb} MB of flash, not {choice.flash_mb}.", "Leave out --flash-mb."
            )
    return choice.resolve(replace(board, psram_mb=found.psram_mb or board.psram_mb))
