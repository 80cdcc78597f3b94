"""`train`: from text to a float checkpoint in a model folder."""

import re
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder, ModelName
from esptgpt.trainer.events import Notice, Report, Setup
from esptgpt.trainer.hardware import open_hardware
from esptgpt.trainer.keeper import Keeper
from esptgpt.trainer.loop import Loop
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.start import USUAL_CONFIDENCE, Names, Starter
from esptgpt.trainer.state import RunState

_OUT_OF_MEMORY = re.compile("out of memory|allocate memory|not enough memory")  # Only CUDA's has a type of its own.
_SLOW_START_SECONDS = 20


@dataclass(frozen=True)
class TrainResult:
    parameters: int
    steps: int
    seconds: float
    validation_nats_per_byte: float
    validation_nats_per_token: float
    bigram_nats_per_byte: float
    pairs: int | None  # For a question-and-answer model: how many it was given,
    pairs_learnt: int | None  # and how many it answers.
    history: list[dict[str, Any]]  # At each validation: step, seconds, and the training and validation nats a byte.
    sample: str


def train(
    data: Names = (),
    model: ModelName = None,
    options: TrainOptions | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    report: Report | None = None,
    started: float | None = None,
) -> TrainResult:
    """Train on files, folders or patterns. `options.minutes` counts from `started`, a time.monotonic(), or from now.

    Ctrl-C saves the run, and then raises KeyboardInterrupt.
    """
    started = started or time.monotonic()
    options = options or TrainOptions()
    with open_hardware(options.device) as hardware:
        tell = report if report and hardware.leads else lambda event: None
        starter = Starter(ModelFolder.find(model), hardware, tell)
        keeper = (starter.resumed if resume else starter.new)(data, options, overwrite)
        state = keeper.state
        tell(Setup(keeper.learner.corpus.summary, state.shape, state.board, state.recipe, str(hardware)))
        _warn_of_slow_start(time.monotonic() - started, state, tell)
        loop = Loop(keeper, tell, started)
        try:
            loop.run()
        except RuntimeError as error:
            if not _OUT_OF_MEMORY.search(str(error)):
                raise
            raise EsptgptError(
                f"Training ran out of memory, with a batch of {state.recipe.batch} and a context of "
                f"{state.shape.context}.",
                "Give a smaller --batch, and make up for it with --accumulate.",
            ) from error
        return _finish(keeper, loop, tell)


def _warn_of_slow_start(seconds: float, state: RunState, report: Report) -> None:
    if state.recipe.seconds and seconds > max(_SLOW_START_SECONDS, (state.recipe.seconds - state.seconds) / 2):
        advice = "Give more --minutes; a text that has been tokenized is not read again."
        report(Notice(f"Getting ready took {seconds:.0f} s, which leaves little time to train. {advice}", warning=True))


def _finish(keeper: Keeper, loop: Loop, report: Report) -> TrainResult:
    state, decoder = keeper.state, keeper.learner.decoder
    latest = {name: weight.clone() for name, weight in decoder.state_dict().items()}
    decoder.load_state_dict(keeper.best)
    score, sample = loop.score(quick=False), loop.sample()
    decoder.load_state_dict(latest)

    pairs = learnt = None
    if keeper.dialogue:
        # An answer that is likelier than all others together is also the greedy one.
        pairs, learnt = len(score.row_nats), int((np.exp(-score.row_nats) > USUAL_CONFIDENCE).sum())
        if learnt < pairs:
            report(Notice(f"{pairs - learnt:,} of the pairs are not learnt yet; --resume --minutes 2 goes on.", True))
    state.seconds = time.monotonic() - loop.began
    figures = {"validation_nats_per_byte": score.nats_per_byte, "validation_nats_per_token": score.nats_per_token}
    keeper.save_checkpoint(keeper.best, figures, final=True)
    state.finished = True
    keeper.save_state()
    return TrainResult(
        parameters=state.shape.parameters,
        steps=state.step,
        seconds=round(time.monotonic() - loop.began, 2),
        bigram_nats_per_byte=keeper.bigram.nats_per_byte,
        pairs=pairs,
        pairs_learnt=learnt,
        history=state.history,
        sample=sample,
        **figures,
    )
