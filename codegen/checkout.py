"""The project at the root of the repository, kept in it so that `pio run` needs nothing but PlatformIO.

After a change to the boards or the templates, run `python -m esptgpt.codegen.checkout` there.
"""

from pathlib import Path

from esptgpt.codegen.project import FLASH_MODES, configuration_files
from esptgpt.codegen.rendering import Files, write_changed
from esptgpt.core.boards import CHIPS, Board
from esptgpt.core.plan import plan_shape
from esptgpt.core.shape import Shape

MODEL = "models/stories/int4.esptgpt"

# Partitions and windows depend on the board alone, so a plan for any shape gives them.
ANY_SHAPE = Shape(vocab=64, context=16, layers=1, width=16, heads=1, kv_heads=1, head_size=16, hidden=16)


def checkout_files() -> Files:
    """For 4 MB of flash, since a firmware that expects more than its board has does not boot."""
    plans = [plan_shape(ANY_SHAPE, Board(chip, flash_mb=4)) for chip in CHIPS]
    return configuration_files(plans, None, "firmware/ports/idf/boards", FLASH_MODES[0], MODEL)


if __name__ == "__main__":
    write_changed(Path(), checkout_files())
