"""Scoring tokens with the float decoder and the C engine, on every core."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass

import numpy as np
import torch
from torch import Tensor

from esptgpt.core.engine import Engine
from esptgpt.core.model_file import ModelFile
from esptgpt.core.samples import Sample
from esptgpt.trainer.decoder import Decoder

_LOGITS_AT_ONCE = 1 << 27  # Over all threads; each costs about 16 bytes.


@dataclass(frozen=True)
class Score:
    """Sums over the scored tokens. Without a model file, the float model is compared with itself."""

    tokens: int = 0
    nats: float = 0.0
    float_nats: float = 0.0
    divergence: float = 0.0
    agreements: int = 0
    answers: int = 0  # Windows in which every scored token was the likeliest, and the whole confident enough,
    float_answers: int = 0
    lost_answers: int = 0  # and those that only the float model got right.

    def __add__(self, other: "Score") -> "Score":
        return Score(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def kl(self) -> float:
        return self.divergence / self.tokens

    @property
    def top1(self) -> float:
        return self.agreements / self.tokens


def score(
    windows: Sequence[Sample],
    decoder: Decoder | None,
    file: ModelFile | None,
    least_confidence: float = 0.0,
    progress: Callable[[float], None] = lambda share: None,
) -> Score:
    """Each window is read from a fresh context, and scored where its `answers` say."""
    shape = (file or decoder).shape  # type: ignore[union-attr]
    engines = threading.local()

    @torch.no_grad()
    def score_window(window: Sample) -> Score:
        tokens = window.tokens[:-1]
        logits = [decoder(torch.tensor(tokens, dtype=torch.int64)[None])[0]] if decoder else []
        if file:
            if not hasattr(engines, "own"):
                engines.own = Engine(file)
            logits.append(torch.from_numpy(engines.own.logits(tokens)))
        return compare(window, logits[0], logits[-1], least_confidence)

    threads = torch.get_num_threads()
    workers = max(1, min(threads, len(windows), _LOGITS_AT_ONCE // (shape.context * shape.vocab)))
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
    total = Score()
    try:
        for done, part in enumerate(pool.map(score_window, windows), 1):
            total += part
            progress(done / len(windows))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
    return total


def compare(window: Sample, float_logits: Tensor, logits: Tensor, least_confidence: float = 0.0) -> Score:
    """Given two models' logits [time, vocab] for all but the window's last token."""
    scored = torch.tensor(window.answers)[1:]
    targets = torch.tensor(window.tokens, dtype=torch.int64)[1:][scored]
    exact, rounded = float_logits[scored].log_softmax(-1), logits[scored].log_softmax(-1)
    float_nats, nats = (-logs.gather(1, targets[:, None]).sum().item() for logs in (exact, rounded))
    float_top, top = exact.argmax(-1), rounded.argmax(-1)
    float_right = torch.equal(float_top, targets) and np.exp(-float_nats) >= least_confidence
    right = torch.equal(top, targets) and np.exp(-nats) >= least_confidence
    divergence = (exact - rounded).mul_(exact.exp()).sum().item()
    agreements = int((float_top == top).sum())
    return Score(
        len(targets), nats, float_nats, divergence, agreements, int(right), int(float_right), int(float_right > right)
    )
