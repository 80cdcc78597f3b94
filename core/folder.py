"""The model folder that the commands share."""

import os
from dataclasses import dataclass
from pathlib import Path

from esptgpt.core.boards import Board
from esptgpt.core.checkpoint import Checkpoint, Description, describe
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import package_folder, user_path
from esptgpt.core.model_file import ModelFile

CHECKPOINT = "checkpoint.safetensors"


def shipped_models() -> list[str]:
    return sorted(path.parent.name for path in package_folder("models").glob(f"*/{CHECKPOINT}"))


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    shipped: bool = False

    @classmethod
    def find(cls, model: "ModelName" = None) -> "ModelFolder":
        """`model`, else $GPT_MODEL_PATH, else ./model. A shipped model's name serves unless such a folder exists."""
        if isinstance(model, ModelFolder):
            return model
        name = os.fspath(model or os.environ.get("GPT_MODEL_PATH") or "model")
        path = user_path(name)
        if name in shipped_models() and not path.is_dir():
            return cls(package_folder("models") / name, shipped=True)
        if path.is_file():
            raise EsptgptError(f"{path} is a file, not a model folder.", "Give --model a folder.")
        return cls(path)

    def __str__(self) -> str:
        return self.path.name if self.shipped else str(self.path)

    @property
    def checkpoint_path(self) -> Path:
        return self.path / CHECKPOINT

    def quantized_path(self, bits: int) -> Path:
        return self.path / f"int{bits}.esptgpt"

    def describe(self) -> Description:
        return describe(self._existing_checkpoint())

    def load(self) -> Checkpoint:
        return Checkpoint.load(self._existing_checkpoint())

    def require_writable(self) -> None:
        if self.shipped:
            raise EsptgptError(f"{self} is a ready-made model, which is read-only.", "Give --model another folder.")

    def require_vacant(self, overwrite: bool) -> None:
        """Call this before the work that ends in a new checkpoint."""
        self.require_writable()
        if not overwrite and (self.checkpoint_path.exists() or self._quantized_paths()):
            raise EsptgptError(
                f"{self} already holds a model.", "Add --overwrite to replace it, or give --model another folder."
            )

    def board(self) -> Board:
        """The one that the model is meant for; a folder may also hold a quantized file alone."""
        return self.describe().board if self.checkpoint_path.exists() else Board()

    def has_quantized(self, bits: int | None = None) -> bool:
        return self.quantized_path(bits).exists() if bits else bool(self._quantized_paths())

    def quantized(self, bits: int | None = None) -> ModelFile:
        """The file of that width, or else the latest; never one that was made from other weights."""
        if bits not in (None, 4, 8):
            raise EsptgptError(f"There are no {bits}-bit model files.", "Use --bits 4 or --bits 8.")
        paths = [path for path in self._quantized_paths() if bits is None or path == self.quantized_path(bits)]
        quantize = f"Run `esptgpt quantize --bits {bits or 4}`."
        if not paths:
            self._existing_checkpoint()
            raise EsptgptError(f"{self} has no {f'{bits}-bit' if bits else 'quantized'} model yet.", quantize)
        # Installing gives shipped files arbitrary times, so there the smallest wins.
        file = ModelFile.read(paths[0] if self.shipped else max(paths, key=lambda path: path.stat().st_mtime_ns))
        if self.checkpoint_path.exists() and file.source != self.describe().fingerprint:
            raise EsptgptError(f"{file.path} was made from earlier weights than those now in {self}.", quantize)
        return file

    def save(self, checkpoint: Checkpoint) -> None:
        """Replace the checkpoint, and only then remove what was made from the old one."""
        self.require_writable()
        checkpoint.save(self.checkpoint_path)
        for path in self._quantized_paths():
            path.unlink()

    def _quantized_paths(self) -> list[Path]:
        return [path for bits in (4, 8) if (path := self.quantized_path(bits)).exists()]

    def _existing_checkpoint(self) -> Path:
        if not self.checkpoint_path.exists():
            if str(self.path) in shipped_models():
                raise EsptgptError(
                    f"The folder {self} holds no model, and hides the ready-made one of that name.",
                    "Rename it, or run the command from another folder.",
                )
            raise EsptgptError(
                f"There is no model in {self}.", "Run `esptgpt train` or `esptgpt import`, or try `--model stories`."
            )
        return self.checkpoint_path


ModelName = ModelFolder | str | os.PathLike[str] | None
