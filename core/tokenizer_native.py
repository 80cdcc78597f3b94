"""The chip's tokenizer, built for the PC. It is the only encoder, so the two cannot disagree."""

import ctypes
from functools import cache

import numpy as np
from numpy.typing import NDArray

from esptgpt.core.errors import EsptgptError
from esptgpt.core.native import build, engine_folder

_STRUCT_WORDS = 16  # More than an esptgpt_tokenizer_t takes.


@cache
def _library() -> ctypes.CDLL:
    sources = [engine_folder() / name for name in ("esptgpt_tokenizer.c", "esptgpt_words.c")]
    library = ctypes.CDLL(str(build("tokenizer", sources, shared=True, include=[engine_folder()])))
    pointer, size = ctypes.c_void_p, ctypes.c_size_t
    library.esptgpt_tokenizer_open.argtypes = [pointer, pointer, size, ctypes.c_uint32]
    library.esptgpt_encode_verbatim.argtypes = [pointer, pointer, size, ctypes.c_bool, pointer, size]
    library.esptgpt_fold.argtypes = [pointer, pointer, size, pointer]
    library.esptgpt_encode_verbatim.restype = library.esptgpt_fold.restype = size
    return library


def damaged() -> EsptgptError:
    return EsptgptError("The model's tokenizer is damaged.", "Restore a copy, or train or import the model again.")


class Encoder:
    """Releases the GIL and changes nothing once open, so threads can share one."""

    def __init__(self, section: bytes, vocab: int) -> None:
        self._section = section  # The C code reads it in place.
        self._struct = (ctypes.c_uint64 * _STRUCT_WORDS)()
        if _library().esptgpt_tokenizer_open(self._struct, section, len(section), vocab):
            raise damaged()

    def __reduce__(self) -> tuple[type["Encoder"], tuple[bytes, int]]:
        # A copy of the struct would point into the original's section.
        return Encoder, (self._section, int.from_bytes(self._section[:2], "little"))

    def encode(self, text: bytes, starts_text: bool) -> NDArray[np.uint16]:
        tokens = np.empty(len(text) + 1, np.uint16)
        encode = _library().esptgpt_encode_verbatim
        count = encode(self._struct, text, len(text), starts_text, tokens.ctypes.data, len(tokens))
        return tokens[:count].copy()

    def fold(self, text: bytes) -> bytes:
        folded = ctypes.create_string_buffer(len(text) + 1)
        size = _library().esptgpt_fold(self._struct, text, len(text), folded)
        return folded.raw[:size]
