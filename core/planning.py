"""Planning a folder's model, quantized yet or not, and summing up a plan."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from esptgpt.core import speed
from esptgpt.core.boards import BoardChoice, Region
from esptgpt.core.folder import ModelFolder, ModelName
from esptgpt.core.plan import MATRICES, OPTIONAL, Plan, plan_file, plan_shape

THE_MODELS_BOARD = BoardChoice()


def plan_folder(
    model: ModelName = None, board: BoardChoice = THE_MODELS_BOARD, bits: int | None = None, context: int | None = None
) -> tuple[Plan, bool]:
    """The plan, and whether it is of a quantized file rather than of the one that `quantize` would make."""
    folder = ModelFolder.find(model)
    target = board.resolve(folder.board())
    if folder.has_quantized(bits):
        return plan_file(folder.quantized(bits), target, context), True
    checkpoint = folder.load()
    imported, tokenizer_bytes = "imported_from" in checkpoint.notes, len(checkpoint.tokenizer.to_bytes())
    return plan_shape(checkpoint.shape, target, bits or 4, tokenizer_bytes, context, imported), False


def plan_figures(plan: Plan) -> dict[str, Any]:
    """What `plan --json` prints."""
    figures = {
        "board": str(plan.board),
        **{name: getattr(plan, name) for name in ("bits", "context", "fits", "in_sram", "two_cores")},
        **{name: getattr(plan, name) for name in ("file_bytes", "flash_capacity", "pool_bytes")},
        "parameters": plan.shape.parameters,
        "regions": [{**asdict(use.region), "used": use.used, "holds": _held(plan, use.region)} for use in plan.regions],
        "read_from_flash": {name: size for name, size in _held(plan, None).items() if name in ("matrices", "scales")},
        "unplaced_bytes": sum(p.bytes for p in plan.placements if not p.region and p.name not in OPTIONAL),
        "partitions": [asdict(partition) for partition in plan.partitions],
    }
    if not plan.fits:
        return figures | {"what_would_fit": plan.what_would_fit()}
    predicted = speed.predict(plan)
    return figures | {
        "longest_context_in_sram": plan.longest_context(lambda shorter: shorter.in_sram),
        "instructions_per_token": round(predicted.instructions_per_token),
        "flash_bytes_per_token": round(predicted.flash_bytes_per_token),
        "estimated_tokens_per_second": round(predicted.estimated_tokens_per_second, 1),
    }


def _held(plan: Plan, region: Region | None) -> dict[str, int]:
    sizes: Counter[str] = Counter()
    for placed in plan.placements:
        if placed.region == region:
            sizes["matrices" if placed.name in MATRICES else placed.name] += placed.bytes
    return dict(sizes.most_common())
