"""The chips and their memory. docs/boards.md gives the source of each number."""

from dataclasses import dataclass
from typing import Literal

from esptgpt.core.errors import EsptgptError

KB = 1024
MB = KB * KB
FLASH_SIZES_MB = (2, 4, 8, 16, 32)
PSRAM_SIZES_MB = (0, 2, 4, 8, 16)

# `static` is linked in as an array; the others are claimed once at boot. `word` takes only aligned 32-bit access.
RegionKind = Literal["static", "heap", "word", "psram"]


@dataclass(frozen=True)
class Region:
    name: str
    kind: RegionKind
    size: int  # What is left for the model, once ESP-IDF and the console have theirs.


@dataclass(frozen=True)
class Chip:
    name: str
    cores: int
    megahertz: int
    sram: tuple[Region, ...]
    flash_mb: int  # On the usual development board.
    data_window: int  # Bytes of a model that can be mapped for any access,
    word_window: int  # and further bytes that can be mapped for aligned 32-bit loads alone.
    psram_window: int
    bootloader_offset: int
    platformio_board: str


CHIPS = {
    chip.name: chip
    for chip in (
        Chip(
            name="esp32",
            cores=2,
            megahertz=240,
            sram=(
                Region("static DRAM", "static", 148 * KB),
                Region("heap DRAM", "heap", 107 * KB),
                Region("spare IRAM", "word", 56 * KB),
            ),
            flash_mb=4,
            data_window=4 * MB - 192 * KB,
            word_window=2 * MB + 768 * KB,
            psram_window=4 * MB,
            bootloader_offset=0x1000,
            platformio_board="esp32dev",
        ),
        Chip(
            name="esp32s3",
            cores=2,
            megahertz=240,
            sram=(
                Region("static SRAM", "static", 232 * KB),
                Region("heap SRAM", "heap", 52 * KB),
                Region("spare cache", "heap", 29 * KB),
            ),
            flash_mb=8,
            data_window=15 * MB,  # PSRAM and code share the 32 MB of addresses.
            word_window=0,
            psram_window=16 * MB,
            bootloader_offset=0,
            platformio_board="esp32-s3-devkitc-1",
        ),
        Chip(
            name="esp32c3",
            cores=1,
            megahertz=160,
            sram=(Region("static SRAM", "static", 160 * KB), Region("heap SRAM", "heap", 108 * KB)),
            flash_mb=4,
            data_window=7 * MB + 512 * KB,
            word_window=0,
            psram_window=0,
            bootloader_offset=0,
            platformio_board="esp32-c3-devkitm-1",
        ),
    )
}


@dataclass(frozen=True)
class Board:
    """A chip with its flash and PSRAM, less the RAM that the user's own code needs."""

    name: str = "esp32"
    flash_mb: int = 0  # 0 becomes the chip's usual size.
    psram_mb: int = 0
    reserve_kb: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name.lower().replace("-", ""))
        if self.name not in CHIPS:
            raise EsptgptError(f"There is no board {self.name!r}.", f"Use --board with one of {', '.join(CHIPS)}.")
        object.__setattr__(self, "flash_mb", self.flash_mb or self.chip.flash_mb)
        if self.flash_mb not in FLASH_SIZES_MB:
            raise EsptgptError(f"No board has {self.flash_mb} MB of flash.", f"--flash-mb is one of {FLASH_SIZES_MB}.")
        if self.psram_mb not in (sizes := PSRAM_SIZES_MB if self.chip.psram_window else (0,)):
            raise EsptgptError(f"No {self.name} has {self.psram_mb} MB of PSRAM.", f"--psram-mb is one of {sizes}.")
        most = sum(region.size for region in self.chip.sram if region.kind != "word") // KB
        if not 0 <= self.reserve_kb < most:
            raise EsptgptError(f"An {self.name} cannot spare {self.reserve_kb} KB.", f"Keep --reserve-kb below {most}.")

    def __str__(self) -> str:
        return f"{self.name} ({self.flash_mb} MB flash, {f'{self.psram_mb} MB' if self.psram_mb else 'no'} PSRAM)"

    @property
    def chip(self) -> Chip:
        return CHIPS[self.name]

    @property
    def regions(self) -> tuple[Region, ...]:
        """The RAM that the model may use, fastest first."""
        regions, reserve = [], self.reserve_kb * KB
        for region in self.chip.sram:
            taken = 0 if region.kind == "word" else min(reserve, region.size)
            reserve -= taken
            regions.append(Region(region.name, region.kind, region.size - taken))
        psram = min(self.psram_mb * MB, self.chip.psram_window)
        regions.append(Region("PSRAM", "psram", psram - psram // 64 - KB))  # ESP-IDF's heap rounds blocks down.
        return tuple(region for region in regions if region.size > 0)


@dataclass(frozen=True)
class BoardChoice:
    """The board options as the user gave them; None is one left out."""

    name: str | None = None
    flash_mb: int | None = None
    psram_mb: int | None = None
    reserve_kb: int | None = None

    def resolve(self, known: Board | None = None) -> Board:
        """Fill the gaps from the board that a model was made for, or that was detected, unless it is another chip."""
        base = Board(self.name) if self.name else known or Board()
        if known and known.name == base.name:
            base = known
        given = {key: value for key, value in vars(self).items() if value is not None}
        return Board(**{**vars(base), **given})
