"""Keeping the best weights of a run, and saving them so that nothing good is lost."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from esptgpt.core.checkpoint import Checkpoint, Dialogue, describe
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder
from esptgpt.core.samples import save_samples
from esptgpt.trainer.learner import Learner
from esptgpt.trainer.scoring import score_bigram
from esptgpt.trainer.state import RunState


def occupant(folder: ModelFolder, run_name: str) -> str | None:
    """The fingerprint of the model in the folder, unless there is none or it is that run's own."""
    if not folder.checkpoint_path.exists():
        return "quantized only" if folder.has_quantized() else None
    try:
        about = describe(folder.checkpoint_path)
    except EsptgptError:
        return "damaged"
    return None if about.notes.get("training", {}).get("run") == run_name else about.fingerprint


class Keeper:
    def __init__(self, folder: ModelFolder, learner: Learner, dialogue: Dialogue | None) -> None:
        self.folder, self.learner, self.dialogue = folder, learner, dialogue
        self.state: RunState = learner.state
        self.best: dict[str, Tensor] = {}
        self.samples = learner.corpus.samples()
        self.bigram = score_bigram(self.samples, learner.corpus.tokenizer)

    @property
    def holds_earlier_model(self) -> bool:
        """One that is to be overwritten stays until this run has finished."""
        return occupant(self.folder, self.state.name) is not None

    def remember(self) -> None:
        self.best = {name: weight.clone() for name, weight in self.learner.decoder.state_dict().items()}
        self.state.best_step = self.state.step

    def restore(self, tensors: dict[str, Tensor]) -> None:
        for name, live in self.learner.optimizer.state().items():
            live.copy_(tensors[name])
        self.best = {name.removeprefix("best."): value for name, value in tensors.items() if name.startswith("best.")}

    def save_state(self) -> None:
        if self.learner.hardware.leads:
            best = {f"best.{name}": weight for name, weight in self.best.items()}
            tokenizer = torch.frombuffer(bytearray(self.learner.corpus.tokenizer.to_bytes()), dtype=torch.uint8)
            self.state.save(self.folder, self.learner.optimizer.state() | best | {"tokenizer": tokenizer})

    def save_checkpoint(self, weights: dict[str, Tensor], figures: dict[str, Any], final: bool = False) -> None:
        state = self.state
        if not self.learner.hardware.leads or (self.holds_earlier_model and not final):
            return
        if occupant(self.folder, state.name) not in (None, state.replaces):
            raise EsptgptError(
                f"Another model was put in {self.folder} during this run.",
                "Add --resume --overwrite to replace it with this run's.",
            )
        notes = {
            "run": state.name,
            "seed": state.seed,
            "recipe": asdict(state.recipe),
            "steps": state.step,
            "seconds": round(state.seconds, 1),
            "history": state.history,
            "bigram_nats_per_byte": self.bigram.nats_per_byte,
            **figures,
        }
        arrays = {name: weight.to("cpu", torch.float32).numpy() for name, weight in weights.items()}
        tokenizer = self.learner.corpus.tokenizer
        checkpoint = Checkpoint(state.shape, tokenizer, arrays, state.board, self.dialogue, {"training": notes})
        self.folder.save(checkpoint)
        save_samples(self.folder, checkpoint, self.samples)
