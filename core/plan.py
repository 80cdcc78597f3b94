"""Where every byte of a model goes on a board. The engine's own allocator decides; this asks it."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from esptgpt.core import speed
from esptgpt.core.binding import NO_MEMORY, OK, Instance, Observer, ample_memory
from esptgpt.core.boards import CHIPS, FLASH_SIZES_MB, Board, Region
from esptgpt.core.errors import EsptgptError
from esptgpt.core.file_layout import Image, Storage, blank_image, line_layout, matrix_sizes, norm_names
from esptgpt.core.model_file import ModelFile
from esptgpt.core.partitions import Partition, Segment, partitions, segments
from esptgpt.core.shape import Shape

MATRICES = ("qkv", "out", "up", "down", "head")
OPTIONAL = (*MATRICES, "scales", "prompt batch")  # The rest are buffers, without which nothing runs.
USEFUL_CONTEXT = 128
NOTES_BYTES = 1536
RELU_ZERO_SHARE = 0.8  # Typical of trained layers; a file records its own.


@dataclass(frozen=True)
class Placement:
    name: str
    layer: int | None
    bytes: int
    region: Region | None  # None is flash or, for a buffer, nowhere.


@dataclass(frozen=True)
class RegionUse:
    region: Region
    used: int


@dataclass(frozen=True)
class StoredMatrix:
    name: str
    layer: int | None
    rows: int
    columns: int
    bits: int
    biased: bool
    by_column: bool
    zero_share: float

    @property
    def bytes(self) -> int:
        lines, line_bytes = line_layout(self.rows, self.columns, self.bits, self.by_column)
        return lines * line_bytes


@dataclass(frozen=True)
class Plan:
    board: Board
    shape: Shape
    bits: int
    context: int
    two_cores: bool
    image: Image = field(repr=False, compare=False)

    @property
    def file_bytes(self) -> int:
        return self.image.header.file_bytes

    @cached_property
    def matrices(self) -> tuple[StoredMatrix, ...]:
        """Those that each token is multiplied by; a tied embedding appears as the head."""
        return tuple(
            replace(matrix, name="head") if matrix.name == "embedding" else matrix
            for matrix in self._stored
            if matrix.name in MATRICES or (matrix.name == "embedding" and self.shape.tied)
        )

    @property
    def placements(self) -> tuple[Placement, ...]:
        return self._layout[1]

    @property
    def regions(self) -> tuple[RegionUse, ...]:
        return tuple(
            RegionUse(region, sum(placed.bytes for placed in self.placements if placed.region == region))
            for region in self.board.regions
        )

    @property
    def partitions(self) -> tuple[Partition, ...]:
        return partitions(self.board)

    @property
    def segments(self) -> tuple[Segment, ...]:
        return segments(self.board, self.file_bytes, max(matrix.bytes for matrix in self._stored))

    @property
    def flash_capacity(self) -> int:
        """The largest file of this kind that the board can hold and map."""
        return self.segments[-1].offset + self.segments[-1].size

    @cached_property
    def pool_bytes(self) -> int:
        """The smallest single pool that runs the model, with all its weights left in flash."""
        placements = self._lay_out(ample_memory(self.image))[1]
        return 16 + sum(placed.bytes for placed in placements if placed.name not in OPTIONAL)

    @property
    def fits(self) -> bool:
        return self._fits_flash and self._layout[0]

    @property
    def in_sram(self) -> bool:
        """Whether all the matrices and the cache are."""
        return self.fits and all(placed.region and placed.region.kind != "psram" for placed in self.placements)

    def require_fit(self) -> None:
        if not self._fits_flash:
            cause = f"The model needs {self.file_bytes:,} bytes of flash, and {self.board} has {self.flash_capacity:,}."
            raise EsptgptError(cause, self.what_would_fit())
        if not self.fits:
            available = sum(region.size for region in self.board.regions if region.kind != "word")
            raise EsptgptError(
                f"With a context of {self.context} the model needs {self.pool_bytes:,} bytes of RAM, and {self.board}"
                f" has {available:,}{', in pieces too small' if available >= self.pool_bytes else ''}.",
                self.what_would_fit(),
            )

    def what_would_fit(self) -> str:
        if context := self.longest_context(lambda plan: plan.fits):
            return f"It fits with --context {context}."
        if self.bits == 8 and plan_shape(self.shape, self.board, 4, self.image.header.tokenizer.size).fits:
            return "It fits at 4 bits: run `esptgpt quantize --bits 4`."
        names = dict.fromkeys((self.board.name, *CHIPS))
        for name, psram_mb, flash_mb in product(names, (0, 4, 8), FLASH_SIZES_MB):
            if flash_mb >= self.board.flash_mb and (not psram_mb or CHIPS[name].psram_window):
                larger = replace(self, board=Board(name, flash_mb, psram_mb))
                context = larger.longest_context(lambda plan: plan.fits)
                if context >= min(self.context, USEFUL_CONTEXT // 2):
                    psram = f" --psram-mb {psram_mb}" if psram_mb else ""
                    shorter = f" --context {context}" if context < self.context else ""
                    return f"It fits a board with --board {name} --flash-mb {flash_mb}{psram}{shorter}."
        return "No board holds it. It runs on the PC with `esptgpt generate`; for a board, choose a smaller model."

    def longest_context(self, good: Callable[["Plan"], bool]) -> int:
        """The longest window, up to this one, whose plan is good; or 0."""
        contexts = range(self.shape.shortest_context, self.context + 1)
        count = bisect_left(contexts, True, key=lambda context: not good(replace(self, context=context)))
        return contexts[count - 1] if count else 0

    @property
    def _fits_flash(self) -> bool:
        return self.file_bytes <= self.flash_capacity and self.image.header.front_bytes <= self.segments[0].size

    @cached_property
    def _stored(self) -> list[StoredMatrix]:
        stored = []
        for name, (rows, columns) in matrix_sizes(self.shape).items():
            *block, kind = name.split(".")
            record = self.image.record(name)
            form = record.bits, bool(record.bias), bool(record.by_column), record.zero_share / 1000
            stored.append(StoredMatrix(kind, int(block[1]) if block else None, rows, columns, *form))
        return stored

    @cached_property
    def _layout(self) -> tuple[bool, tuple[Placement, ...]]:
        return self._lay_out(list(self.board.regions))

    def _lay_out(self, regions: list[Region]) -> tuple[bool, tuple[Placement, ...]]:
        placements = []

        def observe(name: bytes, layer: int, region: int, size: int) -> None:
            place = regions[region] if region >= 0 else None
            placements.append(Placement(name.decode(), layer if layer >= 0 else None, size, place))

        engine = Instance(self.image.data, regions, self.context, two_cores=self.two_cores, observer=Observer(observe))
        if engine.status != NO_MEMORY:
            engine.require_open()
        return engine.status == OK, tuple(placements)


def plan_file(file: ModelFile, board: Board, context: int | None = None) -> Plan:
    """Without a context, a trained model keeps its own, and an imported one gets the best that the board allows."""
    if context is None and file.imported and not file.dialogue:
        context = _best_context(_plan(file.image, file.shape, file.bits, board, None))
    return _plan(file.image, file.shape, file.bits, board, context)


def plan_shape(
    shape: Shape,
    board: Board,
    bits: int = 4,
    tokenizer_bytes: int | None = None,
    context: int | None = None,
    imported: bool = False,
) -> Plan:
    """The plan for a model that is not quantized yet: 8 bits for its tables and head, `bits` for its layers."""
    if bits not in (4, 8):
        raise EsptgptError(f"A board cannot run {bits}-bit weights.", "Use --bits 4 or --bits 8.")
    zeros = RELU_ZERO_SHARE if shape.activation in ("relu", "relu2") else 0.0
    storage = {
        name: Storage(bits, shape.biases, zeros * name.endswith("down")) if "." in name else Storage(8)
        for name in matrix_sizes(shape)
    }
    spans = {"tokenizer": tokenizer_bytes or 12 * shape.vocab, "notes": NOTES_BYTES}
    image = blank_image(shape, storage, set(norm_names(shape) if shape.biases else ()), spans)
    if context is None and imported:
        context = _best_context(_plan(image, shape, bits, board, None))
    return _plan(image, shape, bits, board, context)


def _best_context(plan: Plan) -> int:
    """The second core's scratch costs a few tokens of window, and is worth them."""
    plan = replace(plan, two_cores=plan.board.chip.cores > 1)
    in_sram = plan.longest_context(lambda shorter: shorter.in_sram)
    if in_sram >= min(USEFUL_CONTEXT, plan.context):
        return in_sram
    return plan.longest_context(lambda shorter: shorter.fits) or plan.context


def _plan(image: Image, shape: Shape, bits: int, board: Board, context: int | None) -> Plan:
    alone = Plan(board, shape, bits, shape.checked_context(context), False, image)
    shared = replace(alone, two_cores=True)
    if board.chip.cores < 2 or not shared.fits:
        return alone
    return max(alone, shared, key=lambda plan: speed.predict(plan).estimated_tokens_per_second)
