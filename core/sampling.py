"""How the next token is chosen."""

from dataclasses import dataclass

from esptgpt.core.errors import EsptgptError

FRACTIONS = ("temperature", "top_p", "repeat_penalty")
RANGES = {
    "tokens": (1, 2**31 - 1),
    "temperature": (0, 10),
    "top_k": (0, 65535),
    "top_p": (0, 1),
    "repeat_penalty": (1, 10),
    "repeat_window": (0, 4096),
    "seed": (0, 2**32 - 1),
}


@dataclass(frozen=True)
class Sampling:
    """None leaves a setting at the engine's default, so that the PC and the board cannot disagree about one."""

    tokens: int | None = None  # At most this many are generated for a prompt.
    temperature: float | None = None  # 0 is greedy.
    top_k: int | None = None  # 0 keeps every token.
    top_p: float | None = None
    repeat_penalty: float | None = None
    repeat_window: int | None = None
    seed: int | None = None  # None differs on every run.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least, most = RANGES[name]
            if value is not None and not least <= value <= most:
                raise EsptgptError(f"--{name.replace('_', '-')} cannot be {value}.", f"Use {least} to {most}.")

    def for_engine(self) -> dict[str, int]:
        """The settings that were given, by their names in `esptgpt_sampling_t`, fractions in thousandths."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return {name: round(value * 1000) if name in FRACTIONS else value for name, value in given.items()}
