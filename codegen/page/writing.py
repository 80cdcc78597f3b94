"""`inspect`: from a model folder and a prompt to one self-contained HTML page."""

import os
from pathlib import Path

from esptgpt.codegen.rendering import render
from esptgpt.core.boards import BoardChoice
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import user_path, write_atomically
from esptgpt.core.folder import ModelFolder, ModelName
from esptgpt.core.planning import THE_MODELS_BOARD, plan_folder


def write_page(
    out: str | os.PathLike[str],
    model: ModelName = None,
    prompt: str | None = None,
    *,
    bits: int | None = None,
    board: BoardChoice = THE_MODELS_BOARD,
    overwrite: bool = False,
) -> Path:
    """Without a prompt, the model writes one. Without `bits`, the latest quantized file is shown, if there is any."""
    path, folder = user_path(out), ModelFolder.find(model)
    if path.is_dir():
        raise EsptgptError(f"{path} is a folder.", f"Name a file, such as --out {path / 'model.html'}.")
    if path.exists() and not overwrite:
        raise EsptgptError(f"{path} already exists.", "Add --overwrite to replace it, or give --out another name.")
    file = folder.quantized(bits) if bits is not None or folder.has_quantized() else None
    if file and not folder.checkpoint_path.exists():
        raise EsptgptError(
            f"{folder} holds only a quantized file, and the page compares that with the float model.",
            f"Put its {folder.checkpoint_path.name} beside it.",
        )
    plan, _ = plan_folder(folder, board, bits)

    from esptgpt.codegen.page.contents import page_contents  # Only now, so that no refusal waits for PyTorch.

    contents = page_contents(folder, folder.load(), file, plan, prompt)
    write_atomically(path, render("page/page.html", contents=contents))
    return path
