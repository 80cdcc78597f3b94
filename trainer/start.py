"""Setting up a new run, or one that is resumed."""

import os
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
from torch import Tensor

from esptgpt.core.boards import Board
from esptgpt.core.checkpoint import Checkpoint, Dialogue
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder
from esptgpt.core.plan import plan_shape
from esptgpt.core.shape import Shape
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.core.tokenizer_learning import SEPARATOR
from esptgpt.trainer.context import shorten
from esptgpt.trainer.corpus import Corpus
from esptgpt.trainer.data import load_corpus
from esptgpt.trainer.events import Notice, Reading, Report
from esptgpt.trainer.hardware import Hardware
from esptgpt.trainer.keeper import Keeper, occupant
from esptgpt.trainer.learner import Learner
from esptgpt.trainer.options import TrainOptions, flags
from esptgpt.trainer.questions import PairCorpus
from esptgpt.trainer.recipe import Workload, budget_seconds, choose_recipe
from esptgpt.trainer.sizing import choose_shape
from esptgpt.trainer.sources import Sources, example, find_sources
from esptgpt.trainer.state import RunState

Names = Sequence[str | os.PathLike[str]]
USUAL_CONFIDENCE = 0.5
_PAIR_WORTH = 10  # Rewordings make pairs worth this many times their tokens, and they are meant to be memorised.


@dataclass(frozen=True)
class Starter:
    folder: ModelFolder
    hardware: Hardware
    report: Report

    def new(self, data: Names, options: TrainOptions, overwrite: bool) -> Keeper:
        self.folder.require_vacant(overwrite)
        sources = self._find(data or self._usual_data(), options)
        base, teacher = _load(options.base, sources), _load(options.teacher, sources)
        if base and teacher and base.tokenizer != teacher.tokenizer:
            raise EsptgptError("The teacher has another tokenizer than the --from model.", "Leave out one of them.")
        parent = base or teacher
        board = options.board.resolve(base.board if base else None)
        tokenizer = parent.tokenizer if parent else None
        corpus = load_corpus(sources, options, board, tokenizer, self.folder.path, self.hardware, self.report)

        operations = self.hardware.agree(self.hardware.operations_per_second * budget_seconds(options))[0]
        kind = "pairs" if sources.kind == "pairs" else "fine-tuning" if base else "text"
        if base:
            shape = _fitted(base, options.context, board)
        else:
            operations /= 2 if teacher else 1
            worth = corpus.tokens * (_PAIR_WORTH if kind == "pairs" else 1)
            contexts = [min(context, teacher.shape.context) if teacher else context for context in corpus.contexts]
            if kind == "pairs" and options.preset and not options.context:
                options = replace(options, context=contexts[0])  # The preset's own might cut a pair.
            shape = choose_shape(options, board, corpus.tokenizer, contexts, worth, operations)
        if isinstance(corpus, PairCorpus):
            longer = f"Train without {flags(options.given('base', 'teacher'))}" if parent else "Give a longer --context"
            corpus.require_room(shape.context, f"{longer}, or shorten its answer.")
        if teacher and shape.context > teacher.shape.context:
            raise EsptgptError(
                f"The teacher's context is {teacher.shape.context}, not {shape.context}.", "Give a shorter --context."
            )

        work = Workload(kind, corpus.tokens, corpus.row_tokens(shape.context), operations, self.hardware.processes)
        recipe = choose_recipe(options, shape, work, float(np.std(base.weights["embedding.weight"])) if base else None)
        seed, name = map(int, self.hardware.agree(secrets.randbits(32), secrets.randbits(48)))
        state = RunState(
            name=f"{name:012x}",
            replaces=occupant(self.folder, f"{name:012x}"),
            files=_absolute(sources),
            digest=corpus.digest,
            options=options,
            seed=seed if options.seed is None else options.seed,
            board=board,
            shape=shape,
            recipe=recipe,
        )
        return self._keeper(state, corpus, base, teacher)

    def resumed(self, data: Names, options: TrainOptions, overwrite: bool) -> Keeper:
        self.folder.require_writable()
        state, tensors = RunState.load(self.folder)
        _require_same_options(options, state.options)
        if (found := occupant(self.folder, state.name)) not in (None, state.replaces):
            self.folder.require_vacant(overwrite)
            state.replaces = found
        _extend(state, options)
        if state.finished:
            raise EsptgptError(
                f"The run in {self.folder} finished at step {state.step}.",
                "To lengthen it, add --minutes, or a greater --steps.",
            )
        sources = self._find(data or state.files, state.options)
        tokenizer = _saved_tokenizer(tensors) if state.options.given("base", "teacher") else None
        corpus = load_corpus(
            sources, state.options, state.board, tokenizer, self.folder.path, self.hardware, self.report
        )
        if corpus.digest != state.digest:
            raise EsptgptError(
                "The data is not what this run was started on.",
                f"Give the same data, or train on the new with `--from {self.folder} --overwrite`.",
            )
        state.files = _absolute(sources)
        keeper = self._keeper(state, corpus, None, _load(state.options.teacher, sources))
        keeper.restore(tensors)
        self.report(Notice(f"Resuming at step {state.step}."))
        return keeper

    def _usual_data(self) -> Names:
        if path := os.environ.get("GPT_DATA_PATH"):
            return [Path(path)]
        self.report(Notice("No text was given, so this trains on the shipped example. For yours: esptgpt train FILE"))
        return [example()]

    def _find(self, data: Names, options: TrainOptions) -> Sources:
        sources = find_sources(data, self.folder.path, options.encoding)
        self.report(Reading(sources.files))
        return sources

    def _keeper(self, state: RunState, corpus: Corpus, base: Checkpoint | None, teacher: Checkpoint | None) -> Keeper:
        dialogue = None
        if isinstance(corpus, PairCorpus):
            dialogue = Dialogue(SEPARATOR, USUAL_CONFIDENCE, state.options.unknown_answer or Dialogue.unknown_answer)
        return Keeper(self.folder, Learner(state, corpus, self.hardware, base, teacher), dialogue)


