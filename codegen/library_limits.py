"""Whether a model fits inside someone's own program, and what they have to change if it does not."""

from esptgpt.core.boards import KB, MB, Board
from esptgpt.core.errors import EsptgptError
from esptgpt.core.partitions import APP_OFFSET
from esptgpt.core.plan import Plan

PROGRAM_BYTES = 384 * KB  # An allowance for the framework, the engine and a small sketch; Wi-Fi needs 600 KB more.
DEFAULT_SLOTS = {"arduino": 0x140000, "platformio": 0x140000, "idf": 0x100000}
HUGE_APP_SLOT = 0x300000

# Arduino's ESP32 core keeps 56 KB of the static segment for Bluetooth, and its own variables take about 24 KB.
ARDUINO_ESP32_STATIC_BYTES = 124_580 - 24 * KB


def whole_flash_slot(board: Board) -> int:
    return min(board.flash_mb, 16) * MB - APP_OFFSET


def require_embeddable(plan: Plan) -> None:
    """A program's constants cannot go through the instruction bus, as the model's own partition can."""
    most = min(whole_flash_slot(plan.board) - PROGRAM_BYTES, plan.board.chip.data_window)
    if plan.file_bytes > most:
        raise EsptgptError(
            f"The model is {plan.file_bytes:,} bytes, and a program for {plan.board} can hold {most:,}.",
            "Use --bits 4, a smaller model, more flash (--flash-mb) or an esp32s3; `esptgpt flash` also holds more.",
        )


def advise(plan: Plan, format: str, name: str) -> list[str]:
    notes = [_slot_advice(plan, format), _static_advice(plan, format, name)]
    if any(use.used and use.region.kind == "psram" for use in plan.regions):
        notes.append("It counts on the board's PSRAM, so turn that on in your project.")
    return [note for note in notes if note]


def _slot_advice(plan: Plan, format: str) -> str | None:
    needed, slot = plan.file_bytes + PROGRAM_BYTES, DEFAULT_SLOTS[format]
    if needed <= slot:
        return None
    problem = f"A program with this model needs about {needed:,} bytes, and the default app slot has {slot:,}."
    table = f"a partitions.csv whose app partition is {whole_flash_slot(plan.board):#x} bytes at {APP_OFFSET:#x}"
    huge = needed <= HUGE_APP_SLOT and plan.board.flash_mb >= 4
    if format == "idf":
        return f"{problem} Take partitions.csv and sdkconfig.defaults from either example."
    if format == "platformio":
        return f"{problem} Set board_build.partitions to {'huge_app.csv' if huge else table}."
    scheme = '"Huge APP"' if huge else f'"Custom", and put beside your sketch {table}'
    return f"{problem} Under Tools > Partition Scheme choose {scheme}."


def _static_advice(plan: Plan, format: str, name: str) -> str | None:
    limit = plan.board.chip.sram[0].size
    if plan.board.name == "esp32" and format != "idf":
        limit = ARDUINO_ESP32_STATIC_BYTES
    if plan.pool_bytes <= limit:
        return None
    return (
        f"The model needs {plan.pool_bytes:,} bytes of RAM, and a static array of over about {limit:,} will not link. "
        f"Use {name}_open, which takes it from the heap as the examples do, or shorten --context."
    )
