"""A training run in the terminal: a table, a live line, samples and a loss curve."""

from typing import Self

import numpy as np
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from esptgpt.core.plan import plan_shape
from esptgpt.output import console, say, show_figures
from esptgpt.trainer.events import Event, Notice, Progress, Reading, Setup, Validation
from esptgpt.trainer.training import TrainResult

_ACTIVATIONS = {"relu": "ReLU", "relu2": "squared ReLU", "gelu": "GELU", "gelu_tanh": "GELU", "swiglu": "SwiGLU"}
_CURVE_ROWS, _CURVE_COLUMNS = 10, 60


class TrainingDisplay:
    """A context manager, and the `report` for `train`."""

    def __init__(self) -> None:
        text = TextColumn("{task.description}", markup=False)
        self.bar = Bar(
            BarColumn(16),
            text,
            console=console(),
            auto_refresh=False,
            transient=True,
            disable=not console().is_terminal,
        )
        self.task = self.bar.add_task("reading", total=1)

    def __enter__(self) -> Self:
        self.bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.bar.stop()

    def __call__(self, event: Event) -> None:
        match event:
            case Notice(text, warning):
                say(f"Warning: {text}" if warning else text, style="yellow" if warning else None)
            case Reading(files):
                for file in files:
                    say(f"Reading {file} ({file.stat().st_size:,} bytes)", style="dim")
            case Setup():
                for label, value in _describe(event).items():
                    say(f"{label:<10} {value}")
                say("Losses are in nats a byte; lower is better.", style="dim")
            case Progress():
                self.bar.update(self.task, completed=event.done, description=_status(event), refresh=True)
            case Validation(progress, loss, sample):
                figures = (
                    f"step {progress.step}  loss {progress.loss:.3f}" if console().is_terminal else _status(progress)
                )
                say(f"{progress.done:4.0%}  {figures}  validation {loss:.3f}")
                say(f"      {' '.join(sample.split())[: max(console().width - 8, 40)]}", style="dim")


def _status(progress: Progress) -> str:
    minutes, seconds = divmod(round(progress.seconds_left), 60)
    return (
        f"step {progress.step}  loss {progress.loss:.3f}  rate {progress.rate:.2g}  "
        f"{progress.tokens_per_second:,.0f} tokens/s  {minutes}:{seconds:02} left"
    )


def _describe(setup: Setup) -> dict[str, str]:
    shape, recipe = setup.shape, setup.recipe
    plan = plan_shape(shape, setup.board)
    limits = [f"{recipe.seconds:g} s"] if recipe.seconds else []
    limits += [f"{recipe.steps:,} steps"] if recipe.steps else []
    place = "runs from SRAM" if plan.in_sram else "runs from flash" if plan.fits else "needs a shorter window"
    size = f"{shape.layers} layers, width {shape.width}, context {shape.context}, {shape.vocab:,} tokens"
    heads = f"{shape.heads} heads of {shape.head_size}, {shape.kv_heads} key/value"
    norm = "RMSNorm" if shape.norm == "rms" else "LayerNorm"
    return {
        "Data": setup.data,
        "Model": f"{shape.parameters:,} parameters: {size}",
        "Blocks": f"{heads}; {shape.positions} positions; {norm}; {_ACTIVATIONS[shape.activation]} of {shape.hidden}",
        "Board": f"{setup.board}; about {plan.file_bytes // 1024:,} KB at 4 bits, {place}",
        "Recipe": f"{'Muon' if recipe.optimizer == 'muon' else 'AdamW'} at {recipe.learning_rate:.2g}, batch "
        f"{recipe.batch * recipe.accumulate}, weight decay {recipe.weight_decay:.2g}, dropout {recipe.dropout:g}",
        "Length": " or ".join(limits) + (", whichever is first" if len(limits) > 1 else ""),
        "Hardware": setup.hardware,
    }


def loss_curve(result: TrainResult) -> list[str]:
    steps = [entry["step"] for entry in result.history]
    across = np.linspace(steps[0], steps[-1], _CURVE_COLUMNS)
    curves = {"-": np.full(_CURVE_COLUMNS, result.bigram_nats_per_byte)}
    for mark, name in (("·", "training"), ("•", "validation")):
        curves[mark] = np.interp(across, steps, [entry[name] for entry in result.history])
    levels = np.linspace(np.max(list(curves.values())), np.min(list(curves.values())), _CURVE_ROWS)
    grid = np.full((_CURVE_ROWS, _CURVE_COLUMNS), " ")
    for mark, losses in curves.items():
        grid[np.abs(levels[:, None] - losses).argmin(0), np.arange(_CURVE_COLUMNS)] = mark
    legend = "• validation   · training   - bigram".center(_CURVE_COLUMNS - 16)
    lines = [f"{level:6.2f} │{''.join(row)}".rstrip() for level, row in zip(levels, grid, strict=True)]
    return [*lines, f"{'':7}└{'─' * _CURVE_COLUMNS}", f"{'step':>6}  {steps[0]:<8}{legend}{steps[-1]:>8}"]


def show_result(result: TrainResult) -> None:
    say("\n".join(["", *loss_curve(result), "", result.sample.strip(), ""]))
    figures = {
        "Parameters": f"{result.parameters:,}",
        "Steps": f"{result.steps:,} in {result.seconds:.0f} s",
        "Validation": f"{result.validation_nats_per_byte:.3f} nats a byte",
        "Bigram baseline": f"{result.bigram_nats_per_byte:.3f} nats a byte",
    }
    show_figures(figures | ({"Pairs learnt": f"{result.pairs_learnt:,} of {result.pairs:,}"} if result.pairs else {}))
