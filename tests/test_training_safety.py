"""Interruptions, kills, full disks and divergence never lose a good model."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from training_support import PROSE, TINY_FLAGS, load, run, write

from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder
from esptgpt.trainer.events import Validation
from esptgpt.trainer.learner import Learner
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.training import train
from support import esptgpt


@pytest.fixture
def before_step(monkeypatch):
    """Arranges for something to happen, once, as a step begins."""

    def arrange(number, action):
        step, waiting = Learner.step, [action]

        def watched(self, factor):
            if self.state.step + 1 == number and waiting:
                waiting.pop()(self)
            return step(self, factor)

        monkeypatch.setattr(Learner, "step", watched)

    return arrange


@pytest.fixture
def interrupt(before_step):
    def interrupted_run(number, *data, **options):
        before_step(number, lambda _: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            run(*data, **options)

    return interrupted_run


@pytest.mark.parametrize("optimizer", ["muon", "adamw"])
def test_an_interrupted_run_resumes_exactly(interrupt, optimizer):
    options = {"steps": 40, "dropout": 0.1, "accumulate": 2, "optimizer": optimizer}
    whole = run(model="whole", **options)
    interrupt(13, **options)
    assert load().notes["training"]["steps"] in (12, 13)
    resumed = train(resume=True)
    assert load().fingerprint() == load("whole").fingerprint()
    assert [entry["validation"] for entry in resumed.history] == [entry["validation"] for entry in whole.history]


def test_pairs_resume_exactly_too(interrupt):
    data = [write("a.csv", "Who are you?,Chip\nWhere is the key?,Under the mat\n")]
    run(data, "whole", context=None)
    interrupt(3, data, context=None)
    train(resume=True)
    assert load().fingerprint() == load("whole").fingerprint()


def test_resuming_needs_the_same_data_and_settings(interrupt):
    with pytest.raises(EsptgptError, match="no run to resume"):
        train(resume=True)
    interrupt(3)
    with pytest.raises(EsptgptError, match="cannot change --width"):
        train(options=TrainOptions(width=64), resume=True)
    write("text.txt", PROSE[:6000].replace("kite", "bike"))
    with pytest.raises(EsptgptError, match="not what this run was started on"):
        train(resume=True)
    assert train([write("moved.txt")], options=TrainOptions(steps=7, width=32), resume=True).steps == 7
    with pytest.raises(EsptgptError, match="finished at step 7"):
        train(resume=True)
    assert train(options=TrainOptions(steps=10), resume=True).steps == 10
    Path("model/resume.safetensors").write_bytes(b"junk")
    with pytest.raises(EsptgptError, match="damaged"):
        train(resume=True)


def test_an_earlier_model_stays_until_the_new_one_is_whole(interrupt):
    run()
    earlier, quantized = load().fingerprint(), write(ModelFolder.find().quantized_path(4))
    with pytest.raises(EsptgptError, match="--overwrite"):
        run()
    interrupt(5, [write("other.txt", PROSE[:6000].upper())], overwrite=True)
    assert load().fingerprint() == earlier and quantized.exists()
    train(resume=True)
    assert load().tokenizer.encode(" THE").size == 1 and not quantized.exists()


def test_resuming_does_not_replace_a_model_that_came_later(interrupt):
    interrupt(3)
    run(model="other", seed=2)
    ModelFolder.find().save(load("other"))
    with pytest.raises(EsptgptError, match="--overwrite"):
        train(resume=True)
    assert load().fingerprint() == load("other").fingerprint()


def test_a_learning_rate_of_1000_stops_the_run_and_spares_the_earlier_model():
    run()
    earlier = load().fingerprint()
    with pytest.raises(EsptgptError, match=r"diverged.*earlier model is kept.*--learning-rate"):
        run(overwrite=True, learning_rate=1000, steps=500)
    assert load().fingerprint() == earlier


def test_a_loss_that_turns_to_nan_keeps_the_last_good_checkpoint(before_step):
    before_step(10, lambda learner: learner.decoder.head.weight.data.fill_(float("nan")))
    with pytest.raises(EsptgptError, match=r"loss is nan.*checkpoint of step 8 is kept"):
        run(steps=40)
    assert load().notes["training"]["steps"] == 8


def test_running_out_of_memory_names_the_batch(before_step):
    before_step(1, lambda _: torch.empty(1 << 60, dtype=torch.uint8))
    with pytest.raises(EsptgptError, match=r"out of memory, with a batch of 4.*--accumulate"):
        run()


def test_a_full_disk_keeps_the_last_checkpoint_and_the_run_can_resume(monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    run(model="whole")
    with monkeypatch.context() as disk, pytest.raises(EsptgptError, match="Free some disk space"):
        run(report=lambda event: isinstance(event, Validation) and disk.setattr(os, "fsync", full))
    assert load().notes["training"]["steps"] == 1
    train(resume=True)
    assert load().fingerprint() == load("whole").fingerprint()


DIE_WHILE_SAVING = """
import os, pathlib
from esptgpt.main import main
replace = pathlib.Path.replace
def replace_or_die(draft, path):
    if path.name.startswith("checkpoint") and path.exists():
        os.truncate(draft, 100)
        os._exit(9)
    return replace(draft, path)
pathlib.Path.replace = replace_or_die
main()
"""


def test_a_kill_while_saving_leaves_a_whole_checkpoint():
    command = [sys.executable, "-c", DIE_WHILE_SAVING, "train", write("text.txt"), "--steps", 7, *TINY_FLAGS]
    assert subprocess.run(list(map(str, command)), capture_output=True, timeout=300).returncode == 9
    assert load().notes["training"]["steps"] == 1
    esptgpt("quantize", "--bits", 4, "--minutes", 0)
    assert train(resume=True).steps == 7
