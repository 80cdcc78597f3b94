"""`quantize` and `eval`, as users meet them."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from random_models import model_folder

from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder
from esptgpt.core.model_file import ModelFile
from esptgpt.core.samples import Sample, Samples, load_samples, save_samples
from esptgpt.core.sampling import Sampling
from esptgpt.quantize.distillation import distil
from esptgpt.quantize.evaluation import evaluate
from esptgpt.quantize.generation import open_engine
from esptgpt.quantize.method import quantize_checkpoint
from esptgpt.quantize.quantizing import quantize
from esptgpt.quantize.simulation import Simulation
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.importers.sources import read_model
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.training import train
from support import data, esptgpt

DOCUMENTS = ["The first one runs on, well past the thirty-two tokens that the model sees.\nIt has two lines.", "Short."]
TEXT = "\n<|endoftext|>\n".join(DOCUMENTS) + "\n"


def write(name, text, encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


def folder_with_samples(**options):
    """Spares the time of generating text."""
    folder = model_folder("model", bits=None, **options)
    tokens = np.random.default_rng(0).integers(96, size=3000, dtype=np.uint16)
    save_samples(folder, folder.load(), Samples(Sample(tokens[:2500]), Sample(tokens[2500:])))
    return folder


def test_the_commands_print_their_figures():
    folder = model_folder("model", bits=None)
    result = esptgpt("quantize", "--bits", 4, "--minutes", 0, "--json")
    report = json.loads(result.stdout)
    assert report["bytes"] == folder.quantized_path(4).stat().st_size
    assert 0 < report["kl"] < 0.1 and report["measured_on"] == "generated text"
    assert "Next: esptgpt flash" in result.stderr
    figures = json.loads(esptgpt("eval", write("text.txt", TEXT), "--json").stdout)
    assert figures["bits"] == 4 and 0 < figures["kl"] < 0.1 and 0.5 < figures["top1"] <= 1
    assert figures["bits_per_byte"] == pytest.approx(figures["nats_per_token"] / math.log(2))


def test_eval_scores_each_token_once_in_half_overlapping_windows():
    checkpoint = model_folder("model").load()
    decoder, nats = Decoder.from_checkpoint(checkpoint), []
    for document in DOCUMENTS:
        tokens = torch.tensor([0, *checkpoint.tokenizer.encode(document).tolist()])
        for target in range(1, len(tokens)):
            begin = next(begin for begin in range(0, target, 16) if target <= begin + 32)
            nats.append(-decoder(tokens[None, begin:target])[0, -1].log_softmax(-1)[tokens[target]].item())
    result = evaluate(write("text.txt", TEXT), bits=32)
    assert result.tokens == result.bytes == len("".join(DOCUMENTS))
    assert result.nats_per_token == pytest.approx(np.mean(nats), abs=1e-5)
    assert result.kl is None


def test_eval_gives_the_same_however_the_text_was_saved_and_on_any_number_of_threads():
    model_folder("model")
    clean = evaluate(write("clean.txt", TEXT))
    assert evaluate(write("windows.txt", TEXT.replace("\n", "\r\n") + "<|endoftext|>\r\n\r\n", "utf-8-sig")) == clean
    assert evaluate(write("wide.txt", TEXT, "utf-16"), encoding="utf-16") == clean
    assert evaluate([write(f"{index}.txt", text) for index, text in enumerate(DOCUMENTS)]) == clean
    threads = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        assert evaluate("clean.txt").kl == pytest.approx(clean.kl, rel=1e-3)
        assert torch.get_num_threads() == 3
    finally:
        torch.set_num_threads(threads)


def test_eval_counts_no_byte_that_it_did_not_score():
    model_folder("model")
    warnings = []
    assert evaluate(write("text.txt", "ab你好"), warn=warnings.append).bytes == 2
    assert "2 of the characters" in warnings[0]


def test_eval_needs_no_float_model():
    model_folder("model").checkpoint_path.unlink()
    result = evaluate(write("text.txt", TEXT))
    assert result.nats_per_token > 0 and result.kl is None


@pytest.mark.parametrize(
    ("name", "contents", "options", "message"),
    [
        ("text.txt", "", {}, "holds nothing"),
        ("text.txt", "\n<|endoftext|>\n", {}, "holds nothing"),
        ("text.txt", "caf\xe9 noir", {}, "--encoding"),
        ("text.txt", "fine", {"bits": 8}, "quantize --bits 8"),
        ("text.txt", "fine", {"bits": 16}, "4, 8 or 32"),
        ("text.txt", "fine", {"context": 33}, "context of 33"),
        ("pairs.csv", "a,b", {}, "not a question-and-answer model"),
    ],
)
def test_eval_refuses(name, contents, options, message):
    model_folder("model")
    with pytest.raises(EsptgptError, match=message):
        evaluate(write(name, contents, "latin-1"), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bits": 32}, "4 or 8"),
        ({"minutes": -1}, "cannot be -1"),
        ({"minutes": math.nan}, "cannot be nan"),
        ({"context": 33}, "context of 33"),
        ({"model": "elsewhere"}, "no model in"),
    ],
)
def test_quantize_refuses(options, message):
    folder = model_folder("model", bits=None)
    with pytest.raises(EsptgptError, match=message):
        quantize(**options)
    assert not folder.has_quantized()


@pytest.mark.parametrize("positions", ["learned", "rotary"])
def test_a_shorter_context_still_belongs_to_its_checkpoint(positions):
    folder = folder_with_samples(positions=positions)
    report = quantize(bits=8, minutes=0, context=16)
    assert report.context == folder.quantized().shape.context == 16
    assert report.measured_on == "validation text" and report.kl < 1e-3
    assert evaluate(write("text.txt", TEXT)).kl < 1e-3


@pytest.mark.parametrize("positions", ["learned", "rotary"])
def test_float_generation_reads_each_token_once_until_the_window_slides(positions, monkeypatch):
    checkpoint = model_folder("model", bits=None, positions=positions, tied=False).load()
    decoder, tokens = Decoder.from_checkpoint(checkpoint), [0, *checkpoint.tokenizer.encode("Hello").tolist()]
    for _ in range(14):
        tokens.append(int(decoder(torch.tensor([tokens[-16:]]))[0, -1].argmax()))
    lengths, embed = [], torch.nn.Embedding.forward
    monkeypatch.setattr(torch.nn.Embedding, "forward", lambda table, x: lengths.append(x.numel()) or embed(table, x))
    engine = open_engine(context=16)
    for _ in range(2):
        written = "".join(engine.generate("Hello", Sampling(tokens=14, temperature=0)))
        assert written == checkpoint.tokenizer.decode(tokens[6:])
    assert lengths == ([6] + [1] * 10 + [16] * 3) * 2


def test_quantizing_waits_for_no_other_process_of_torchrun(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda *_: pytest.fail("It joined them."))
    checkpoint = folder_with_samples().load()
    simulation = Simulation(quantize_checkpoint(checkpoint, 4, load_samples(ModelFolder.find(), checkpoint)))
    assert distil(simulation, Decoder.from_checkpoint(checkpoint), iter(()), 0, print) == 0


def test_an_earlier_better_file_stays():
    folder = folder_with_samples()
    path = folder.quantized_path(4)
    ModelFile.pack(replace(quantize_checkpoint(folder.load(), 8), bits=4)).save(path)
    better = path.read_bytes()
    quantize(bits=8, minutes=0)
    report = quantize(minutes=0)
    assert report.kept_earlier and report.kl < 1e-3 and path.read_bytes() == better
    assert folder.quantized().bits == 4
    for options in ({"overwrite": True}, {"context": 16}):
        path.write_bytes(better)
        assert not quantize(minutes=0, **options).kept_earlier and path.read_bytes() != better
    path.write_bytes(better[:-1])
    assert quantize(minutes=0).bytes == folder.quantized(4).size


def test_every_trained_answer_survives():
    answers = {"what is red": "A tomato.", "what is cold": "Snow is.", "who are you": "A very small model."}
    pairs = write("pairs.csv", "\n".join(f"{question},{answer}" for question, answer in answers.items()))
    train([pairs], options=TrainOptions(steps=120, layers=1, width=32, seed=0))
    report = quantize(minutes=0.04)
    assert report.questions == report.float_exact_answers == report.exact_answers == 3
    engine = Engine(ModelFolder.find().quantized())
    assert {question: "".join(engine.generate(question, Sampling())) for question in answers} == answers
    assert evaluate(write("exam.csv", "What is RED?,A tomato.\nwho are you,Snow is.")).exact_answers == 1
    with pytest.raises(EsptgptError, match="would cut the longest"):
        quantize(context=8)


def test_stories260k_meets_its_figures_without_distillation():
    folder, checkpoint = ModelFolder.find(), read_model(data("stories260K/stories260K.bin"))
    folder.save(checkpoint)
    text = write("valid.txt", data("tinystories/valid.txt").read_text("utf-8")[:8000])
    tokens = checkpoint.tokenizer.encode(data("tinystories/train.txt").read_text("utf-8")[:50_000])
    samples = Samples(Sample(np.insert(tokens, 0, checkpoint.tokenizer.start)), Sample(tokens))
    for bits, seconds, most_kl in ((8, 0, 0.0045), (4, 600, 0.065)):
        file = ModelFile.pack(quantize_checkpoint(checkpoint, bits, samples, seconds=seconds, distillation=False))
        file.save(folder.quantized_path(bits))
        assert evaluate(text, bits=bits).kl < most_kl
    assert file.size <= 180_000
