"""How a model is trained: chosen from its size, the text and the time, unless a preset or the user says."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

from esptgpt.core.shape import Shape
from esptgpt.trainer.options import DEFAULT_MINUTES, TrainOptions

_CLASSIC_BLOCK = {"positions": "learned", "norm": "layer", "biases": True, "layers": 4, "width": 128, "context": 64}
PRESETS: dict[str | None, dict[str, Any]] = {
    None: {},
    "classic": {
        **_CLASSIC_BLOCK,
        **{"heads": 4, "activation": "gelu", "tied": True, "tokenizer": "char"},
        **{"optimizer": "adamw", "learning_rate": 1e-3, "batch": 12},
    },
    "llmcpp": {
        **_CLASSIC_BLOCK,
        **{"heads": 2, "activation": "relu", "tokenizer": "bpe", "vocab": 2048},
        **{"optimizer": "adamw", "learning_rate": 5e-4, "batch": 32, "dropout": 0.05},
    },
    "bigram": {"layers": 0, "width": 64, "context": 16},
}
MOST_EPOCHS = {"text": 40, "fine-tuning": 8, "pairs": 150}
LEAST_STEPS = {"text": 200, "fine-tuning": 40, "pairs": 1200}


@dataclass(frozen=True)
class Recipe:
    steps: int | None  # The run ends after this many steps,
    seconds: float | None  # or this much time, whichever is first.
    batch: int  # Windows of text, or pairs, that a process takes at once,
    accumulate: int  # and how many such batches make a step.
    optimizer: str
    learning_rate: float
    embedding_size: float  # Of a typical element, which its rate is in proportion to.
    warmup: int
    steady: float  # The share of the run before the rate starts to fall.
    weight_decay: float
    dropout: float
    noise: float  # The share of input tokens that are swapped for others, so that the text cannot be learnt by heart.
    clip: float
    stops_early: bool

    def rate_factor(self, step: int, progress: float) -> float:
        return min(1, step / max(self.warmup, 1), (1 - progress) / (1 - self.steady) + 0.01)


@dataclass(frozen=True)
class Workload:
    """What there is to learn, and with how much computing."""

    kind: str  # A key of MOST_EPOCHS.
    tokens: int
    row: int  # Tokens in a window of text, or in a typical pair.
    operations: float
    processes: int


def budget_seconds(options: TrainOptions) -> float:
    """A run of so many steps gets the model that the default time would."""
    return 60 * (options.minutes or DEFAULT_MINUTES)


def operations_per_token(shape: Shape) -> float:
    """For a training step, with the work between the matrix products counted as what it costs a CPU."""
    block = 6 * sum(map(math.prod, shape.block_matrices().values())) + 16 * shape.context * shape.query_width
    return shape.layers * (block + 1500 * shape.width) + shape.vocab * (6 * shape.width + 400)


def choose_recipe(options: TrainOptions, shape: Shape, work: Workload, embedding_size: float | None) -> Recipe:
    names = [field.name for field in fields(Recipe) if hasattr(options, field.name)]
    given = {name: value for name, value in PRESETS[options.preset].items() if name in names} | options.given(*names)

    affordable = work.operations / operations_per_token(shape)
    planned = min(affordable, MOST_EPOCHS[work.kind] * work.tokens)
    # The best batch grows slowly with the length of the run, and Muon's own cost sets a floor under it.
    step_tokens = max(1024 * (planned / 1e6) ** 0.4, 6 * shape.width, 512)
    batch = given.get("batch") or max(2, round(step_tokens / work.row / work.processes / (options.accumulate or 1)))
    step_tokens = batch * work.row * work.processes * (options.accumulate or 1)
    steps = options.steps or max(round(MOST_EPOCHS[work.kind] * work.tokens / step_tokens), LEAST_STEPS[work.kind])
    timed = options.minutes or not options.steps
    planned = min(affordable if timed else math.inf, steps * step_tokens)

    # 0 while the text is new or the model too small to memorise it; 1 when it would learn it by heart.
    repetition = math.log2(max(planned / work.tokens / 3, 1)) * min(1, shape.parameters / work.tokens) ** 0.5
    risk = 0 if work.kind == "pairs" or options.preset else min(repetition / 3, 1)
    muon = given.get("optimizer", "muon") == "muon"
    rate = 0.04 * min(1, (350 * step_tokens / planned) ** 0.35) if muon else 0.25 / max(shape.width, 80)
    recipe = Recipe(
        steps=steps,
        seconds=budget_seconds(options) if timed else None,
        batch=batch,
        accumulate=1,
        optimizer="muon",
        learning_rate=rate * {"fine-tuning": 0.08, "pairs": 0.7}.get(work.kind, 1),
        embedding_size=embedding_size or (1 if muon and not shape.tied else 0.02),
        warmup=10 if muon else min(100, steps // 10),
        steady=0.4 - 0.3 * risk,
        weight_decay=0 if work.kind == "fine-tuning" else 0.02 + 0.2 * risk if muon else 0.1,
        dropout=0.1 if work.kind == "pairs" else round(0.15 * risk, 2),
        noise=round(0.06 * risk, 3),
        clip=0 if muon else 1,
        stops_early=not options.steps and work.kind != "pairs",
    )
    return replace(recipe, **given)
