"""Telling what kind of model a source is, and reading it."""

import os
import re
from functools import partial
from pathlib import Path

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import user_path
from esptgpt.trainer.importers import hub, hugging_face, llama2c
from esptgpt.trainer.importers.refusals import first_bytes

Source = str | os.PathLike[str]

_TORCH_SIGNATURES = (b"PK\3\4", b"\x80\2\x8a\x0a")  # A zip archive, or the pickle of older versions.
_SINGLE_FILES = ("*.gguf", "*.pt", "*.bin")
_PART_OF_FOLDER = re.compile(r"config\.json|.+\.index\.json|(pytorch_)?model-\d+-of-\d+\.\w+")


def read_model(source: Source, tokenizer: Source | None = None) -> Checkpoint:
    """The model exactly as it is, from a file, a folder or a name on the Hugging Face hub."""
    path = user_path(source)
    tokenizer_path = user_path(tokenizer) if tokenizer else None
    if name := hub.name_in(os.fspath(source)):
        return hugging_face.read(partial(hub.download, name), tokenizer_path)
    if not path.exists():
        raise EsptgptError(
            f"There is no file or folder {path}.", "Check the path. A model on the Hugging Face hub is OWNER/NAME."
        )
    if path.is_dir() and not (path / "config.json").exists():
        path = _only_model_in(path)
    if _PART_OF_FOLDER.fullmatch(path.name) and path.is_file():
        path = path.parent
    if path.is_dir():
        return hugging_face.read(lambda _: path, tokenizer_path)
    if path.name.startswith("pytorch_model") or path.suffix == ".safetensors":
        return hugging_face.read(lambda _: path.parent, tokenizer_path, weights=path)
    start = first_bytes(path)
    # These two readers bring libraries that are slow to load.
    if start.startswith(b"GGUF"):
        from esptgpt.trainer.importers import gguf_file

        return gguf_file.read(path, tokenizer_path)
    if start.startswith(_TORCH_SIGNATURES):
        from esptgpt.trainer.importers import training_checkpoint

        return training_checkpoint.read(path, tokenizer_path)
    return llama2c.read(path, tokenizer_path)


def _only_model_in(folder: Path) -> Path:
    models = sorted(path for pattern in _SINGLE_FILES for path in folder.glob(pattern) if not path.match("tok*.bin"))
    if len(models) > 1:
        names = ", ".join(path.name for path in models)
        raise EsptgptError(f"{folder} holds several models: {names}.", "Give the file of one.")
    return models[0] if models else folder
