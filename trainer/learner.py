"""A decoder with its optimizer, taking one step at a time."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.parallel import DistributedDataParallel

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.trainer.batches import UNSCORED, Batch
from esptgpt.trainer.context import shorten
from esptgpt.trainer.corpus import Corpus, Draw
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.hardware import Hardware
from esptgpt.trainer.optimizer import Optimizer
from esptgpt.trainer.state import RunState

_TAUGHT = 0.7  # The teacher's share of each target.


class Learner:
    def __init__(
        self, state: RunState, corpus: Corpus, hardware: Hardware, base: Checkpoint | None, teacher: Checkpoint | None
    ) -> None:
        self.state, self.corpus, self.hardware = state, corpus, hardware
        torch.manual_seed(state.seed)
        self.decoder = Decoder(state.shape, state.recipe.dropout)
        if base:
            weights = shorten(base, state.shape.context).weights
            self.decoder.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
        else:
            _initialise(self.decoder, state.recipe.embedding_size)
        self.decoder.to(hardware.device)
        self.optimizer = Optimizer(self.decoder, state.recipe, hardware.dtype)
        self.shared = DistributedDataParallel(self.decoder) if hardware.processes > 1 else None
        self.teacher = Decoder.from_checkpoint(teacher).to(hardware.device) if teacher else None

    def step(self, rate_factor: float) -> tuple[Tensor, int]:
        """The loss in nats a token, left on the device, and how many tokens all the processes took."""
        state, recipe, hardware = self.state, self.state.recipe, self.hardware
        first = state.drawn + hardware.rank * recipe.accumulate
        # Dropout follows from the batch's number, so a resumed run needs no saved generator.
        _generator(hardware.device).manual_seed((state.seed + 0x9E3779B1 * (first + 1)) % 2**63)
        settings = recipe.batch, state.shape.context, recipe.noise, state.done
        draws = [Draw(state.seed, first + offset, *settings) for offset in range(recipe.accumulate)]
        batches = [batch for draw in draws for batch in self.corpus.draw(draw)]
        scored = sum(batch.scored for batch in batches)
        if not self.decoder.training:
            self.decoder.train()
        losses = []
        for batch in batches:
            with self.shared.no_sync() if self.shared and batch is not batches[-1] else nullcontext():
                objective, loss = self._losses(batch)
                (objective * (batch.scored / scored)).backward()
            losses.append(loss.detach().float() * (batch.scored / scored))
        state.step += 1
        state.drawn += hardware.processes * recipe.accumulate
        self.optimizer.step(state.step, rate_factor)
        return torch.stack(losses).sum(), hardware.processes * sum(batch.inputs.numel() for batch in batches)

    def _losses(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """What is minimised, and the loss on the text itself."""
        with self.hardware.autocast():
            logits = (self.shared or self.decoder)(batch.inputs)
        guesses = logits.flatten(0, 1).log_softmax(-1, None if logits.is_cpu else torch.float32)
        targets = batch.targets.flatten()
        loss = functional.nll_loss(guesses, targets, reduction="none").float().sum() / batch.scored
        if self.teacher is None:
            return loss, loss
        with torch.no_grad(), self.hardware.autocast():
            taught = self.teacher(batch.inputs).flatten(0, 1).softmax(-1)
        disagreement = -((taught * guesses).sum(-1) * (targets != UNSCORED)).float().sum() / batch.scored
        return loss.lerp(disagreement, _TAUGHT), loss


def _generator(device: torch.device) -> torch.Generator:
    """torch.manual_seed seeds every kind of device, which is too slow for every step."""
    if device.type == "cuda":
        return torch.cuda.default_generators[device.index]
    return torch.mps._get_default_mps_generator() if device.type == "mps" else torch.default_generator


def _initialise(decoder: Decoder, embedding_size: float) -> None:
    """Each block starts by passing its input on unchanged, and a separate head by guessing evenly."""
    for name, weight in decoder.named_parameters():
        module, kind = name.split(".")[-2:]
        if kind == "bias" or module in ("out", "down", "head"):
            nn.init.zeros_(weight)
        elif module in ("qkv", "up"):
            nn.init.normal_(weight, std=weight.shape[1] ** -0.5)
        elif module in ("embedding", "positions"):
            nn.init.normal_(weight, std=embedding_size)
