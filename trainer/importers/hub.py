"""Fetching a model's files from the Hugging Face hub, into its usual cache."""

import re
from collections.abc import Sequence
from pathlib import Path

from esptgpt.core.errors import EsptgptError

_NAME = re.compile(r"(?:https://huggingface\.co/)?(\w[\w.-]*/\w[\w.-]*)(?:/|/tree/main)?")
_FILE_ENDINGS = (".bin", ".gguf", ".json", ".model", ".pkl", ".pt", ".pth", ".safetensors")


def name_in(source: str) -> str | None:
    """The OWNER/NAME that `source` gives, unless it looks like a mistyped path, which must not leave this machine."""
    found = _NAME.fullmatch(source)
    if not found or source.lower().endswith(_FILE_ENDINGS) or Path(source).exists():
        return None
    return None if found[1] == source and Path(source).parent.is_dir() else found[1]


def download(name: str, files: Sequence[str]) -> Path:
    """The folder that then holds those of the files that the model has."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, allow_patterns=list(files)))
    except Exception as error:  # The client lets through the errors of its network libraries.
        raise EsptgptError(
            f"There is no folder {name}, and the Hugging Face hub did not give that model ({type(error).__name__}).",
            "Check the name, the network and the free disk space. For a private or gated model, run `hf auth login`.",
        ) from error
