"""Measuring a model's work in the emulator."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from esptgpt.core.errors import EsptgptError
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan
from esptgpt.core.speed import Speed, predict
from esptgpt.device import toolchain
from esptgpt.device.emulator import build_for_board, run_program
from esptgpt.device.trace import Profile, profile

MOST_TOKENS = 100_000
TRACED_INSTRUCTIONS = 1_000_000  # Tracing is a hundred times slower than counting, so only a few tokens are traced.
MOST_TRACED_TOKENS = 8
PATIENCE_SECONDS = 1200  # For one token of the largest model, traced, on a busy PC.


@dataclass(frozen=True)
class Step:
    """One call of esptgpt_next, which reads part of the prompt or makes a token."""

    instructions: int
    overlapped: int
    handovers: int
    flash_bytes: int
    psram_bytes: int
    tokens: int


@dataclass(frozen=True)
class Count:
    plan: Plan
    kernels: str
    steps: list[Step]
    text: str
    profile: Profile | None  # Of the traced steps together.

    def per_token(self, field: str) -> float:
        return sum(getattr(step, field) for step in self.steps) / sum(step.tokens for step in self.steps)

    @property
    def speed(self) -> Speed:
        assert self.profile, "the stalls come from a trace"
        traced = self.profile.total
        return Speed(
            self.plan.board,
            instructions_per_token=self.per_token("instructions"),
            cycles_per_instruction=1 + traced.stalls / traced.instructions,
            overlapped_instructions=self.per_token("overlapped"),
            handovers=self.per_token("handovers"),
            flash_bytes_per_token=self.per_token("flash_bytes"),
            psram_bytes_per_token=self.per_token("psram_bytes"),
        )


def bench(
    file: ModelFile,
    plan: Plan,
    tokens: int = 256,
    *,
    prompt: str = "",
    trace: bool = True,
    strict: bool = False,
    on_token: Callable[[], None] = lambda: None,
) -> Count:
    """Generates greedily in the emulator, past any stop token, and counts everything that the chip does.

    `strict` is as for `toolchain.build_program`, and far slower.
    """
    require_token_count(tokens)
    plan.require_fit()
    chip = plan.board.name
    program = build_for_board(file, plan, [toolchain.port_folder() / "bench.c"], strict=strict)
    samples = round(TRACED_INSTRUCTIONS / predict(plan, tokens).instructions_per_token)
    interval = tokens // max(1, min(samples, MOST_TRACED_TOKENS, tokens)) if trace else 0
    typed = "".join(f"{number}\n" for number in (plan.context, tokens, interval, *prompt.encode(), 0))
    with tempfile.TemporaryDirectory() as folder:
        (flash := Path(folder) / "model").write_bytes(file.data)
        run = run_program(
            chip,
            program,
            flash=flash,
            typed=typed.encode(),
            patience=PATIENCE_SECONDS,
            on_line=lambda line: on_token() if " tokens=1" in line else None,
        )

    records = [line.split() for line in run.output.splitlines()]
    kernels, rejected = next(words[1:] for words in records if words[:1] == ["[kernels]"])
    if rejected != "rejected=0":
        raise EsptgptError(
            f"The {chip}'s fastest kernels failed their self-check in the emulator.", "Please report this."
        )
    steps = [[word.split("=") for word in words[1:]] for words in records if words[:1] == ["[step]"]]
    text = bytes(int(value) for fields in steps for name, value in fields if name == "byte").decode()
    return Count(plan, kernels, [*map(_step, steps)], text, profile(chip, program, run.trace) if trace else None)


def _step(fields: Sequence[Sequence[str]]) -> Step:
    return Step(**{name: int(value) for name, value in fields if name != "byte"})


def require_token_count(tokens: int) -> None:
    if not 1 <= tokens <= MOST_TOKENS:
        raise EsptgptError(f"A benchmark cannot have {tokens} tokens.", f"Give --tokens 1 to {MOST_TOKENS:,}.")
