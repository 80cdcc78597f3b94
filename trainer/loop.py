"""The training loop: steps, validation and saves, by the clock."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean

import torch
from torch import Tensor

from esptgpt.core.errors import EsptgptError
from esptgpt.trainer.events import Notice, Progress, Report, Validation
from esptgpt.trainer.keeper import Keeper
from esptgpt.trainer.sampler import sample
from esptgpt.trainer.scoring import Score, score

_REPORT_SECONDS = 0.25
_SAVE_SECONDS = 60
_FIRST_VALIDATION = 0.02
_PATIENCE = 3  # Validations in a row that are clearly worse than the best.
_SAMPLE_TOKENS = 48
_EXIT_SECONDS = 0.5


class Loop:
    def __init__(self, keeper: Keeper, report: Report, started: float) -> None:
        self.keeper, self.report = keeper, report
        self.learner, self.state = keeper.learner, keeper.state
        self.corpus, self.hardware = self.learner.corpus, self.learner.hardware
        self.quick, self.full = (self.corpus.validation(self.state.shape.context, quick) for quick in (True, False))
        self.validations = round(min(max((self.state.recipe.seconds or self.state.recipe.steps or 0) / 60, 10), 100))
        self.began = started - self.state.seconds  # As if earlier sittings had run straight into this one.
        self.closing_seconds = _EXIT_SECONDS  # What the final validation and save are expected to take.
        self.losses: list[Tensor] = []  # Of the steps since the last report,
        self.unvalidated: list[float] = []  # and of the reported ones since the last validation.
        self.tokens = 0
        self.reported = self.saved = time.monotonic()
        self.progress = Progress(self.state.step, self.state.done, math.nan, 0, 0, 0)

    def run(self) -> None:
        """Returns when the schedule ends or validation stalls; saves and raises KeyboardInterrupt if interrupted."""
        state, recipe = self.state, self.state.recipe
        with _deferred_interrupts() as interrupted:
            ticked = time.monotonic()
            while state.done < 1:
                mark = self._mark()
                factor = recipe.rate_factor(state.step + 1, state.done)
                loss, tokens = self.learner.step(factor)
                self.losses.append(loss)
                self.tokens += tokens

                now = time.monotonic()
                state.seconds = now - self.began
                if recipe.seconds:
                    left = self.began + recipe.seconds - self.closing_seconds - ticked
                    state.clock += (1 - state.clock) * (now - ticked) / max(left, now - ticked, 1e-9)
                ticked = now
                due = now - self.reported > _REPORT_SECONDS
                state.clock, stop, due_anywhere = self.hardware.agree(state.clock, interrupted.is_set(), due)

                validating = self._mark() != mark
                if due_anywhere or validating or stop:
                    self._report_progress(recipe.learning_rate * factor)
                if validating:
                    self._validate()
                    if recipe.stops_early and self._stopped_improving() and state.done < 1:
                        self.report(Notice("Validation has stopped improving, so training ends here."))
                        return
                elif due_anywhere and now - self.saved > _SAVE_SECONDS:
                    self._save_state()
                if stop and state.done < 1:
                    self._leave()

    def score(self, quick: bool) -> Score:
        return score(self.learner.decoder, self.quick if quick else self.full, self.corpus.tokenizer, self.hardware)

    def sample(self) -> str:
        prompt, tokenizer, answers = self.corpus.prompt, self.corpus.tokenizer, bool(self.keeper.dialogue)
        length = min(len(prompt) + _SAMPLE_TOKENS, self.state.shape.context)
        decoder, heat = self.learner.decoder, 0 if answers else 0.7
        tokens = sample(decoder, torch.tensor([prompt]), length, temperature=heat, seed=self.state.seed)[0].tolist()
        written = tokens[len(prompt) :]
        text = tokenizer.decode(written[: written.index(tokenizer.stop)] if tokenizer.stop in written else written)
        return f"{tokenizer.decode(prompt).strip()} -> {text}" if answers else text

    def _mark(self) -> int:
        """Changes whenever a validation is due. It follows progress, not time, so that --steps is repeatable."""
        return int(self.state.done * self.validations) + (self.state.done >= _FIRST_VALIDATION)

    def _report_progress(self, rate: float) -> None:
        state, now = self.state, time.monotonic()
        nats = self._require_sane(torch.stack(self.losses).mean().item())
        loss = nats * self.keeper.bigram.tokens / max(self.keeper.bigram.bytes, 1)
        self.unvalidated += [loss] * len(self.losses)
        speed = self.tokens / max(now - self.reported, 1e-9)
        left = (state.recipe.steps - state.step) * state.seconds / state.step if state.recipe.steps else math.inf
        if state.recipe.seconds:
            left = min(left, max(state.recipe.seconds - state.seconds, 0))
        self.progress = Progress(state.step, state.done, loss, rate, speed, left)
        self.report(self.progress)
        self.losses, self.tokens, self.reported = [], 0, now

    def _require_sane(self, nats_per_token: float) -> float:
        """Guessing evenly costs log(vocab), and no healthy run does several times worse."""
        state = self.state
        worst = self.hardware.agree(nats_per_token if math.isfinite(nats_per_token) else math.inf)[0]
        if worst < 10 + 2 * math.log(state.shape.vocab):
            return nats_per_token
        kept = "There was no good checkpoint yet."
        if self.keeper.holds_earlier_model or state.best_step:
            which = "earlier model" if self.keeper.holds_earlier_model else f"checkpoint of step {state.best_step}"
            kept = f"The {which} is kept in {self.keeper.folder}."
        raise EsptgptError(
            f"Training diverged by step {state.step}: the loss is {nats_per_token:.3g} nats a token. {kept}",
            f"Train again with a --learning-rate well below {state.recipe.learning_rate:.3g}, or leave it out.",
        )

    def _quick_loss(self) -> float:
        result = self.score(quick=True)
        self._require_sane(result.nats_per_token)
        return self.hardware.agree(result.nats_per_byte)[0]

    def _best_loss(self) -> float:
        return min((entry["validation"] for entry in self.state.history), default=math.inf)

    def _validate(self) -> None:
        state, began = self.state, time.monotonic()
        loss = self._quick_loss()
        scored = time.monotonic()
        improved = loss < self._best_loss()
        entry = {"step": state.step, "seconds": round(state.seconds, 1), "training": fmean(self.unvalidated)}
        state.history.append(entry | {"validation": loss})
        self.unvalidated = []
        if improved:
            self.keeper.remember()
            self.keeper.save_checkpoint(self.keeper.best, {"validation_nats_per_byte": loss})
        self._save_state()
        self.report(Validation(self.progress, loss, self.sample()))

        self.reported = time.monotonic()
        full_share = sum(batch.inputs.numel() for batch in self.full) / sum(b.inputs.numel() for b in self.quick)
        self.closing_seconds = (scored - began) * (1 + 1.1 * full_share) + 2 * (self.reported - scored) + _EXIT_SECONDS

    def _stopped_improving(self) -> bool:
        """A level loss gets half of the run, since the falling rate usually lowers it again."""
        losses = [entry["validation"] for entry in self.state.history[self.state.judged_from :]]
        return min(losses[-_PATIENCE:]) > 1.01 * min(losses) or min(losses) not in losses[-self.validations // 2 :]

    def _save_state(self) -> None:
        self.keeper.save_state()
        self.saved = time.monotonic()

    def _leave(self) -> None:
        """Saves the latest weights if they are the best, but leaves no mark on what a resumed run will do."""
        loss = self._quick_loss()
        if loss < self._best_loss():
            self.keeper.save_checkpoint(self.learner.decoder.state_dict(), {"validation_nats_per_byte": loss})
        self._save_state()
        held = "still holds the earlier model" if self.keeper.holds_earlier_model else "holds its best checkpoint"
        self.report(Notice(f"Stopped at step {self.state.step}. {self.keeper.folder} {held}; --resume carries on."))
        raise KeyboardInterrupt


@contextmanager
def _deferred_interrupts() -> Iterator[threading.Event]:
    """Ctrl-C, or a request to terminate, waits for the end of the step; a second one does not."""
    interrupted = threading.Event()

    def defer(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
