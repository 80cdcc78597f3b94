"""Running a quantized model on the PC, with the very C code that a board runs."""

import ctypes
import secrets
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from esptgpt.core.binding import OK, Info, Instance, Predictor, SamplingSettings, ample_memory, library
from esptgpt.core.boards import Region
from esptgpt.core.errors import EsptgptError
from esptgpt.core.model_file import ModelFile
from esptgpt.core.packing import ONE
from esptgpt.core.sampling import Sampling

PROMPT_BYTES = 1 << 20
DEFAULTS = Sampling()

Predict = Callable[[NDArray[np.uint16]], NDArray[np.float32]]


class Engine:
    """One text at a time. It releases the GIL, so give each thread an engine of its own.

    `regions` and `two_cores` play a board's memory and cores, which change no result. `predict` replaces the
    model's logits with its own, given the tokens in the window.
    """

    def __init__(
        self,
        file: ModelFile,
        context: int | None = None,
        *,
        regions: Sequence[Region] | None = None,
        two_cores: bool = False,
        predict: Predict | None = None,
    ) -> None:
        self.file = file
        self._instance = Instance(
            file.image.data,
            regions or ample_memory(file.image),
            file.shape.checked_context(context),
            prompt_bytes=0 if regions else PROMPT_BYTES,
            two_cores=two_cores,
        ).require_open()
        self._gpt = self._instance.gpt
        self._defaults = bytes(self._gpt.sampling)
        self._predict = predict

    @property
    def info(self) -> Info:
        return self._gpt.info

    def generate(self, prompt: str = "", sampling: Sampling = DEFAULTS, *, afresh: bool = True) -> Iterator[str]:
        """The continuation, or the answer to a question, in pieces of whole characters."""
        self._gpt.sampling = SamplingSettings.from_buffer_copy(self._defaults)
        for name, value in {"seed": secrets.randbits(32), **sampling.for_engine()}.items():
            setattr(self._gpt.sampling, name, value)
        text = prompt.encode(errors="replace").replace(b"\0", b"")
        if library().binding_prompt(self._gpt, text, afresh) != OK:
            raise EsptgptError(f"A prompt of {len(text):,} bytes is too long.", f"Keep it within {PROMPT_BYTES:,}.")
        return self._pieces()

    def more(self, sampling: Sampling = DEFAULTS) -> Iterator[str]:
        """Go on from where the latest text ended."""
        return self.generate("", sampling, afresh=False)

    def logits(self, tokens: ArrayLike) -> NDArray[np.float32]:
        """[time, vocab], from a fresh context. With rotary positions the window slides; learned ones end with it."""
        numbers, shape = np.asarray(tokens), self.file.shape
        if numbers.ndim != 1 or not ((numbers >= 0) & (numbers < shape.vocab)).all():
            raise ValueError(f"tokens must be a sequence of numbers below {shape.vocab}")
        if shape.positions == "learned" and numbers.size > self.info.context:
            raise ValueError(f"{numbers.size} tokens exceed the context of {self.info.context}")
        numbers = np.ascontiguousarray(numbers, np.uint16)
        logits = np.empty((numbers.size, shape.vocab), np.float32)
        library().binding_logits(self._gpt, numbers.ctypes.data, numbers.size, logits.ctypes.data)
        return logits

    def use_portable_kernels(self) -> None:
        library().binding_use_portable_kernels(self._gpt)

    def _pieces(self) -> Iterator[str]:
        step, gpt = library().binding_next, ctypes.pointer(self._gpt)
        failures: list[BaseException] = []

        def predict(tokens: ctypes.Array[ctypes.c_uint16], count: int, logits: ctypes.Array[ctypes.c_int32]) -> None:
            assert self._predict
            try:
                predicted = self._predict(np.ctypeslib.as_array(tokens, (count,)))
                np.ctypeslib.as_array(logits, predicted.shape)[:] = np.rint(predicted * ONE).clip(-(2**30), 2**30)
            except BaseException as failure:  # It cannot pass through C, and ctypes would swallow even Ctrl-C.
                failures.append(failure)

        predictor = Predictor(predict) if self._predict else None
        while (piece := step(gpt, predictor)) is not None and not failures:
            if piece:
                yield piece.decode()
        if failures:
            raise failures[0]
