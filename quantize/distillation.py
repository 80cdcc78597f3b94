"""Training the rounded model to predict what the float model predicts."""

from collections.abc import Callable, Iterator
from time import monotonic

import torch
from torch import Tensor, nn
from torch.nn import functional

from esptgpt.core.quantized import CODE_RANGE
from esptgpt.quantize.calibration import Batch
from esptgpt.quantize.rounding import nearest
from esptgpt.quantize.simulation import RoundedMatrix, Simulation
from esptgpt.trainer.decoder import Decoder, Norm
from esptgpt.trainer.hardware import local_hardware

_STEP_RATE = 0.006  # In steps of INT4.
_TABLE_RATE = 0.05  # In steps of INT8.
_SCALE_RATE = 0.0015  # Relative to the value.
_PULL = 0.4
_BETAS = (0.9, 0.99)
_WARM_UP_STEPS = 10


def distil(
    student: Simulation, teacher: Decoder, batches: Iterator[Batch], deadline: float, progress: Callable[[float], None]
) -> int:
    """The schedule follows the clock, so it ends on time on any machine. Gives the number of steps taken."""
    rates = _rates(student.train())
    for parameter in rates:
        parameter.requires_grad_()
    moments = {parameter: torch.zeros(2, *parameter.shape) for parameter in rates}
    coarse = [module for module in student.modules() if isinstance(module, RoundedMatrix) and module.bits == 4]
    hardware = local_hardware("cpu")
    began, steps = monotonic(), 0
    while (now := monotonic()) < deadline:
        share = (now - began) / (deadline - began)
        batch = next(batches)
        with hardware.autocast():
            logits, wanted = student(batch.tokens), teacher(batch.tokens)
        logits.backward(_gradient(logits.detach(), wanted, batch))
        steps += 1
        pace = min(1, steps / _WARM_UP_STEPS) * (1 - share)
        with torch.no_grad():
            for parameter, rate in rates.items():
                parameter.addcmul_(_adam(parameter, moments[parameter], steps), rate, value=-pace)
            for matrix in coarse:
                # A weight that sits between two codes would flip for ever; a growing pull settles it on one.
                matrix.steps.lerp_(nearest(matrix.steps, 4), _PULL * _STEP_RATE * pace * share)
                matrix.steps.clamp_(CODE_RANGE[4][0] - 0.5, CODE_RANGE[4][1] + 0.5)
        progress(share)
    student.eval().requires_grad_(False)
    return steps


def _gradient(logits: Tensor, float_logits: Tensor, batch: Batch) -> Tensor:
    """Of the KL divergence from the float model."""
    chances, wanted = logits.softmax(-1, torch.float32), float_logits.softmax(-1, torch.float32)
    if batch.answers is None:
        return chances.sub_(wanted)
    # An answer that the float model only just gives would be lost to the least error, so it is taught as certain.
    likeliest = wanted.argmax(-1)
    right = likeliest == batch.answers
    wanted[right] = functional.one_hot(likeliest[right], wanted.shape[-1]).float()
    return chances.sub_(wanted).mul_(batch.scored[..., None])


def _rates(student: Simulation) -> dict[nn.Parameter, Tensor]:
    """How far each number may move in a step. Balancing has given every channel a size of its own."""
    rates = {}
    for module in student.modules():
        if isinstance(module, RoundedMatrix):
            rates[module.steps] = torch.tensor(_STEP_RATE if module.bits == 4 else _TABLE_RATE)
            rates[module.scales] = module.scales.abs() * _SCALE_RATE
        elif isinstance(module, Norm):
            rates |= {parameter: module.weight.abs() * _SCALE_RATE for parameter in module.parameters()}
    return rates


def _adam(parameter: nn.Parameter, moments: Tensor, step: int) -> Tensor:
    """Takes its gradient and gives its direction. torch.optim has no rate for each number."""
    gradient, parameter.grad = parameter.grad, None
    assert gradient is not None
    (mean, square), (first, second) = moments, _BETAS
    mean.lerp_(gradient, 1 - first)
    square.lerp_(gradient.square_().add_(1e-30), 1 - second)
    return torch.rsqrt(square, out=gradient).mul_(mean).mul_((1 - second**step) ** 0.5 / (1 - first**step))
