"""Opening a folder's model for generating on the PC, at any width."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.engine import Engine, Predict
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
        checkpoint = folder.load()
        return _float_engine(checkpoint, checkpoint.shape.checked_context(context))
    file = folder.quantized(bits)
    return Engine(file, plan_file(file, folder.board(), context).context)


def _float_predictor(checkpoint: Checkpoint, context: int) -> Predict:
    """A window that has grown by a token costs only that token; one that has slid is read again."""
    import torch

    from esptgpt.trainer.decoder import Decoder
    from esptgpt.trainer.sampler import CachedDecoder

    cached = CachedDecoder(Decoder.from_checkpoint(checkpoint), 1, context)
    held: list[int] = []

    def predict(window: NDArray[np.uint16]) -> NDArray[np.float32]:
        tokens = window.tolist()
        start = len(held) if tokens[:-1] == held else 0
        held.clear()  # An interrupted reading leaves a cache that belongs to neither text.
        logits = cached.read(torch.tensor([tokens[start:]]), start)
        held.extend(tokens)
        return logits[0].numpy()

    return predict


def _float_engine(checkpoint: Checkpoint, context: int) -> Engine:
    """The engine tokenizes, samples and answers as ever, on a model without layers whose logits PyTorch replaces."""
    shape = replace(checkpoint.shape, layers=0, windows=(), width=1, positions="rotary", head_size=2, tied=True)
    nothing = Matrix(np.zeros((shape.vocab, 1), np.int8), np.ones(shape.vocab, np.float32), 8)
    norm = Norm(np.ones(1, np.float32))
    model = QuantizedModel(shape, checkpoint.tokenizer, 32, nothing, None, [], norm, None, 1, "", checkpoint.dialogue)
    return Engine(ModelFile.pack(model), context, predict=_float_predictor(checkpoint, context))
