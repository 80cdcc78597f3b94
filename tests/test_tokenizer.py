import ctypes
import pickle
import random
import re
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import count, pairwise
from pydoc_data.topics import topics

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import support
from esptgpt.core import tokenizer_native
from esptgpt.core.errors import EsptgptError
from esptgpt.core.tokenizer import Tokenizer, recut
from esptgpt.core.tokenizer_learning import BOUNDARY, SEPARATOR, fold_question, learn_bpe, learn_characters

PROSE = topics["specialnames"][:30_000] + "秦川雄帝宅，函谷壯皇居。\ncrème brûlée 🙂\n" * 20
FRAGMENTS = [*"the '1.,\n\t-é帝宅，。🙂\0", "  ", "'ll", " object", "=" * 300, "the" * 100]
texts = st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)
CORPORA = ["alice_pg11-0.txt", "chitchat_en.jsonl", "faust_de_pg2229-8.txt", "names.txt", "tang_poems_zh.txt"]


@cache
def bpe(**options):
    return learn_bpe([PROSE], 700, **options)


def chip_encode(section, text, capacity=None):
    """As the engine calls it, on any bytes; None if it refuses the section or the length."""
    library, state = tokenizer_native._library(), (ctypes.c_uint64 * 16)()
    if library.esptgpt_tokenizer_open(state, section, len(section), int.from_bytes(section[:2], "little")):
        return None
    capacity = len(text) + 1 if capacity is None else capacity
    tokens = (ctypes.c_uint16 * (capacity + 4))(*[0xABCD] * (capacity + 4))
    size = library.esptgpt_encode(state, text, ctypes.c_size_t(len(text)), 1, tokens, ctypes.c_size_t(capacity))
    assert tokens[capacity:] == [0xABCD] * 4
    return None if size == -1 else tokens[:size]


@given(texts)
def test_bpe_loses_nothing(text):
    tokenizer = bpe(documents=True)
    tokens = tokenizer.encode(text + "<|endoftext|>")
    assert tokenizer.decode(tokens) == text + "<|endoftext|>"
    assert tokenizer.byte_lengths()[tokens].sum() == len(text.encode()) + 13
    assert BOUNDARY not in tokens


@given(st.lists(st.sampled_from([part for part in FRAGMENTS if part.isascii()]), max_size=30).map("".join))
def test_bpe_equals_the_textbook_algorithm(text):
    numbers = {piece: token for token, piece in enumerate(bpe().pieces)}
    expected = []
    for word in re.findall(rb"'(?:[stmd]|re|ve|ll)| ?[a-zA-Z]+| ?\d+| ?[^\sa-zA-Z\d]+|\s+(?!\S)|\s+", text.encode()):
        parts = [bytes([byte]) for byte in word]
        while joins := [(numbers[a + b], at) for at, (a, b) in enumerate(pairwise(parts)) if a + b in numbers]:
            _, at = min(joins)
            parts[at : at + 2] = [parts[at] + parts[at + 1]]
        expected += [numbers[part] for part in parts]
    assert bpe().encode(text).tolist() == expected


@given(st.binary(max_size=600))
def test_the_chip_encodes_any_bytes_within_the_stated_capacity(data):
    section = bpe().to_bytes()
    assert b"".join(map(bpe().piece, chip_encode(section, data))) == data
    assert chip_encode(bpe(questions=True).to_bytes(), b"a" + data) is not None
    assert chip_encode(section, data, capacity=len(data)) is None


def test_text_that_is_not_unicode_still_encodes():
    assert bpe().decode(bpe().encode("a\udcffb")) == "a?b"


@given(texts, st.integers(1, 30))
def test_chunks_on_threads_give_the_tokens_of_the_whole(text, block):
    chunks = list(recut(text[at : at + block] for at in range(0, len(text), block)))
    with ThreadPoolExecutor(2) as threads:
        parts = threads.map(bpe().encode, chunks)
    assert "".join(chunks) == text
    assert [token for part in parts for token in part] == bpe().encode(text).tolist()


@pytest.mark.parametrize("unit", ["ab cd", "帝宅，\n", "name\n", "=" * 7])
def test_chunks_stay_bounded(unit):
    assert max(map(len, recut([unit * 10_000] * 50))) < 1_200_000


def test_learning_reads_a_bounded_sample_of_an_endless_stream():
    assert learn_bpe((f"{PROSE}{number}" for number in count()), 300).vocab == 300


def test_little_text_gives_fewer_tokens():
    assert learn_bpe([], 512).vocab == 256
    assert learn_bpe(["aaaa"], 512).pieces[256:] == (b"aa", b"aaaa")


