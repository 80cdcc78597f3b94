"""The ready-made models are what docs/models.md says. They are also stored files, which every version must open."""

import csv

import pytest

from esptgpt.core.engine import Engine
from esptgpt.core.folder import ModelFolder, shipped_models
from esptgpt.core.planning import plan_folder
from esptgpt.core.sampling import Sampling
from esptgpt.core.speed import predict
from esptgpt.device.flash import flash
from esptgpt.device.monitor import connect
from esptgpt.quantize.evaluation import evaluate
from esptgpt.trainer.importers.importing import import_model
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.sources import example
from esptgpt.trainer.training import train
from support import data, refusal

NAMES = ["chat", "stories", "stories-fast"]


def test_they_take_ten_megabytes_at_most_and_hold_no_text():
    assert shipped_models() == NAMES
    files = [path for name in NAMES for path in ModelFolder.find(name).path.iterdir()]
    assert {path.name for path in files} == {"checkpoint.safetensors", "int4.esptgpt", "int8.esptgpt"}
    assert sum(path.stat().st_size for path in files) <= 10_000_000


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("name", NAMES)
def test_each_passes_its_self_check_on_a_plain_esp32_s_memory(name, bits):
    flash(name, "virtual", bits=bits)
    sampling = Sampling(tokens=30, seed=1)
    with connect() as board:
        text = "".join(board.generate("Hello", sampling))
    assert text.strip()
    assert text == "".join(Engine(ModelFolder.find(name).quantized(bits)).generate("Hello", sampling))


def test_their_estimated_speeds():
    (stories, _), (fast, _) = plan_folder("stories"), plan_folder("stories-fast")
    assert predict(stories).estimated_tokens_per_second >= 25
    assert fast.in_sram
    assert predict(fast).estimated_tokens_per_second >= 250


def test_the_story_models_beside_float_stories260k():
    import_model(data("stories260K") / "stories260K.bin", "model")
    text = data("tinystories/valid.txt")
    reference = evaluate(text, "model", 32).bits_per_byte
    assert evaluate(text, "stories").bits_per_byte <= 0.92 * reference
    assert evaluate(text, "stories-fast").bits_per_byte <= 1.05 * reference


def test_chat_gives_each_answer_that_it_was_taught():
    engine = Engine(ModelFolder.find("chat").quantized())
    with example("chat.csv").open(encoding="utf-8", newline="") as file:
        answers = {row["question"]: row["answer"] for row in csv.DictReader(file)}
    assert {question: "".join(engine.generate(question)) for question in answers} == answers


def test_fine_tuning_stories_beats_starting_from_nothing(tmp_path):
    (notes := tmp_path / "notes.txt").write_text(example().read_text("utf-8")[:40_000], "utf-8")
    tuned = train([notes], "tuned", TrainOptions(steps=10, seed=1, base="stories"))
    fresh = train([notes], "fresh", TrainOptions(steps=10, seed=1))
    assert tuned.validation_nats_per_byte < 0.7 * fresh.validation_nats_per_byte


def test_they_are_read_only():
    assert "read-only" in refusal("quantize", "--model", "stories")


def test_a_folder_that_hides_one_is_named(tmp_path):
    (tmp_path / "chat").mkdir()
    assert "hides the ready-made" in refusal("generate", "--model", "chat")