def _load(model: str | None, sources: Sources) -> Checkpoint | None:
    checkpoint = ModelFolder.find(model).load() if model else None
    if checkpoint and bool(checkpoint.dialogue) != (sources.kind == "pairs"):
        does, given = ("answers questions", "text") if checkpoint.dialogue else ("continues text", "pairs")
        raise EsptgptError(f"The model {model} {does}, and the data is {given}.", "Train without that model.")
    return checkpoint


def _absolute(sources: Sources) -> list[str]:
    return [str(file.resolve()) for file in sources.files]


def _saved_tokenizer(tensors: dict[str, Tensor]) -> Tokenizer:
    return Tokenizer.from_bytes(tensors["tokenizer"].numpy().tobytes())


def _fitted(base: Checkpoint, context: int | None, board: Board) -> Shape:
    """An imported model is trained with the window that the board would have given it."""
    imported = "imported_from" in base.notes and not context
    shape, tokenizer_bytes = shorten(base, context).shape, len(base.tokenizer.to_bytes())
    plan = plan_shape(shape, board, tokenizer_bytes=tokenizer_bytes, imported=imported)
    plan.require_fit()
    return replace(shape, context=plan.context)


def _require_same_options(options: TrainOptions, started_with: TrainOptions) -> None:
    free, unset = ("minutes", "steps", "device"), TrainOptions()
    given = options.given(*(field.name for field in fields(options) if field.name not in free))
    changed = {
        name: value for name, value in given.items() if value not in (getattr(unset, name), getattr(started_with, name))
    }
    if changed:
        raise EsptgptError(f"A resumed run cannot change {flags(changed)}.", "Leave that out, or start a new run.")


def _extend(state: RunState, options: TrainOptions) -> None:
    """The run's own command carries it on. Other --steps are a new total; other --minutes are so many more."""
    repeated = all(value == getattr(state.options, name) for name, value in options.given("minutes", "steps").items())
    if (repeated and not state.finished) or not options.given("minutes", "steps"):
        return
    if options.steps and options.steps <= state.step:
        raise EsptgptError(f"The run has already taken {state.step} steps.", "Give a greater --steps.")
    seconds = state.seconds + 60 * options.minutes if options.minutes else None
    state.recipe = replace(state.recipe, steps=options.steps, seconds=seconds)
    state.options = replace(state.options, steps=options.steps, minutes=options.minutes)
    state.clock = state.seconds / seconds if seconds else 0
    state.judged_from, state.finished = len(state.history), False