@pytest.mark.parametrize(("learn", "vocab"), [(learn_bpe, 255), (learn_bpe, 70_000), (learn_characters, 20)])
def test_an_impossible_vocabulary_is_refused(learn, vocab):
    with pytest.raises(EsptgptError, match="--vocab"):
        learn([PROSE], vocab)


def test_special_tokens():
    assert (bpe().piece(bpe().start), bpe().stop) == (b"\n", None)
    asking = bpe(questions=True)
    assert (asking.start, asking.stop, asking.vocab) == (BOUNDARY, BOUNDARY, 700)
    assert asking.piece(BOUNDARY) == asking.piece(SEPARATOR) == b""


def test_unseen_characters_take_a_likeness_or_are_left_out():
    tokenizer = learn_characters(["why me 帝"])
    assert tokenizer.vocab == 8
    assert tokenizer.decode(tokenizer.encode("Why? é帝🙂")) == "why e帝"


@given(texts)
def test_an_alphabet_too_large_spells_its_rare_characters(text):
    tokenizer = learn_characters(["帝" * 9 + "".join(map(chr, range(0x4E00, 0x5000)))], 300)
    assert tokenizer.vocab == 300
    assert len(tokenizer.encode("帝")) == 1
    assert tokenizer.decode(tokenizer.encode(text)) == text


@pytest.mark.parametrize(
    ("folded", "questions"),
    [
        (" whats that", ["What's that?", "  WHATS\tthat!!", "what’s, that…"]),
        (" où est лес", ["Où est Лес ?", "OÙ EST ЛЕС"]),
        (" 2+2", ["2+2", "2 + 2?"]),
        ("-5", ["-5."]),
        ("你好世界", ["你好，世界！", "你好 世界"]),
        (":)", [" :) "]),
        ("", ["", " \n"]),
    ],
)
def test_folding_forgives_case_punctuation_and_spacing(folded, questions):
    assert {fold_question(question) for question in questions} == {folded}
    assert bpe().fold(questions[0]) == questions[0]


@given(texts)
@example("İȺ ẞ")
def test_the_chip_folds_a_question_as_training_does(text):
    tokenizer = bpe(questions=True)
    assert tokenizer.fold(text) == fold_question(text)
    assert chip_encode(tokenizer.to_bytes(), text.encode()) == tokenizer.encode(tokenizer.fold(text)).tolist()
    assert tokenizer.decode(tokenizer.encode(text)) == text


def test_a_section_reads_back_despite_padding():
    for tokenizer in (bpe(questions=True), learn_characters([PROSE], documents=True)):
        tokens = tokenizer.encode(PROSE)
        for copy in (Tokenizer.from_bytes(tokenizer.to_bytes() + bytes(9)), pickle.loads(pickle.dumps(tokenizer))):
            assert (copy, copy.ranks, copy.to_bytes()) == (tokenizer, tokenizer.ranks, tokenizer.to_bytes())
            assert np.array_equal(copy.encode(PROSE), tokens)


def test_a_truncated_section_is_refused_by_both_readers():
    section = bpe().to_bytes()
    for size in (0, 23, 24, 3000, len(section) - 1):
        assert chip_encode(section[:size], b"text") is None
        with pytest.raises(EsptgptError, match="damaged"):
            Tokenizer.from_bytes(section[:size])


def test_a_damaged_section_never_gives_a_token_out_of_range():
    chance, outcomes = random.Random(0), set()
    for _ in range(400):
        section = bytearray(bpe(questions=True).to_bytes())
        section[chance.randrange(2, chance.choice([24, len(section)]))] = chance.randrange(256)
        tokens = chip_encode(bytes(section), PROSE[-300:].encode())
        assert all(token < 700 for token in tokens or [])
        outcomes.add(tokens is None)
    assert outcomes == {False, True}


@pytest.mark.parametrize("name", CORPORA)
def test_a_small_vocabulary_is_compact_and_halves_any_corpus(name):
    text = support.data(f"corpora/{name}").read_text("latin-1" if "faust" in name else "utf-8")
    tokenizer = learn_bpe([text], 512)
    tokens = tokenizer.encode(text)
    assert tokenizer.decode(tokens) == text
    assert len(tokens) < 0.62 * len(text.encode())
    assert len(tokenizer.to_bytes()) < 5800


def test_shakespeare_has_its_65_characters():
    assert learn_characters([support.data("corpora/tinyshakespeare.txt").read_text()]).vocab == 65
