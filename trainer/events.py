"""What a training run tells its caller. Losses are in nats a byte, which compare across tokenizers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from esptgpt.core.boards import Board
from esptgpt.core.shape import Shape
from esptgpt.trainer.recipe import Recipe


@dataclass(frozen=True)
class Notice:
    text: str
    warning: bool = False


@dataclass(frozen=True)
class Reading:
    files: tuple[Path, ...]


@dataclass(frozen=True)
class Setup:
    data: str
    shape: Shape
    board: Board
    recipe: Recipe
    hardware: str


@dataclass(frozen=True)
class Progress:
    step: int
    done: float  # From 0 to 1.
    loss: float
    rate: float
    tokens_per_second: float
    seconds_left: float


@dataclass(frozen=True)
class Validation:
    progress: Progress
    loss: float
    sample: str


Event = Notice | Reading | Setup | Progress | Validation
Report = Callable[[Event], None]
