"""The C engine as a library for this PC. The structures mirror firmware/engine/esptgpt.h."""

import ctypes
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_int, c_int32, c_size_t, c_uint32, c_void_p
from functools import cache

from esptgpt.core import native
from esptgpt.core.boards import Region
from esptgpt.core.errors import EsptgptError
from esptgpt.core.file_layout import Bytes, Image, aligned_bytes
from esptgpt.core.files import package_folder

OK, NO_MEMORY = 0, 8
MEMORY_KINDS = {"static": 0, "heap": 0, "word": 1, "psram": 2}


class SamplingSettings(Structure):
    _fields_ = tuple(
        (name, c_uint32)
        for name in (
            "tokens",
            "temperature",
            "top_k",
            "top_p",
            "repeat_penalty",
            "repeat_window",
            "seed",
            "ignore_stop",
        )
    )


class Info(Structure):
    _fields_ = tuple(
        (name, c_uint32)
        for name in (
            *("file_bytes", "checksum", "parameters", "bits", "vocab", "layers", "width", "context"),
            *("answers_questions", "rejected_kernels", "prompt_tokens", "generated", "confidence"),
            *("flash_bytes", "psram_bytes"),
        )
    )


class Gpt(Structure):
    _fields_ = (("sampling", SamplingSettings), ("info", Info), ("kernels", c_char_p), ("state", c_void_p))


class _Segment(Structure):
    _fields_ = (("data", c_void_p), ("offset", c_size_t), ("size", c_size_t), ("words_only", c_bool))


class _Region(Structure):
    _fields_ = (("data", c_void_p), ("size", c_size_t), ("kind", c_int))


class _Config(Structure):
    _fields_ = (
        ("segments", POINTER(_Segment)),
        ("segment_count", c_size_t),
        ("regions", POINTER(_Region)),
        ("region_count", c_size_t),
        ("context", c_uint32),
        ("prompt_bytes", c_uint32),
        ("share", c_void_p),
        ("cores", c_void_p),
    )


Observer = CFUNCTYPE(None, c_char_p, c_int32, c_int32, c_size_t)
Predictor = CFUNCTYPE(None, POINTER(ctypes.c_uint16), c_uint32, POINTER(c_int32))


@cache
def library() -> ctypes.CDLL:
    sources = [*native.engine_sources(), package_folder("firmware") / "binding" / "binding.c"]
    engine = ctypes.CDLL(str(native.build("engine", sources, ["-fvisibility=hidden"], shared=True)))
    gpt = POINTER(Gpt)
    for name, result, arguments in (
        ("open", c_int, (gpt, POINTER(_Config), c_bool, c_void_p)),
        ("explain", c_char_p, (c_int,)),
        ("prompt", c_int, (gpt, c_char_p, c_bool)),
        ("next", c_char_p, (gpt, c_void_p)),
        ("logits", None, (gpt, c_void_p, c_uint32, c_void_p)),
        ("digest", c_uint32, (gpt, c_bool)),
        ("use_portable_kernels", None, (gpt,)),
    ):
        function = getattr(engine, f"binding_{name}")
        function.restype, function.argtypes = result, arguments
    return engine


class Instance:
    """An `esptgpt_t` and the memory that it points into. With an observer, the model is only laid out."""

    def __init__(
        self,
        model: Bytes,
        regions: Sequence[Region],
        context: int = 0,
        *,
        prompt_bytes: int = 0,
        two_cores: bool = False,
        observer: object = None,
    ) -> None:
        self.gpt = Gpt()
        blocks = [aligned_bytes(region.size) for region in regions]
        self._memory = (model, blocks)
        given = (_Region * len(blocks))()
        for index, (region, block) in enumerate(zip(regions, blocks, strict=True)):
            given[index] = _Region(block.ctypes.data, block.size, MEMORY_KINDS[region.kind])
        config = _Config(ctypes.pointer(_Segment(model.ctypes.data, 0, model.size)), 1, given, len(given))
        config.context, config.prompt_bytes = context, prompt_bytes
        self.status: int = library().binding_open(self.gpt, config, two_cores, observer)

    def require_open(self) -> "Instance":
        if self.status != OK:
            reason = library().binding_explain(self.status).decode()
            raise EsptgptError(f"The engine cannot open this model: {reason}.", "Run `esptgpt quantize` again.")
        return self


def ample_memory(image: Image) -> list[Region]:
    """More than any window needs, which costs nothing while it is untouched."""
    header = image.header
    cache_bytes = 2 * header.layers * header.kv_heads * (header.head_size + 4) * (header.context + 15)
    return [Region("memory", "heap", image.data.size + cache_bytes + (16 << 20))]
