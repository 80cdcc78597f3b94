"""The whole method, from a checkpoint in memory to a quantized model in memory."""

import math
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.quantized import Matrix, QuantizedModel
from esptgpt.core.samples import Samples
from esptgpt.quantize.balancing import Layer
from esptgpt.quantize.calibration import Batch, Text, affordable_tokens, calibration_text, extended
from esptgpt.quantize.distillation import distil
from esptgpt.quantize.observation import observe
from esptgpt.quantize.preparation import prepare
from esptgpt.quantize.rounding import compensate, nearest, predicted_kl, search_scales
from esptgpt.quantize.simulation import Simulation, layer_errors, named_parts
from esptgpt.quantize.widths import widen
from esptgpt.trainer.context import shorten
from esptgpt.trainer.decoder import Decoder

Progress = Callable[[str, float | None], None]  # The stage, and how much of it is done if that is known.


_BATCH_TOKENS = 1024
_FULL_WINDOW_EVERY = 3
_WRITING_SHARE = 0.25
_HURRIED_SECONDS = 20
_LEAST_DISTILLING_SECONDS = 1
_TOKENS_PER_PARAMETER = 0.5  # On less training text than this, distillation would learn the text and not the model.


def quantize_checkpoint(
    checkpoint: Checkpoint,
    bits: int,
    samples: Samples | None = None,
    *,
    seconds: float = 0,
    distillation: bool = True,
    context: int | None = None,
    progress: Progress = lambda stage, share: None,
) -> QuantizedModel:
    """Calibrates on `samples`, else on what the model writes. With no `seconds` it rounds to the nearest code."""
    deadline = time.monotonic() + seconds
    shortened = shorten(checkpoint, context)
    decoder = Decoder.from_checkpoint(shortened).requires_grad_(False)
    progress("Calibrating", None)
    text = calibration_text(decoder, checkpoint.tokenizer, samples)
    batches = _first_batches(text, affordable_tokens(decoder.shape) // (1 if seconds > _HURRIED_SECONDS else 2))
    model, layers = prepare(shortened, observe(decoder, batches, curvature=seconds > 0), bits)
    model.source = checkpoint.fingerprint()

    matrices = {name: part for name, part in named_parts(model).items() if isinstance(part, Matrix) and name in layers}
    unrounded = {}
    if seconds:
        progress("Compensating errors", None)
        # Nothing else buys as much, so on a slow machine this may run over.
        unrounded = _refine(matrices, layers, max(deadline, time.monotonic() + seconds / 2))
        if bits == 4:
            costs = {name: _cost(matrices[name], layers[name]) for name in unrounded}
            widen(model, matrices, costs, checkpoint.board)
            unrounded |= _refine({name: matrix for name, matrix in matrices.items() if matrix.bits == 8}, layers)
    layers.clear()

    simulation, steps = Simulation(model, unrounded), 0
    # At 8 bits the gradients' own noise would do more harm than the rounding.
    if distillation and bits == 4 and matrices and (left := deadline - time.monotonic()) > _LEAST_DISTILLING_SECONDS:
        progress("Distilling", 0)
        wanted = _TOKENS_PER_PARAMETER * decoder.shape.parameters if samples else math.inf
        text = extended(text, decoder, checkpoint.tokenizer, left * _WRITING_SHARE, wanted)
        lessons = text.batches(_BATCH_TOKENS, _FULL_WINDOW_EVERY)
        steps = distil(simulation, decoder, lessons, deadline, partial(progress, "Distilling"))
        model = simulation.quantized()
    model.notes = {
        "steps": steps,
        "widened": [name for name, matrix in matrices.items() if matrix.bits > bits],
        "layer_errors": layer_errors(simulation, decoder, batches[0].tokens),
    }
    return model


def _first_batches(text: Text, tokens: int) -> list[Batch]:
    batches = []
    for batch in text.batches(_BATCH_TOKENS, _FULL_WINDOW_EVERY):
        batches.append(batch)
        if (tokens := tokens - batch.tokens.numel()) <= 0:
            break
    return batches


def _refine(matrices: dict[str, Matrix], layers: dict[str, Layer], deadline: float = math.inf) -> dict[str, Tensor]:
    """Round again, with care, for as long as there is time. Gives the weights in steps, as they were last rounded."""
    unrounded = {}
    for name, matrix in matrices.items():
        if time.monotonic() < deadline:
            weight, curvature = layers[name].weight, layers[name].curvature()
            scales = search_scales(weight, matrix.bits, curvature.inputs.diag())
            unrounded[name] = compensate(weight / scales[:, None], scales, matrix.bits, curvature)
            matrix.codes, matrix.scales = nearest(unrounded[name], matrix.bits).char().numpy(), scales.numpy()
    return unrounded


def _cost(matrix: Matrix, layer: Layer) -> float:
    return predicted_kl(torch.tensor(matrix.codes * matrix.scales[:, None]) - layer.weight, layer.curvature())
