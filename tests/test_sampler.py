"""The engine's sampler, spelling and answering, fed with chosen logits."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_models import random_checkpoint, round_to_nearest

from esptgpt.core.checkpoint import Dialogue
from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.model_file import ModelFile
from esptgpt.core.sampling import Sampling
from esptgpt.core.tokenizer import Rule, Tokenizer

STOP, SEPARATOR = 256, 257
BYTES = Tokenizer((*(bytes([i]) for i in range(256)), b"", b""), {i: i for i in range(256)}, Rule(0), STOP, STOP)
ODDS = {"a": 0.5, "b": 0.25, "c": 0.15, "d": 0.1}
DRAWS = 4000


def engine_with(predict, dialogue=None):
    checkpoint = random_checkpoint(tokenizer=BYTES, layers=0, context=64)
    checkpoint.dialogue = dialogue
    return Engine(ModelFile.pack(round_to_nearest(checkpoint, 8)), predict=predict)


def logits_of(odds):
    logits = np.full(BYTES.vocab, -1000, np.float32)
    for token, chance in odds.items():
        logits[ord(token) if isinstance(token, str) else token] = np.log(chance)
    return logits


def scripted(tokens, certainty=1.0):
    """Predicts these tokens, each with that probability, and then the stop token."""
    script = iter([*tokens, STOP])
    doubts = dict.fromkeys([*map(ord, "wxyz")], (1 - certainty) / 4 + 1e-30)
    return lambda window: logits_of(doubts | {next(script): certainty})


def shares(**sampling):
    logits = logits_of(ODDS)
    text = "".join(engine_with(lambda window: logits).generate("", Sampling(tokens=DRAWS, seed=1, **sampling)))
    return {letter: count / DRAWS for letter, count in Counter(text).items()}


@pytest.mark.parametrize(
    ("sampling", "odds"),
    [
        ({"temperature": 1, "top_p": 1}, ODDS),
        ({"temperature": 0.5, "top_p": 1}, {letter: chance**2 for letter, chance in ODDS.items()}),
        ({"temperature": 2, "top_p": 1, "top_k": 0}, {letter: chance**0.5 for letter, chance in ODDS.items()}),
        ({"temperature": 1, "top_p": 1, "top_k": 2}, {"a": 2, "b": 1}),
        ({"temperature": 1, "top_p": 0.8}, {"a": 10, "b": 5, "c": 3}),
        ({"temperature": 1, "top_p": 0}, {"a": 1}),
        ({"temperature": 0}, {"a": 1}),
    ],
)
def test_tokens_are_drawn_by_their_odds(sampling, odds):
    total = sum(odds.values())
    assert shares(**sampling) == pytest.approx({letter: chance / total for letter, chance in odds.items()}, abs=0.025)


@pytest.mark.parametrize(
    ("penalty", "window", "text"), [(1.9, 9, "aaaaaa"), (2.1, 1, "ababab"), (2.1, 9, "abaaaa"), (9, 3, "abcdab")]
)
def test_the_penalty_divides_the_odds_of_each_recent_token_once(penalty, window, text):
    sampling = Sampling(tokens=6, temperature=0, repeat_penalty=penalty, repeat_window=window)
    assert "".join(engine_with(lambda window: logits_of(ODDS)).generate("", sampling)) == text


def test_a_seed_repeats_a_text_and_no_seed_does_not():
    engine = engine_with(lambda window: logits_of(ODDS))
    texts = ["".join(engine.generate("", Sampling(tokens=60, seed=seed))) for seed in (1, 1, 2, None, None)]
    assert texts[0] == texts[1]
    assert len(set(texts)) == 4


@given(st.lists(st.binary(max_size=3) | st.text(max_size=3).map(str.encode), max_size=12).map(b"".join))
def test_any_bytes_come_out_as_whole_characters(data):
    pieces = engine_with(scripted(data + "你好🙂".encode())).generate("", Sampling(temperature=0))
    assert "".join(pieces) == data.decode(errors="ignore").replace("\0", "") + "你好🙂"


@pytest.mark.parametrize(
    ("tokens", "certainty", "said", "confidence"),
    [
        (b"Hi", 0.9, "Hi", 0.729),
        (b"Hi", 0.7, "No idea.", 0.343),
        (b"", 1, "No idea.", 0),
        (b"a" * 99, 1, "No idea.", 0),
    ],
)
def test_an_answer_is_declined_when_unlikely_empty_or_endless(tokens, certainty, said, confidence):
    engine = engine_with(scripted(tokens, certainty), Dialogue(SEPARATOR, 0.5, "No idea."))
    assert "".join(engine.generate("Why?", Sampling(temperature=9, tokens=1))) == said
    assert engine.info.confidence / 1000 == pytest.approx(confidence, abs=0.002)


def test_each_question_is_read_alone_between_the_start_and_the_separator():
    windows = []

    def predict(window):
        windows.append(window.tolist())
        return logits_of({STOP: 1})

    engine = engine_with(predict, Dialogue(SEPARATOR, 0.5))
    for question in "ab":
        list(engine.generate(question, afresh=False))
    assert windows == [[STOP, ord("a"), SEPARATOR], [STOP, ord("b"), SEPARATOR]]


def test_control_c_in_a_predictor_is_not_swallowed():
    def predict(window):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(engine_with(predict).generate())


@pytest.mark.parametrize("setting", [{"temperature": -1}, {"top_p": 1.5}, {"tokens": 0}, {"temperature": float("nan")}])
def test_settings_out_of_range_are_refused(setting):
    with pytest.raises(EsptgptError, match="cannot be"):
        Sampling(**setting)
