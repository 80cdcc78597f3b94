"""Question-and-answer pairs: reading them, and learning them."""

import csv
import json
from pathlib import Path

import pytest
from training_support import load, run, write

from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder
from esptgpt.core.samples import load_samples
from esptgpt.core.sampling import Sampling
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.pairs import Pair, read_pairs
from esptgpt.trainer.sources import example, find_sources
from esptgpt.trainer.training import train
from support import ROOT, esptgpt

EXPECTED = [Pair(" who are you", "Chip, at your service."), Pair(" 2 and 2", "4")]


def read(name, text, warn=pytest.fail):
    return read_pairs(find_sources([write(name, text)], Path("model"), None), warn)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'question,answer\nWho are you?,"Chip, at your service."\n2 and 2,4\n'),
        (
            "a.CSV",
            "\ufeffMy list;;\r\n\r\nId;Answer;QUESTION\r\n1;Chip, at your service.;Who are you?\r\n;;\r\n2;4;2 and 2",
        ),
        ("a.csv", 'Who are you?, "Chip, at your service."\n2 and 2, 4\nWHO are you, "Chip, at your service."'),
        ("a.json", '[{"prompt": "Who are you", "response": "Chip, at your service."},\n{"q": "2 and 2", "a": "4"}]'),
        ("a.csv", "Who are you?;Chip, at your service.;\n2 and 2;4;\n"),
        ("a.tsv", "Q\tA\nWho are you?\tChip, at your service.\n2 and 2\t4\n"),
        ("a.jsonl", '{"Question": "Who are you?", "Answer": "Chip, at your service."}\n\n{"q": "2 and 2", "a": 4}\r\n'),
        ("a.json", '{\n  "q": "Who are you?",\n  "a": "Chip, at your service."\n}\n{\n  "q": "2 and 2", "a": 4\n}'),
        (
            "a.jsonl",
            '{"instruction": "Who are you?", "input": "", "output": "Chip, at your service."}\n'
            '{"instruction": "2 and", "input": "2", "output": "4"}',
        ),
        (
            "a.jsonl",
            '{"q": "Who are you?", "a": "Chip, at your service."}\n'
            '{"messages": [{"role": "user", "content": "2 and 2"}, {"role": "assistant", "content": "4"}]}',
        ),
    ],
)
def test_pairs_are_read_however_they_were_saved(name, text):
    assert read(name, text) == EXPECTED


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "no pairs"),
        ("a.csv", "question,answer\n", "no pairs"),
        ("a.csv", "question,answer\nHi,Hello\nBye\n", "Line 3 of a.csv lacks an answer"),
        ("a.csv", "question,answer\nHi,Hello, you\n", "Line 2 of a.csv has more columns"),
        ("a.csv", 'question,answer\nHi,"Hello\nBye,Bye\n', "Line 2 of a.csv has a double quote"),
        ("a.tsv", 'q\ta\nHi\tHello\nWho?\t"Hamlet" did.\n', "Line 3 of a.tsv has a double quote"),
        ("a.csv", 'Hi,Hello\nBye,"Bye\n', "double quote"),
        ("a.csv", "day,low,high\n1,2,3\n", "columns `question` and `answer`"),
        ("a.jsonl", '{"q": "Hi", "a": "Hello"}\n{"q": ', "line 2 of a.jsonl is not JSON"),
        ("a.jsonl", '\n{"messages": [{"role": "system", "content": "Be brief."}]}', "Line 2 .* system messages"),
        ("a.json", '{\n  "Hi": "Hello"\n}', "Line 1 of a.json is not a question and an answer"),
        ("a.jsonl", '{"q": "Hi", "a": null}', "Line 1 of a.jsonl is not a question and an answer"),
    ],
)
def test_broken_pairs_are_named(name, text, message):
    with pytest.raises(EsptgptError, match=message):
        read(name, text)


def test_a_question_with_two_answers_keeps_the_first_and_warns():
    warnings = []
    assert read("a.csv", "q,a\nHi!,One\nhi,Two\n", warnings.append) == [Pair(" hi", "One")]
    assert "line 3 of a.csv" in warnings[0]


def test_a_first_row_that_may_be_an_unknown_header_is_named():
    warnings = []
    assert len(read("a.csv", "Frage;Antwort\nWer bist du?;Ein Chip.\n", warnings.append)) == 2
    assert "Line 1 of a.csv is taken for a pair" in warnings[0]


def test_half_an_emoji_leaves_an_answer_that_can_be_encoded():
    assert read("a.jsonl", r'{"q": "Hi", "a": "Hello \ud83d"}') == [Pair(" hi", "Hello ?")]


def test_no_pair_is_cut_by_the_context():
    answer = " ".join(map(str, range(60)))
    file = write("long.jsonl", json.dumps({"question": "Count", "answer": answer}))
    with pytest.raises(EsptgptError, match=r"'count' takes \d+ tokens, and 16 fit"):
        run([file])
    run([file], context=None, steps=1)
    checkpoint = load()
    (pair,) = load_samples(ModelFolder.find(), checkpoint).validation.pairs()
    assert checkpoint.tokenizer.decode(pair.tokens[pair.answers]) == answer
    assert len(pair.tokens) <= checkpoint.shape.context


def test_thirty_questions_are_all_learnt_and_others_declined():
    _, *rows = csv.reader(example("chat.csv").read_text("utf-8").splitlines())
    pairs = sorted({answer: (question, answer) for question, answer in rows}.values(), key=lambda pair: len(pair[1]))[
        :30
    ]
    file = write("faq.jsonl", "\n".join(json.dumps({"q": question, "a": answer}) for question, answer in pairs))
    result = train([file], options=TrainOptions(steps=500, seed=1, unknown_answer="No idea."))
    assert result.pairs_learnt == result.pairs == 30

    esptgpt("quantize", "--bits", 4, "--minutes", 0)
    engine = Engine(ModelFolder.find().quantized(4))

    def ask(question):
        return "".join(engine.generate(question, Sampling()))

    assert [ask(question.upper() + "!!") for question, _ in pairs] == [answer for _, answer in pairs]
    unrelated = (ROOT / "benchmarks/training_unrelated.txt").read_text("utf-8").splitlines()
    assert sum(ask(question) == "No idea." for question in unrelated) >= 0.8 * len(unrelated)
