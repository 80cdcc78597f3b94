"""The model that suits a board, an amount of text and a length of time."""

from collections.abc import Iterator
from typing import Any

from esptgpt.core.boards import Board
from esptgpt.core.errors import EsptgptError
from esptgpt.core.plan import plan_shape
from esptgpt.core.shape import Shape
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.options import SHAPE_OPTIONS, TrainOptions
from esptgpt.trainer.recipe import PRESETS, operations_per_token

# Layers, width and feed-forward width, by size. Multiples of 32 waste nothing on the chip.
LADDER = (
    (1, 32, 64), (2, 32, 128), (2, 64, 128), (2, 64, 256), (3, 64, 256), (4, 64, 256), (3, 96, 256), (4, 96, 192),
    (4, 96, 256), (4, 96, 320), (4, 96, 384), (4, 128, 384), (4, 128, 512), (6, 128, 512), (4, 192, 768),
    (6, 192, 768), (6, 256, 1024), (8, 256, 1024), (8, 320, 1280), (8, 384, 1536), (10, 448, 1792), (12, 512, 2048),
)  # fmt: skip
_ALWAYS_WORTH_IT = (2, 64, 128)
_TOKENS_A_WEIGHT = 12  # With fewer, a smaller model trained for longer does better.
_WEIGHTS_A_TOKEN = 3  # With more for each token of text, a model only learns it by heart sooner.


def wants_sram(options: TrainOptions) -> bool:
    by_hand = options.preset or options.given("layers", "width", "hidden")
    return options.fit == "sram" or not (options.fit or by_hand)


def choose_vocab(options: TrainOptions, board: Board, text_bytes: int, sample: str) -> int:
    """More tokens carry more text a step and a token, but each must be seen often, and costs a row of the head."""
    if vocab := options.vocab or PRESETS[options.preset].get("vocab"):
        return vocab
    if wants_sram(options) and board.reserve_kb >= 100:
        return 512
    large_alphabet = len(set(sample)) > 500
    if text_bytes < 2_000_000 and not large_alphabet:
        return 512
    return 1024 if wants_sram(options) else 2048


def choose_shape(
    options: TrainOptions, board: Board, tokenizer: Tokenizer, contexts: list[int], tokens: int, operations: float
) -> Shape:
    """The largest on the ladder that is worth training and that fits, with one of `contexts`."""
    shapes = [shape for context in contexts for shape in _candidates(options, tokenizer.vocab, context)]

    def worthwhile(shape: Shape) -> bool:
        weights = shape.parameters - shape.vocab * shape.width
        enough_time = operations / operations_per_token(shape) >= _TOKENS_A_WEIGHT * weights
        small = (shape.layers, shape.width, shape.hidden) in LADDER[: LADDER.index(_ALWAYS_WORTH_IT) + 1]
        return small or (enough_time and weights <= _WEIGHTS_A_TOKEN * tokens)

    shapes = list(filter(worthwhile, shapes)) or [shape for shape in shapes if shape.width == shapes[0].width][:1]
    # Half the context is worth giving up for a third more weights, but not for fewer.
    shapes.sort(key=lambda shape: -shape.parameters * shape.context**0.4)
    plans = [plan_shape(shape, board, tokenizer_bytes=len(tokenizer.to_bytes())) for shape in shapes]
    fitting = [plan for plan in plans if plan.fits]
    if not fitting:
        plans[-1].require_fit()
    in_sram = [plan for plan in fitting if plan.in_sram]
    if options.fit == "sram" and not in_sram:
        raise EsptgptError(
            f"Such a model, of {shapes[-1].parameters:,} parameters or more, does not fit the SRAM of an {board}.",
            "Lower --width, --layers, --vocab or --context, or use --fit flash.",
        )
    return ((wants_sram(options) and in_sram) or fitting)[0].shape


def _candidates(options: TrainOptions, vocab: int, context: int) -> Iterator[Shape]:
    preset = {name: value for name, value in PRESETS[options.preset].items() if name in Shape.__dataclass_fields__}
    given: dict[str, Any] = preset | options.given(*SHAPE_OPTIONS) | {"vocab": vocab}
    for layers, width, hidden in LADDER:
        if "width" in given:
            hidden = 4 * given["width"]
        width = given.get("width", width)
        heads = given.get("heads") or _usual_heads(width, given.get("kv_heads", 1))
        if width % (2 * heads) and "width" in given:
            raise EsptgptError(
                f"A width of {width} cannot be split among {heads} heads.", f"Make --width a multiple of {2 * heads}."
            )
        chosen = {"layers": layers, "width": width, "hidden": hidden, "context": context, "heads": heads}
        # One key and value for all the heads keeps the cache, which must be in RAM, small.
        chosen |= {"kv_heads": heads if "positions" in preset else 1, "head_size": 2 * max(1, width // (2 * heads))}
        yield Shape(**{"tied": False, **chosen, **given})


def _usual_heads(width: int, kv_heads: int) -> int:
    head_size = 16 if width <= 32 else 32 if width <= 192 else 64
    counts = [heads for heads in range(kv_heads, 65, kv_heads) if width % (2 * heads) == 0]
    return min(counts, key=lambda heads: abs(heads - width / head_size), default=kv_heads)
