"""Spending spare memory where it buys the most, without costing the model its place on its board."""

from dataclasses import replace

from esptgpt.core.boards import Board
from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan, plan_file, plan_shape
from esptgpt.core.quantized import Matrix, QuantizedModel

_MOST_GROWTH = 0.06  # Of the file. Every byte is read for every token, so this is also the most speed given up.
_LEAST_RETURN = 2  # A tensor must remove this many times the share of the error that it adds to the file,
_LEAST_KL = 0.0005  # and this much of it.


def widen(model: QuantizedModel, matrices: dict[str, Matrix], costs: dict[str, float], board: Board) -> None:
    """Mark those 4-bit matrices as 8-bit whose `costs`, in KL, are the highest for their size."""
    file = ModelFile.pack(model)
    before = plan_file(file, board)
    growths = {name: matrix.codes.size / 2 / file.size for name, matrix in matrices.items()}
    room = _MOST_GROWTH
    for name in sorted(costs, key=lambda name: costs[name] / growths[name], reverse=True):
        if growths[name] <= room and costs[name] >= max(_LEAST_KL, _LEAST_RETURN * growths[name] * sum(costs.values())):
            matrices[name].bits = 8
            if _as_good(plan_file(ModelFile.pack(model), board), before):
                room -= growths[name]
            else:
                matrices[name].bits = 4


def room_for_head(checkpoint: Checkpoint, bits: int) -> bool:
    """Whether a tied model could have a head of its own."""
    tokenizer_bytes = len(checkpoint.tokenizer.to_bytes())
    board, imported = checkpoint.board, "imported_from" in checkpoint.notes
    shapes = replace(checkpoint.shape, tied=False), checkpoint.shape
    return _as_good(*(plan_shape(shape, board, bits, tokenizer_bytes, imported=imported) for shape in shapes))


def _as_good(plan: Plan, before: Plan) -> bool:
    return not before.fits or (plan.fits and plan.in_sram >= before.in_sram and plan.context >= before.context)
