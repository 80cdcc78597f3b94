"""Finding, reading, splitting and tokenizing a user's files."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from training_support import PROSE, TALES, load, run, texts, write

from esptgpt.core.boards import Board
from esptgpt.core.errors import EsptgptError
from esptgpt.trainer import shards, sources
from esptgpt.trainer.batches import UNSCORED
from esptgpt.trainer.corpus import Draw
from esptgpt.trainer.data import load_corpus
from esptgpt.trainer.events import Notice
from esptgpt.trainer.hardware import Hardware
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.passages import detect_layout
from esptgpt.trainer.sources import example, find_sources

CPU = Hardware(torch.device("cpu"), torch.float32, 1)


def corpus(*names, hardware=CPU, **options):
    found = find_sources(names, Path("model"), options.get("encoding"))
    return load_corpus(found, TrainOptions(**options), Board(), None, Path("model"), hardware, lambda event: None)


def decoded(text_corpus):
    parts = np.concatenate(text_corpus.shards.training), text_corpus.shards.validation
    return [text_corpus.tokenizer.decode(tokens[1:]) for tokens in parts]


def test_folders_and_patterns_give_visible_text_outside_the_model():
    for name in ("a.txt", "deep/b.MD", ".secret.txt", ".git/c.txt", "keys.json", "model/d.txt", "table.csv"):
        write(f"notes/{name}")

    def names(*given):
        return [file.name for file in find_sources(given, Path("notes/model"), None).files]

    assert names("notes", "notes/a.txt") == ["a.txt", "b.MD"]
    assert names("notes/**/*.txt") == ["a.txt"]
    assert names(write("draft [1].txt")) == ["draft [1].txt"]
    assert names(write("~$draft.txt")) == ["~$draft.txt"]
    with pytest.raises(EsptgptError, match="only files inside the model folder"):
        names("notes/model/*.txt")


@pytest.mark.parametrize(
    ("names", "message"),
    [(["gone.txt"], "no file gone.txt"), (["empty"], "no text files"), (["a.txt", "b.csv"], "cannot learn both")],
)
def test_wrong_names_are_refused(names, message):
    write("a.txt"), write("b.csv"), Path("empty").mkdir()
    with pytest.raises(EsptgptError, match=message):
        corpus(*names)


NAMES = sorted(f"{a}{b}{c}ra" for a in "bdklmnst" for b in "aeiou" for c in "lmnrstv")


@pytest.mark.parametrize(
    "text", [PROSE[:9000], TALES[:9000], "\n".join(NAMES * 4)], ids=["prose", "documents", "lines"]
)
@pytest.mark.parametrize(
    ("start", "line_end", "encoding"), [("\ufeff", "\r\n", "utf-8"), ("", "\r", "cp1252"), ("", "\r\n", "utf-16")]
)
def test_the_way_a_file_was_saved_changes_no_token(text, start, line_end, encoding):
    text = text.replace("tea", "thé").rstrip()
    clean = corpus(write("clean.txt", text + "\n")).digest
    assert corpus(write("other.txt", start + text.replace("\n", line_end), encoding), encoding=encoding).digest == clean


def test_bad_bytes_are_named_with_their_position(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 1001)
    Path("old.txt").write_bytes("é".encode() * 2000 + "crème".encode("latin-1"))
    with pytest.raises(EsptgptError, match=r"old.txt is not utf-8 text: see byte 4002\..*--encoding"):
        corpus("old.txt")
    with pytest.raises(EsptgptError, match=r"NUL at byte 1\..*utf-16"):
        corpus(write("wide.txt", encoding="utf-16-le"))
    with pytest.raises(EsptgptError, match="no encoding 'base64'"):
        corpus("old.txt", encoding="base64")


def test_a_long_text_validates_on_its_last_tenth(monkeypatch):
    monkeypatch.setattr(sources, "BLOCK_BYTES", 50_001)
    monkeypatch.setattr("esptgpt.trainer.passages._PASSAGE_BYTES", 50_001)
    text = PROSE.replace("tea", "茶") * 2
    training, validation = decoded(corpus(write("long.txt", text)))
    assert training + validation == text
    assert len(validation) / len(text) == pytest.approx(0.1, abs=0.001)


def test_a_short_text_validates_on_lines_from_all_over():
    lines = [f"This is line {number}, of many." for number in range(1000)]
    training, validation = (text.splitlines() for text in decoded(corpus(write("short.txt", "\n".join(lines)))))
    assert sorted(training + validation) == sorted(lines)
    assert {lines.index(line) // 100 for line in validation} == set(range(10))


@pytest.mark.parametrize("ending", ["\n", "\n<|endoftext|>\n"], ids=["paragraphs", "chapters"])
def test_a_few_long_parts_still_leave_most_of_the_text_for_training(ending):
    parts = [PROSE[at : at + 3000].replace("\n", " ") for at in range(0, 30_000, 3000)]
    training, validation = decoded(corpus(write("book.txt", ending.join(["Title", *parts]))))
    assert len(validation) / len(training + validation) == pytest.approx(0.1, abs=0.02)


def test_no_cut_falls_inside_a_marker():
    training, validation = decoded(corpus(write("poems.txt", "秦川雄帝宅。<|endoftext|>" * 301)))
    assert training + validation == "秦川雄帝宅。" * 301


@pytest.mark.parametrize("data", ["notes/a.txt", "notes"])
def test_a_validation_file_leaves_all_the_other_data_for_training(data):
    write("notes/a.txt", "One, two.\n" * 200), write("notes/b.txt", "Two, one.\n")
    assert decoded(corpus(data, validation="notes/b.txt")) == ["One, two.\n" * 200, "Two, one.\n"]
    with pytest.raises(EsptgptError, match="takes all of the text"):
        corpus(data, validation="notes")


def test_markers_and_ends_of_files_become_the_boundary_token():
    found = corpus(write("a.txt", "One.\n<|endoftext|>\n" * 150), write("b.txt", "Two. \n\n<|endoftext|> \nThree."))
    tokens = np.concatenate([*found.shards.training, found.shards.validation])
    documents = [found.tokenizer.decode(part) for part in np.split(tokens, np.flatnonzero(tokens == 0))]
    assert sorted(documents) == [""] * 3 + ["One."] * 150 + ["Three.", "Two."]
    assert found.tokenizer.stop == 0


def test_a_list_is_shuffled_and_spelt_in_characters():
    found = corpus(write("names.txt", "\n".join(NAMES)))
    training, validation = (text.split() for text in decoded(found))
    assert sorted(training + validation) == NAMES != sorted(training) != training
    assert found.tokenizer.byte_lengths().max() == 1
    verse = find_sources([write("verse.txt", "秦川雄帝宅，函谷壯皇居。\n" * 50)], Path("model"), None)
    assert detect_layout(verse, None) == "text"


def test_a_list_s_window_holds_a_few_items():
    assert corpus(write("names.txt", "\n".join(NAMES))).contexts == [32]
    assert corpus(write("long.txt", "\n".join(name * 9 for name in NAMES)), layout="lines").contexts[0] == 128


def test_characters_that_the_base_model_lacks_are_named():
    run(model="parent", tokenizer="char", steps=1)
    events = []
    run([write("b.txt", PROSE[:3000] + "é§")], base="parent", steps=1, layers=None, width=None, report=events.append)
    assert "left out: § é " in texts(events, Notice)


def test_tokens_are_cached_until_the_text_or_a_setting_changes():
    shard, file = Path("model/tokens/train-00000.bin"), write("a.txt")
    first, made = corpus(file).digest, shard.stat().st_mtime_ns
    assert (corpus(file).digest, shard.stat().st_mtime_ns) == (first, made)
    shard.write_bytes(b"\0\0")
    assert corpus(file).digest == first
    assert corpus(file, vocab=300).tokenizer.vocab == 300
    corpus(file)
    before = file.stat()
    write(file, PROSE[:6000].replace("the", "teh"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert corpus(file).digest != first


def test_the_cache_never_replaces_shards_that_it_did_not_make():
    own = write("model/tokens/train-1.bin")
    with pytest.raises(EsptgptError, match="shards of your own"):
        corpus(write("a.txt"))
    assert own.exists()


def test_windows_are_the_same_from_many_shards_and_from_the_device(monkeypatch):
    draw = Draw(seed=1, number=0, rows=400, context=16, noise=0)
    expected = corpus(write("a.txt")).draw(draw)[0]
    monkeypatch.setattr(shards, "_SHARD_BYTES", 500)
    several = corpus(write("a.txt"))
    assert len(several.shards.training) > 3
    monkeypatch.setattr(Hardware, "holds", lambda self, size: True)
    monkeypatch.setattr("esptgpt.trainer.corpus._UPLOAD_TOKENS", 700)
    for batch in (several.draw(draw)[0], corpus("a.txt").draw(draw)[0]):
        assert torch.equal(batch.inputs, expected.inputs) and torch.equal(batch.targets, expected.targets)
    assert torch.equal(expected.inputs[:, 1:], expected.targets[:, :-1])


@pytest.mark.parametrize("context", [4, 17, 4096])
def test_validation_scores_each_token_once(context):
    found = corpus(write("a.txt"))
    scored = torch.cat([batch.targets[batch.targets != UNSCORED] for batch in found.validation(context, quick=False)])
    assert scored.tolist() == found.shards.validation[1:].tolist()


def test_shards_train_like_their_text_and_bad_ones_are_refused():
    run()
    run(["model/tokens"], "again")
    assert load("again").fingerprint() == load().fingerprint()
    np.full(5000, 60_000, np.uint16).tofile("model/tokens/train-00000.bin")
    with pytest.raises(EsptgptError, match="token 60000"):
        run(["model/tokens"], "bad")
    with pytest.raises(EsptgptError, match=r"no tokenizer\.vocab"):
        run([write("lone.bin")], "bad")


@pytest.mark.parametrize("text", ["", "Just one line.\n", "name\n" * 30, " \n" * 2000])
def test_too_little_text_is_told_how_much_it_needs(text):
    with pytest.raises(EsptgptError, match=r"too little text.*\d"):
        run([write("short.txt", text)])
    assert not Path("model/checkpoint.safetensors").exists()


@pytest.mark.parametrize("text", ["".join(PROSE.splitlines(True)[:30]), PROSE[:1500].replace("\n", " ")])
def test_a_short_text_trains_after_a_warning(text):
    events = []
    assert run([write("short.txt", text)], report=events.append, context=None).steps == 7
    assert "gibberish" in texts(events, Notice) and "--from" in texts(events, Notice)


def test_the_example_is_what_its_script_makes():
    made = subprocess.run([sys.executable, example("make_workshop.py")], capture_output=True, check=True)
    assert made.stdout.decode() == TALES
