"""How fast a chip would run a model. No board was timed: docs/performance.md gives each number's source."""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from esptgpt.core.boards import Board
from esptgpt.core.files import package_folder
from esptgpt.core.workload import workload

if TYPE_CHECKING:
    from esptgpt.core.plan import Plan

FLASH_BYTES_PER_SECOND = 25.5e6
PSRAM_BYTES_PER_SECOND = {"esp32": 20e6, "esp32s3": 61e6}
HANDOVER_CYCLES = 200  # To give the other core half a job, and to learn that it is done.
MOST_GAIN_FROM_TWO_CORES = 1.8  # They share the buses to SRAM.


@dataclass(frozen=True)
class Pipeline:
    """Cycles lost by using a result at once, or by taking a branch."""

    load_delay: int
    division_cycles: int
    product_delay: int = 1
    branch_delay: int = 2


PIPELINES = {"esp32": Pipeline(2, 13), "esp32s3": Pipeline(1, 13), "esp32c3": Pipeline(1, 34)}


@dataclass(frozen=True)
class Speed:
    """The work for one token, and the time that it should take."""

    board: Board
    instructions_per_token: float  # On all cores together.
    cycles_per_instruction: float
    overlapped_instructions: float  # Those that the second core takes off the first.
    handovers: float
    flash_bytes_per_token: float
    psram_bytes_per_token: float

    @property
    def two_core_gain(self) -> float:
        alone = self.instructions_per_token * self.cycles_per_instruction
        shared = alone - self.overlapped_instructions * self.cycles_per_instruction + self.handovers * HANDOVER_CYCLES
        return min(alone / shared, MOST_GAIN_FROM_TWO_CORES)

    @property
    def estimated_tokens_per_second(self) -> float:
        """Waiting for flash or PSRAM is added to computing; nothing is assumed to overlap with it."""
        cycles = self.instructions_per_token * self.cycles_per_instruction / self.two_core_gain
        seconds = cycles / (self.board.chip.megahertz * 1e6) + self.flash_bytes_per_token / FLASH_BYTES_PER_SECOND
        if self.psram_bytes_per_token:
            seconds += self.psram_bytes_per_token / PSRAM_BYTES_PER_SECOND[self.board.name]
        return 1 / seconds


def predict(plan: "Plan", tokens: int = 256) -> Speed:
    """What `bench` would find, without an emulator."""
    work = workload(plan, tokens)
    instructions, stalls, overlapped = (
        sum(price * work.units.get(unit, 0) for unit, price in _costs()[plan.board.name][figure].items())
        for figure in ("instructions", "stalls", "overlapped")
    )
    return Speed(
        plan.board,
        instructions_per_token=instructions,
        cycles_per_instruction=1 + stalls / instructions,
        overlapped_instructions=overlapped * plan.two_cores,
        handovers=work.handovers,
        flash_bytes_per_token=work.flash_bytes,
        psram_bytes_per_token=work.psram_bytes,
    )


def costs_path() -> Path:
    """For each chip and figure, the price of each unit of work. benchmarks/chips_calibration.py fits them."""
    return package_folder("core") / "speed_costs.json"


@cache
def _costs() -> dict[str, dict[str, dict[str, float]]]:
    return json.loads(costs_path().read_bytes())
