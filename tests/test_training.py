"""Training runs: what they learn, how they are sized, and how they end."""

import json
import os
import socket
import subprocess
import sys
import time
from itertools import count

import numpy as np
import pytest
import torch
from training_support import PROSE, TALES, TINY, TINY_FLAGS, load, run, texts, write

from esptgpt.core.boards import Board, BoardChoice
from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder
from esptgpt.core.plan import plan_shape
from esptgpt.core.samples import load_samples
from esptgpt.core.sampling import Sampling
from esptgpt.core.tokenizer_learning import learn_bpe
from esptgpt.trainer.events import Notice, Progress, Validation
from esptgpt.trainer.hardware import Hardware
from esptgpt.trainer.learner import Learner
from esptgpt.trainer.loop import Loop
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.sizing import choose_shape
from esptgpt.trainer.start import Starter
from esptgpt.trainer.state import RunState
from esptgpt.trainer.training import train
from support import esptgpt

UNSHAPED = {"layers": None, "width": None, "context": None}


def test_the_bare_command_trains_on_the_example_and_beats_the_bigram():
    result = esptgpt("train", "--steps", 150, "--json", *TINY_FLAGS, "--batch", 16)
    figures = json.loads(result.stdout)
    assert figures["steps"] == 150 and figures["parameters"] == load().shape.parameters
    assert figures["validation_nats_per_byte"] < 0.9 * figures["bigram_nats_per_byte"]
    assert "shipped example" in result.stderr and "Next: esptgpt quantize" in result.stderr
    assert load().notes["training"]["history"] == figures["history"]


def test_the_locale_and_a_byte_order_mark_change_nothing():
    text = "crème brûlée 你好, said the cook.\n" * 100
    plain = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    plain["GPT_DATA_PATH"] = str(write("marked.txt", text, "utf-8-sig"))
    shown = esptgpt("train", "--model", "marked", "--steps", 40, *TINY_FLAGS, env=plain)
    run([write("plain.txt", text)], steps=40)
    assert load("marked").fingerprint() == load().fingerprint()
    assert "crème brûlée 你好" in shown.stderr and "validation   · training" in shown.stderr
    assert "Bigram baseline" in shown.stdout


def test_a_seven_step_model_quantizes_and_takes_characters_that_it_never_saw():
    run([write("lower.txt", PROSE[:6000].lower())], tokenizer="char")
    esptgpt("quantize", "--bits", 4, "--minutes", 0)
    assert len("".join(Engine(ModelFolder.find().quantized()).generate("Why? é", Sampling(tokens=20)))) == 20


def test_a_seed_repeats_a_run_and_no_seed_does_not():
    prints = [run(overwrite=True, seed=seed, dropout=0.1) and load().fingerprint() for seed in (1, 1, None, None)]
    assert prints[0] == prints[1] and len(set(prints)) == 3


@pytest.mark.parametrize(
    ("preset", "expected"),
    [
        ("classic", {"layers": 4, "heads": 4, "width": 128, "hidden": 512, "activation": "gelu", "norm": "layer"}),
        ("llmcpp", {"heads": 2, "context": 64, "activation": "relu", "positions": "learned"}),
        ("bigram", {"layers": 0}),
    ],
)
def test_presets(preset, expected):
    run(preset=preset, steps=2, batch=None, **UNSHAPED)
    checkpoint = load()
    assert expected.items() <= vars(checkpoint.shape).items()
    assert (checkpoint.tokenizer.byte_lengths().max() == 1) == (preset == "classic")
    if preset == "llmcpp":
        assert {"batch": 32, "learning_rate": 5e-4, "dropout": 0.05}.items() <= checkpoint.notes["training"][
            "recipe"
        ].items()


def test_the_bigram_preset_comes_close_to_the_counted_baseline():
    result = run([write("a.txt", PROSE[:60_000])], preset="bigram", steps=200, batch=32, tokenizer="char", **UNSHAPED)
    assert result.validation_nats_per_byte == pytest.approx(result.bigram_nats_per_byte, rel=0.03)


@pytest.mark.parametrize("board", [Board(), Board("esp32c3"), Board("esp32s3"), Board(reserve_kb=150)])
def test_the_shape_follows_the_board_the_text_and_the_time(board):
    tokenizer = learn_bpe([PROSE[:20_000]], 512)

    def plan(tokens=10**9, operations=1e18, **options):
        shape = choose_shape(TrainOptions(**options), board, tokenizer, [128, 64], tokens, operations)
        return plan_shape(shape, board, tokenizer_bytes=len(tokenizer.to_bytes()))

    largest = plan(fit="flash")
    assert plan().in_sram and largest.fits and not largest.in_sram
    assert plan(fit="flash", tokens=10**5).shape.parameters < largest.shape.parameters / 4
    assert plan(fit="flash", operations=1e13).shape.parameters < largest.shape.parameters / 4
    assert plan(layers=3, width=192).shape.width == 192


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": 12, "width": 768}, "bytes"),
        ({"layers": 4, "width": 256, "fit": "sram"}, "--fit flash"),
        ({"width": 100, "heads": 3}, "cannot be split"),
        ({"minutes": float("nan")}, "--minutes cannot be"),
        ({"preset": "huge"}, "classic"),
        ({"base": "other"}, "Leave out --layers and --width"),
        ({"unknown_answer": "Pardon?"}, "cannot apply to text"),
        ({"board": BoardChoice("uno")}, "no board"),
    ],
)
def test_impossible_requests_are_refused_before_training(options, message):
    with pytest.raises(EsptgptError, match=message):
        run(report=lambda event: isinstance(event, Progress) and pytest.fail("it trained"), **options)


