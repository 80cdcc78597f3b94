"""Tensors saved by PyTorch or safetensors, read without running anything that they hold."""

import pickle
import re
import warnings
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch

from esptgpt.core.errors import EsptgptError
from esptgpt.trainer.importers.assembly import Tensors
from esptgpt.trainer.importers.refusals import Settings, damaged, first_bytes, unsupported

_WRAPPERS = re.compile(r"^(_orig_mod\.|module\.|transformer\.|model\.)+")  # Of torch.compile, DDP and task heads.
_FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)


def load(path: Path) -> Settings:
    first_bytes(path)
    try:
        if path.suffix == ".safetensors":
            return Settings(path, safetensors.torch.load_file(path))
        with warnings.catch_warnings(action="ignore"):
            contents = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise anything.
        if isinstance(error, pickle.UnpicklingError) and (code := re.search(r"GLOBAL (\S+)", str(error))):
            raise EsptgptError(
                f"{path} asks to run {code[1]}, and importing never runs code from a file.",
                "Save it again with only tensors, numbers and text in it.",
            ) from error
        raise damaged(path, "it is cut short, or holds no PyTorch tensors") from error
    return Settings(path, contents)


def as_arrays(path: Path, state: Mapping[str, object]) -> Tensors:
    tensors: Tensors = {}
    for name, tensor in state.items():
        if not isinstance(name, str) or not isinstance(tensor, torch.Tensor) or tensor.is_meta or tensor.is_sparse:
            raise damaged(path, f"its {name!r:.60} is no tensor")
        if name.endswith(".weight") and tensor.dtype not in _FLOATS:
            raise unsupported(path, f"{str(tensor.dtype).removeprefix('torch.')} weights", "floats of 16 bits or more")
        tensors[_WRAPPERS.sub("", name)] = tensor.detach().float().numpy()
    return tensors
