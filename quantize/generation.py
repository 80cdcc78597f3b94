"""Opening a folder's model for generating on the PC, at any width."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder, ModelName
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import plan_file
from esptgpt.core.quantized import Matrix, Norm, QuantizedModel


def open_engine(model: ModelName = None, bits: int | None = None, context: int | None = None) -> Engine:
    """By default the latest quantized file, else float. The window is the board's, so that the text is the board's."""
    folder = ModelFolder.find(model)
    if bits not in (None, 4, 8, 32):
        raise EsptgptError(f"There are no {bits}-bit models.", "Use --bits 4, 8 or 32.")
    if bits == 32 or (bits is None and not folder.has_quantized()):
        return _float_engine(folder.load(), context)
    file = folder.quantized(bits)
    return Engine(file, plan_file(file, folder.board(), context).context)


def _float_engine(checkpoint: Checkpoint, context: int | None) -> Engine:
    """The engine tokenizes, samples and answers as ever, on a model without layers whose logits PyTorch replaces."""
    import torch

    from esptgpt.trainer.decoder import Decoder

    decoder = Decoder.from_checkpoint(checkpoint).requires_grad_(False)

    def predict(tokens: NDArray[np.uint16]) -> NDArray[np.float32]:
        return decoder(torch.tensor(tokens, dtype=torch.long)[None])[0, -1].numpy()

    shape = replace(checkpoint.shape, layers=0, windows=(), width=1, positions="rotary", head_size=2, tied=True)
    nothing = Matrix(np.zeros((shape.vocab, 1), np.int8), np.ones(shape.vocab, np.float32), 8)
    norm = Norm(np.ones(1, np.float32))
    model = QuantizedModel(shape, checkpoint.tokenizer, 32, nothing, None, [], norm, None, 1, "", checkpoint.dialogue)
    return Engine(ModelFile.pack(model), checkpoint.shape.checked_context(context), predict=predict)