def test_the_schedule_follows_the_clock_when_the_machine_slows_down(monkeypatch):
    now, steps, step = [1000.0], count(), Learner.step

    def slow_step(self, factor):
        now[0] += 0.2 if next(steps) < 30 else 1
        return step(self, factor)

    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(Learner, "step", slow_step)
    events = []
    result = run([write("a.txt", TALES[:50_000])], steps=None, minutes=1, report=events.append)
    rates = [event.rate for event in events if isinstance(event, Progress)]
    assert 58 <= result.seconds <= 60.5
    assert rates[-1] < max(rates) / 20


def test_a_run_whose_time_went_on_reading_says_so():
    events, options = [], TrainOptions(**TINY | {"steps": None, "minutes": 1})
    result = train([write("a.txt")], options=options, report=events.append, started=time.monotonic() - 90)
    assert result.steps == 1 and "more --minutes" in texts(events, Notice)


def test_a_run_that_overfits_stops_early_with_its_best_weights():
    events, words = [], np.random.default_rng(0).choice(list("abcdefgh ."), 1200)
    result = run([write("a.txt", "".join(words))], steps=None, minutes=1000, dropout=0, report=events.append, batch=16)
    losses = [event.loss for event in events if isinstance(event, Validation)]
    assert "stopped improving" in texts(events, Notice)
    assert result.validation_nats_per_byte == pytest.approx(min(losses)) and min(losses) < losses[-1]


def test_a_run_whose_loss_stays_level_stops_early(monkeypatch):
    wobble = count()
    monkeypatch.setattr(Loop, "_quick_loss", lambda self: 2 + next(wobble) / 1e4)
    events = []
    result = run(steps=None, minutes=5, report=events.append)
    assert "stopped improving" in texts(events, Notice) and len(result.history) == 6


def test_a_lengthened_run_is_given_time_to_regain_its_best(monkeypatch):
    run(steps=None, minutes=0.01)
    monkeypatch.setattr(Loop, "_quick_loss", lambda self: 9 - self.state.done)
    taken = load().notes["training"]["steps"]
    monkeypatch.setattr(RunState, "done", property(lambda self: (self.step - taken) / 20))
    events = []
    train(options=TrainOptions(minutes=5), resume=True, report=events.append)
    assert "stopped improving" not in texts(events, Notice)


def test_fine_tuning_and_teaching_start_from_another_model():
    parent = run([write("a.txt", PROSE[:40_000])], "parent", steps=200, batch=8)
    notes = [write("b.txt", PROSE[40_000:43_000])]
    tuned = run(notes, "tuned", base="parent", layers=None, width=None, context=8)
    assert load("tuned").tokenizer == load("parent").tokenizer and load("tuned").shape.context == 8
    assert tuned.validation_nats_per_byte < 1.5 * parent.validation_nats_per_byte

    taught = run(notes, "taught", teacher="parent", steps=150)
    alone = run(["taught/tokens"], "alone", steps=150)
    assert taught.validation_nats_per_byte < 0.95 * alone.validation_nats_per_byte
    with pytest.raises(EsptgptError, match="continues text, and the data is pairs"):
        run([write("a.csv", "Hi,Hello")], "mixed", teacher="parent")


def test_samples_belong_to_their_checkpoint():
    run(model="other", seed=2)
    run()
    samples = load_samples(ModelFolder.find(), load())
    assert PROSE[:100] in load().tokenizer.decode(samples.training.tokens)
    assert load_samples(ModelFolder.find(), load("other")) is None


@pytest.mark.parametrize("name", ["a.txt", "a.csv"])
def test_a_step_never_reads_from_its_device(name, monkeypatch):
    """The meta device stands in for a GPU: it refuses tensors of other devices, and has no values to read."""
    monkeypatch.setattr(Hardware, "holds", lambda self, size: True)
    starter = Starter(ModelFolder.find(), Hardware(torch.device("meta"), torch.float32, 1), lambda event: None)
    data = write(name) if name == "a.txt" else write(name, "Hi,Hello")
    options = TrainOptions(**TINY | {"steps": 10_000, "clip": 1, "accumulate": 2, "dropout": 0.1})
    loss, _ = starter.new([data], options, overwrite=False).learner.step(1)
    assert loss.is_meta


@pytest.mark.parametrize("preset", [None, "classic"])
def test_the_code_for_gpus_learns_in_bfloat16_what_the_cpu_does_in_float32(preset, monkeypatch):
    def loss(model, half):
        monkeypatch.setattr("esptgpt.trainer.hardware._has_fast_bfloat16", lambda device: half)
        return run(model=model, preset=preset, steps=30, dropout=0, device="cpu").validation_nats_per_byte

    expected = loss("cpu", False)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    assert expected != loss("gpu", True) == pytest.approx(expected, rel=0.01)


def test_two_processes_learn_what_one_does_from_both_their_batches():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
    given = [write("a.txt"), "--steps", TINY["steps"], "--dropout", 0, "--json", *TINY_FLAGS]
    command = [*torchrun, "--master-port", port, "-m", "esptgpt", "train", *given, "--device", "cpu"]
    loopback = {**os.environ, "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)}
    shared = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=300, env=loopback)
    assert shared.returncode == 0, shared.stderr
    assert "2 processes" in shared.stderr
    loss = json.loads(shared.stdout)["validation_nats_per_byte"]
    both, half = (run(model=f"{n}", accumulate=n, dropout=0).validation_nats_per_byte for n in (2, 1))
    assert abs(loss - both) < abs(half - both) / 5
