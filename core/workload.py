"""What an average token asks of a chip, counted from the plan alone."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from esptgpt.core.plan import Plan, StoredMatrix

CACHE_LINE = 32
LONGEST_UNROLLED_ROW = 4  # Blocks of 16 bytes.


@dataclass(frozen=True)
class Workload:
    units: dict[str, float]  # Of each kind of work; speed_costs.json gives their prices.
    handovers: float
    flash_bytes: float
    psram_bytes: float


def workload(plan: "Plan", tokens: int) -> Workload:
    """For `tokens` tokens from the start of a text."""
    shape, positions = plan.shape, _positions(plan, tokens)
    passes = len(positions) / tokens
    units: dict[str, float] = defaultdict(float, token=1, vocab=shape.vocab)
    for matrix in plan.matrices:
        for name, count in _matrix_units(matrix).items():
            units[name] += count * (1 if matrix.name == "head" else passes)

    blocks, size = shape.layers * passes, -(-shape.head_size // 4) * 4
    smooth = "smooth_hidden" if shape.activation.startswith("gelu") else f"{shape.activation}_hidden"
    units["layer"] = blocks
    units["norm_width"] = (2 * blocks + 1) * shape.width
    units["layer_norm_width"] = units["norm_width"] * (shape.norm == "layer")
    units[smooth] = blocks * shape.hidden
    units["head"] = blocks * shape.heads
    units["query_channel"] = blocks * shape.query_width
    units["cache_channel"] = blocks * shape.kv_width

    streamed = _streamed_bytes(plan, passes)
    for layer in range(shape.layers):
        slots = sum(min(position + 1, shape.window(layer)) for position in positions) / tokens
        units["score"] += slots * shape.heads
        units["scaled_score"] += slots * shape.heads * (plan.bits == 8)
        units["score_channel"] += slots * shape.heads * size
        if any(
            p.name == "cache" and p.layer == layer and p.region and p.region.kind == "psram" for p in plan.placements
        ):
            streamed["psram"] += 2 * slots * shape.kv_width
    handovers = (5 * blocks + 1) * plan.two_cores
    return Workload(dict(units), handovers, streamed["flash"], streamed["psram"])


def _positions(plan: "Plan", tokens: int) -> list[int]:
    """Of every pass through the layers. With learned positions, a full window's later half is read again."""
    positions: list[int] = []
    position = 0
    for _ in range(tokens):
        if position == plan.context and plan.shape.positions == "learned":
            position = plan.context // 2 - 1
            positions += range(position)
        positions.append(min(position, plan.context - 1))
        position += 1
    return positions


def _matrix_units(matrix: "StoredMatrix") -> dict[str, float]:
    if matrix.by_column:
        weights = matrix.rows * matrix.columns * (1 - matrix.zero_share)
        return {f"sparse_weight_{matrix.bits}": weights, "sparse_column": matrix.columns, "sparse_row": matrix.rows}
    blocks = matrix.bytes // 16
    return {
        f"block_{matrix.bits}": blocks,
        f"row_{matrix.bits}": matrix.rows,
        f"column_{matrix.bits}": matrix.columns,
        "long_row": matrix.rows * (blocks > LONGEST_UNROLLED_ROW * matrix.rows),
        "biased_row": matrix.rows * matrix.biased,
    }


def _streamed_bytes(plan: "Plan", passes: float) -> dict[str, float]:
    """By kind of memory. Tokens that are read again go in batches, which share their weights."""
    lanes = 1 + sum(placed.name == "prompt batch" for placed in plan.placements)
    reads = 1 + (passes - 1) / lanes
    matrices = {(matrix.name, matrix.layer): matrix for matrix in plan.matrices}
    streamed: dict[str, float] = defaultdict(float)
    for placed in plan.placements:
        kind = placed.region.kind if placed.region else "flash"
        if matrix := matrices.get((placed.name, placed.layer)):
            streamed[kind] += placed.bytes * _share_read(matrix) * (1 if placed.name == "head" else reads)
        elif placed.name == "scales":
            streamed[kind] += placed.bytes * reads
    tables = (not plan.shape.tied) + (plan.shape.positions == "learned")
    streamed["flash"] += tables * passes * (plan.shape.width + CACHE_LINE // 2)
    return streamed


def _share_read(matrix: "StoredMatrix") -> float:
    """A cache line is fetched if any column that it holds is wanted."""
    if not matrix.by_column:
        return 1
    column_bytes = matrix.bytes // matrix.columns
    if column_bytes % CACHE_LINE == 0:
        return 1 - matrix.zero_share
    shared = CACHE_LINE / 2 / column_bytes
    return (1 - shared) * (1 - matrix.zero_share) + shared * (1 - matrix.zero_share**2)
