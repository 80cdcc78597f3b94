"""Everything that a run needs to carry on exactly, in one file beside the checkpoint."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from esptgpt.core.boards import Board, BoardChoice
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import write_atomically
from esptgpt.core.folder import ModelFolder
from esptgpt.core.shape import Shape
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.recipe import Recipe

FILE = "resume.safetensors"


@dataclass
class RunState:
    name: str  # Marks the checkpoints that are this run's own.
    replaces: str | None  # The fingerprint of the model that it was allowed to overwrite.
    files: list[str]
    digest: str  # Of the tokens.
    options: TrainOptions
    seed: int
    board: Board
    shape: Shape
    recipe: Recipe

    step: int = 0
    drawn: int = 0  # Batches, by all processes together.
    seconds: float = 0.0
    clock: float = 0.0  # The share of the time for steps that has been used.
    history: list[dict[str, Any]] = field(default_factory=list)
    judged_from: int = 0  # Of the history. Lengthening a run raises its rate, and for a while its loss.
    best_step: int = 0
    finished: bool = False

    @property
    def done(self) -> float:
        return min(1, max(self.clock, self.step / self.recipe.steps if self.recipe.steps else 0))

    def save(self, folder: ModelFolder, tensors: dict[str, Tensor]) -> None:
        on_cpu = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        write_atomically(folder.path / FILE, safetensors.torch.save(on_cpu, {"state": json.dumps(asdict(self))}))

    @classmethod
    def load(cls, folder: ModelFolder) -> tuple["RunState", dict[str, Tensor]]:
        path = folder.path / FILE
        if not path.exists():
            raise EsptgptError(f"There is no run to resume in {folder}.", "Leave out --resume to start one.")
        try:
            with safetensors.safe_open(path, "pt") as file:
                saved = json.loads(file.metadata()["state"])
            saved["options"]["board"] = BoardChoice(**saved["options"]["board"])
            for name, kind in {"options": TrainOptions, "board": Board, "shape": Shape, "recipe": Recipe}.items():
                saved[name] = kind(**saved[name])
            return cls(**saved), safetensors.torch.load(path.read_bytes())
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise EsptgptError(
                f"{path} is damaged.", f"Carry on from the checkpoint with `--from {folder} --overwrite`."
            ) from error
