"""Reading question-and-answer pairs from JSON and CSV files."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esptgpt.core.errors import EsptgptError
from esptgpt.core.tokenizer_learning import fold_question
from esptgpt.trainer.sources import Sources, read_blocks

MOST_BYTES = 50_000_000
QUESTION_NAMES = ("question", "questions", "q", "prompt", "input", "instruction", "query", "user")
ANSWER_NAMES = ("answer", "answers", "a", "response", "completion", "output", "reply", "assistant")
_NOT_SPACE = re.compile(r"\S")
_EXAMPLE = 'Correct it; a pair is written {"question": "...", "answer": "..."}.'

Entry = tuple[str, str, str]  # Its place in the file, a question and an answer.


@dataclass(frozen=True)
class Pair:
    question: str  # Folded, as the chip will read it.
    answer: str


def read_pairs(sources: Sources, warn: Callable[[str], None]) -> list[Pair]:
    """Each question once. Answers are greedy, so a question with several keeps the first."""
    if sources.size > MOST_BYTES:
        raise EsptgptError(f"The pairs take {sources.size:,} bytes.", f"Give at most {MOST_BYTES:,}.")
    answers: dict[str, str] = {}
    conflicts = []
    for file in sources.files:
        text = "".join(read_blocks(file, sources.encoding))
        is_table = file.suffix.lower() in (".csv", ".tsv")
        for place, question, answer in _read_table(file, text, warn) if is_table else _read_json(file, text):
            if not question.strip() or not answer.strip():
                lacking = "an answer" if question.strip() else "a question"
                raise EsptgptError(f"{place} of {file} lacks {lacking}.", "Complete it or remove it.")
            # JSON can spell half of a surrogate pair, which no encoding holds.
            answer = answer.strip().replace("\r\n", "\n").encode(errors="replace").decode()
            if answers.setdefault(fold_question(question), answer) != answer:
                conflicts.append(f"{place.lower()} of {file}")
    if not answers:
        raise EsptgptError(f"There are no pairs in {sources.files[0]}.", "Give at least one question and its answer.")
    if conflicts:
        warn(
            f"{len(conflicts)} of the questions repeat an earlier one, case and punctuation aside, with another answer "
            f"({', '.join(conflicts[:3])}). The earlier answer is the one learnt."
        )
    return [Pair(question, answer) for question, answer in answers.items()]


def _columns(names: Sequence[str]) -> list[int] | None:
    """Where the parts of the question are and, last, the answer, if these names say."""
    plain = [name.strip(" \t:").lower() for name in names]
    questions, answers = ([name for name in known if name in plain] for known in (QUESTION_NAMES, ANSWER_NAMES))
    if not questions or not answers:
        return None
    # In Alpaca's layout the instruction is followed by an input, which is often empty.
    parts = ["instruction", "input"] if questions[:2] == ["input", "instruction"] else questions[:1]
    return [plain.index(name) for name in (*parts, answers[0])]


def _read_json(file: Path, text: str) -> Iterator[Entry]:
    for place, record in _records(file, text):
        match record:
            case {"messages": [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]}:
                values = [question, answer]
            case {"messages": list()}:
                raise EsptgptError(
                    f"{place} of {file} is not one message from the user and one from the assistant.",
                    "A model answers each question afresh: leave out system messages, and split conversations.",
                )
            case dict():
                values = [list(record.values())[column] for column in _columns(list(record)) or ()]
            case _:
                values = []
        if not values or not all(isinstance(value, str) for value in values):
            raise EsptgptError(f"{place} of {file} is not a question and an answer, both as text.", _EXAMPLE)
        yield place, " ".join(values[:-1]), values[-1]


def _records(file: Path, text: str) -> Iterator[tuple[str, Any]]:
    """The items of an array, or values one after another, each with its place."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str)
    line, start, end = 1, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise EsptgptError(f"What starts on line {line} of {file} is not JSON: {error}.", _EXAMPLE) from None
        if isinstance(value, list):
            yield from ((f"Record {number}", item) for number, item in enumerate(value, 1))
        else:
            yield f"Line {line}", value


def _read_table(file: Path, text: str, warn: Callable[[str], None]) -> Iterator[Entry]:
    """The separator is the one that reveals a header, under any title; or else the one that gives two columns."""
    tables = [_rows(text, separator) for separator in "\t;,|"]
    for rows, misquoted in tables:
        for index, (_, header) in enumerate(rows[:20]):
            if columns := _columns(header):
                if misquoted:
                    raise EsptgptError(
                        f"Line {misquoted} of {file} has a double quote that is not closed at the end of its cell.",
                        'Put quotes around the whole cell, and write each one inside it twice ("").',
                    )
                for line, cells in rows[index + 1 :]:
                    if not _blank(cells[len(header) :]):
                        raise EsptgptError(
                            f"Line {line} of {file} has more columns than the header.",
                            "Put double quotes around text that holds the separator.",
                        )
                    *question, answer = ((cells + [""] * len(header))[column] for column in columns)
                    yield f"Line {line}", " ".join(question), answer
                return
    for rows, misquoted in tables:
        if not misquoted and rows and all(len(cells) >= 2 and _blank(cells[2:]) for _, cells in rows):
            if all(cell.strip().isalpha() for cell in rows[0][1][:2]):
                warn(f"Line {rows[0][0]} of {file} is taken for a pair. If it is a header, write `question,answer`.")
            yield from ((f"Line {line}", cells[0], cells[1]) for line, cells in rows)
            return
    if text.strip():
        raise EsptgptError(
            f"{file} is not a table with the columns `question` and `answer`.",
            "Add that header, and check that every double quote is closed. To train on it as text, rename it to .txt.",
        )


def _rows(text: str, separator: str) -> tuple[list[tuple[int, list[str]]], int | None]:
    """The rows that hold anything, with their line numbers, and the line at which quotes stopped the reading."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], 1
    try:
        for cells in reader:
            if not _blank(cells):
                rows.append((line, cells))
            line = reader.line_num + 1
    except csv.Error:
        return rows, line
    return rows, None


def _blank(cells: Sequence[str]) -> bool:
    return not any(cell.strip() for cell in cells)
