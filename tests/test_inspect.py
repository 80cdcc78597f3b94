"""`inspect`: what it measures, and its page in a real browser."""

import base64
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from browser import Browser
from hypothesis import given
from hypothesis import strategies as st
from random_models import CLASSIC, model_folder, random_checkpoint

from esptgpt.codegen.page.spelling import merging, spell
from esptgpt.codegen.page.writing import write_page
from esptgpt.core.boards import BoardChoice
from esptgpt.core.checkpoint import Dialogue
from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder
from esptgpt.core.tokenizer import Rule, Tokenizer
from esptgpt.core.tokenizer_learning import learn_bpe
from support import ROOT, esptgpt, refusal

HOSTILE = "</script><!--<script>window.ran=1</script><img src=x onerror='window.ran=1'>\"&amp;{{ 7*7 }}"
TRAINING = {
    "history": [{"step": 10, "training": 2.5, "validation": 2.25}, {"step": 90, "training": 1.0, "validation": 1.125}],
    "bigram_nats_per_byte": 1.75,
}


@pytest.fixture(scope="module")
def bpe():
    return learn_bpe([(ROOT / "models/examples/workshop.txt").read_text("utf-8")[:20_000]], 400)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


def contents(prompt, **options):
    page = write_page("page.html", prompt=prompt, overwrite=True, **options).read_text("utf-8")
    return json.loads(re.search(r"^const page = (.*);$", page, re.MULTILINE)[1])


def visit(browser, prompt, model=None, board=None, **window):
    browser.open(write_page("page.html", model, prompt, board=board or BoardChoice(), overwrite=True), **window)
    assert not browser.complaints
    assert not re.search(r"undefined|NaN|null|\bfalse\b|\[object", browser.texts("main")[0])


def amend(folder, **changes):
    replace(folder.load(), **changes).save(folder.checkpoint_path)


