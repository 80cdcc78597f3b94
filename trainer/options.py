"""What a user may ask of a training run."""

from dataclasses import dataclass, field
from typing import Any

from esptgpt.core.boards import BoardChoice
from esptgpt.core.errors import EsptgptError
from esptgpt.core.shape import LIMITS

DEFAULT_MINUTES = 2.0
CHOICES = {
    "fit": ("sram", "flash"),
    "preset": ("classic", "llmcpp", "bigram"),
    "tokenizer": ("bpe", "char"),
    "layout": ("text", "lines"),
    "optimizer": ("muon", "adamw"),
    "device": ("cpu", "cuda", "mps"),
}
SHAPE_OPTIONS = ("layers", "width", "heads", "kv_heads", "hidden", "context")
RANGES = {
    **{name: (1, LIMITS[name]) for name in SHAPE_OPTIONS},
    "layers": (0, LIMITS["layers"]),
    "context": (4, LIMITS["context"]),
    "vocab": (2, LIMITS["vocab"]),
    "minutes": (0.01, 100_000),
    "steps": (1, 10**9),
    "seed": (0, 2**32 - 1),
    "batch": (1, 4096),
    "accumulate": (1, 1024),
    "learning_rate": (1e-8, 1e6),
    "warmup": (0, 10**9),
    "weight_decay": (0, 10),
    "dropout": (0, 0.9),
    "clip": (0, 1e6),
}


@dataclass(frozen=True)
class TrainOptions:
    """Named as on the command line. None leaves a setting to be chosen from the board, the text and the time."""

    board: BoardChoice = field(default_factory=BoardChoice)
    fit: str | None = None
    minutes: float | None = None
    steps: int | None = None  # Given both, the run ends at whichever comes first.
    seed: int | None = None
    preset: str | None = None
    base: str | None = None  # --from: the model to fine-tune.
    teacher: str | None = None

    encoding: str | None = None
    layout: str | None = None
    validation: str | None = None  # A file to validate on, so that none of the data is held out.
    tokenizer: str | None = None
    vocab: int | None = None
    unknown_answer: str | None = None

    layers: int | None = None
    width: int | None = None
    heads: int | None = None
    kv_heads: int | None = None
    hidden: int | None = None
    context: int | None = None

    optimizer: str | None = None
    learning_rate: float | None = None
    warmup: int | None = None
    weight_decay: float | None = None
    dropout: float | None = None
    clip: float | None = None
    batch: int | None = None
    accumulate: int | None = None
    device: str | None = None

    def __post_init__(self) -> None:
        for name, value in self.given(*CHOICES).items():
            if value.lower() not in CHOICES[name]:
                raise EsptgptError(f"{flag(name)} cannot be {value!r}.", f"Use one of {', '.join(CHOICES[name])}.")
            object.__setattr__(self, name, value.lower())
        for name, value in self.given(*RANGES).items():
            least, most = RANGES[name]
            if not least <= value <= most:
                raise EsptgptError(f"{flag(name)} cannot be {value}.", f"Use {least} to {most}.")
        if self.base and (fixed := self.given("preset", "fit", "tokenizer", "vocab", *SHAPE_OPTIONS[:-1])):
            raise EsptgptError("--from keeps that model's shape and tokenizer.", f"Leave out {flags(fixed)}.")
        if self.teacher and (fixed := self.given("tokenizer", "vocab")):
            raise EsptgptError("A student uses its teacher's tokenizer.", f"Leave out {flags(fixed)}.")

    def given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name)) is not None}


def flag(name: str) -> str:
    return "--from" if name == "base" else f"--{name.replace('_', '-')}"


def flags(settings: dict[str, Any]) -> str:
    return " and ".join(map(flag, settings))