def softmax(scores):
    odds = np.exp(scores - scores.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


@given(st.text("the robotwkd.\n你🙂", max_size=30))
def test_merges_end_in_the_encoders_tokens(bpe, text):
    tokens = bpe.encode(text).tolist()
    replay = merging(bpe, tokens)
    parts = dict(replay["atoms"])
    assert len(parts) == len(text.encode())
    for merge in replay["merges"]:
        del parts[merge["right"]]
        parts[merge["left"]] = merge["label"]
    assert list(parts.values()) == [spell(bpe.piece(token)) for token in tokens]


def test_merges_go_by_rank_across_tokens():
    pieces = (b"", b"a", b"b", b"c", b"d", b"bc", b"dd", b"ab", b"abc")
    tokenizer = Tokenizer(pieces, {token: token for token in range(1, 9)}, Rule.SPLIT_SPACES, start=0)
    merges = merging(tokenizer, tokenizer.encode("abcdd").tolist())["merges"]
    assert [merge["label"] for merge in merges] == ["bc", "dd", "abc"]


def test_parts_of_characters_and_whitespace_are_visible():
    assert spell(" 你\n\x1b".encode() + "好".encode()[:2]) == "·你↵‹1B›‹E5›‹A5›"


def test_quantized_chances_are_the_engines():
    file = model_folder("model").quantized()
    page = contents("Hi there")
    chances = softmax(Engine(file).logits([token["id"] for token in page["tokens"]]))
    numbers = {spell(piece): token for token, piece in enumerate(file.tokenizer.pieces)}
    for expected, prediction in zip(chances, page["predictions"], strict=True):
        shown = {numbers[each["label"]]: each["quantized"] for each in prediction["candidates"]}
        assert expected.argmax() in shown
        assert list(shown.values()) == pytest.approx(expected[list(shown)], abs=1e-4)
        assert prediction["kl"] > 0
    assert all(0 < error < 0.5 for error in page["quantization"]["layer_errors"])


def test_attention_equals_one_worked_by_hand():
    checkpoint = model_folder("model", None, positions="learned", windows=(3, 0)).load()
    page, weights = contents("abcde"), checkpoint.weights
    x = weights["embedding.weight"][[token["id"] for token in page["tokens"]]] + weights["positions.weight"][:6]
    assert [stage["length"] for stage in page["stream"][0]] == pytest.approx(np.linalg.norm(x, axis=1), abs=1e-3)
    x = x / np.sqrt((x * x).mean(1, keepdims=True)) * weights["blocks.0.attention_norm.weight"]
    heads = (x @ weights["blocks.0.qkv.weight"].T).reshape(6, -1, 8)
    scores = heads[:, 3] @ heads[:, 5].T / 8**0.5  # The last of four queries, and the second of two keys.
    expected = softmax(np.where(np.tri(6) - np.tri(6, k=-3), scores, -np.inf))
    shown = (np.frombuffer(base64.b64decode(page["attention"][0][3]), np.uint8) / 255) ** 2
    assert shown == pytest.approx(expected[np.tril_indices(6)], abs=0.005)
    assert page["stream"][-1][-1]["guess"] == page["predictions"][-1]["candidates"][0]["label"]


@pytest.mark.parametrize(("context", "most"), [(32, 31), (200, 127)])
def test_the_prompt_has_a_limit(context, most):
    model_folder("model", context=context, **CLASSIC)
    with pytest.raises(EsptgptError, match=f"{most + 1} tokens long.* {most} at most"):
        contents("a" * (most + 1))
    assert not Path("page.html").exists()
    assert len(contents("a" * most)["tokens"]) == most + 1
    assert Path("page.html").stat().st_size < 400_000


def test_its_own_prompt_fits_a_tiny_context():
    model_folder("model", context=4)
    assert len(contents(None)["tokens"]) == 4


def test_refusals():
    folder = model_folder("model")
    with pytest.raises(EsptgptError, match="no 8-bit model"):
        write_page("page.html", bits=8)
    with pytest.raises(EsptgptError, match="is a folder"):
        write_page("model", overwrite=True)
    folder.checkpoint_path.unlink()
    with pytest.raises(EsptgptError, match="only a quantized file"):
        write_page("page.html")


def test_the_command_replaces_a_file_only_when_told():
    model_folder("model")
    page = Path("page.html")
    page.write_text("mine")
    assert "--overwrite" in refusal("inspect", "--out", page)
    assert page.read_text() == "mine"
    result = esptgpt("inspect", "--out", page, "--overwrite", "--board", "esp32c3", "--prompt", "Hi")
    assert page.resolve().as_uri() in result.stderr
    assert "esp32c3 (4 MB flash" in page.read_text("utf-8")


def test_stepping_through_by_keyboard(browser, bpe):
    amend(model_folder("model", tokenizer=bpe), notes={"training": TRAINING})
    visit(browser, "the robot 你")
    assert browser.texts("#parts .chip") == [*"the·robot·", "‹E4›", "‹BD›", "‹A0›"]
    browser.press("#merge-count", "ArrowRight")
    assert len(browser.texts("#parts .chip")) == 12
    browser.press("#merge-count", "End")
    tokens = browser.texts("#numbers .chip")
    assert browser.texts("#parts .chip") == tokens[1:]
    click = "document.getElementById('play').click()"
    assert browser.evaluate(f"{click}; {click}; document.querySelectorAll('#parts .chip').length") == 13

    browser.press("#picker :checked", "ArrowLeft")
    assert set(browser.texts(".chosen")) == {"‹BD›"}
    assert browser.texts("#attended .masked") == browser.texts("#candidates .next") == ["‹A0›"]
    first_head = browser.texts("#attended small")
    assert sum(int(share.rstrip("%")) for share in first_head[:-1]) == pytest.approx(100, abs=4)
    browser.press("#heads :checked", "ArrowRight")
    assert "head 2" in browser.texts("#attended-title")[0]
    assert browser.texts("#attended small") != first_head

    assert len(browser.texts("#stages canvas")) == 5
    assert len(browser.texts("#candidates .bar")) == 2 * len(browser.texts("#candidates .chip"))
    assert "1.125; the bigram's is 1.750" in browser.texts("#loss figcaption")[0]
    assert len(browser.texts("#errors .bar")) == 2
    assert "all in SRAM" in browser.texts("#map")[0]
    assert not browser.complaints
    assert [each["request"]["url"][:5] for each in browser.heard("Network.requestWillBeSent")] == ["file:"]


def test_markup_stays_text_on_a_dark_phone(browser):
    pieces = (b"", HOSTILE.encode(), b"<!--")
    tokenizer = Tokenizer(pieces, {1: 1, 2: 2}, Rule.BY_CHARACTER, start=0)
    name = "<img src=x onerror='window.ran=1'><!--\""
    model_folder(name, tokenizer=tokenizer)
    visit(browser, HOSTILE, name, width=360, theme="dark")
    assert browser.texts("#prompt") == [HOSTILE]
    assert browser.texts("#name") == [name]
    assert spell(HOSTILE.encode()) in browser.texts("#candidates .chip")
    assert browser.evaluate("[window.ran, document.images.length, document.scripts.length]") == [None, 0, 2]
    assert browser.evaluate("document.documentElement.scrollWidth") <= 360
    assert browser.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(16, 20, 23)"


def test_a_bigram_model_with_an_empty_prompt(browser):
    model_folder("model", layers=0)
    visit(browser, "")
    assert "no attention" in browser.texts("#attention-figure")[0]
    assert "no loss curve" in browser.texts("#loss")[0]


def test_questions_before_quantizing(browser, bpe):
    tokenizer = replace(bpe, pieces=(*bpe.pieces, b"", b""), start=bpe.vocab, stop=bpe.vocab).with_folding()
    dialogue = Dialogue(separator=bpe.vocab + 1, least_confidence=0.9, unknown_answer="No idea.")
    ModelFolder.find("model").save(replace(random_checkpoint(tokenizer=tokenizer), dialogue=dialogue))
    visit(browser, "What's THAT?")
    assert "".join(browser.texts("#numbers .chip")) == "[start]·whats·that[answer]"
    assert browser.texts(".written") == ["What's THAT?\nNo idea."]
    assert "not quantized yet" in browser.texts("#errors")[0]


def test_characters_that_the_vocabulary_lacks(browser):
    model_folder("model", 8)
    visit(browser, "a🙂\udcffb")
    assert "Nothing merges" in browser.texts("#merge-note")[0]
    assert browser.texts("#token-note q") == ["a?b"]


def test_a_model_too_large_for_its_board(browser):
    model_folder("model", context=4096)
    visit(browser, "Hi", board=BoardChoice(reserve_kb=200))
    assert re.search(r"does not fit.* fits with --context \d+", browser.texts(".warning")[0])
