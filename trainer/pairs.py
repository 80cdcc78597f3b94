"""Reading question-and-answer pairs from JSON and CSV files."""

import csv
import io
import json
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
_EXAMPLE = 'Write each line as {"question": "...", "answer": "..."}.'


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
        text = "".join(block for _, block in read_blocks(file, sources.encoding))
        read = _read_table if file.suffix.lower() in (".csv", ".tsv") else _read_json
        for place, question, answer in read(file, text):
            if not question.strip() or not answer.strip():
                lacking = "an answer" if question.strip() else "a question"
                raise EsptgptError(f"{place} of {file} lacks {lacking}.", "Complete it or remove it.")
            answer = answer.strip().replace("\r\n", "\n")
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


def _columns(names: Sequence[str]) -> tuple[int, int] | None:
    """Where the question and the answer are, if these names say."""
    plain = [name.strip(" \t:").lower() for name in names]
    question, answer = (
        [plain.index(name) for name in known if name in plain] for known in (QUESTION_NAMES, ANSWER_NAMES)
    )
    return (question[0], answer[0]) if question and answer else None


def _read_json(file: Path, text: str) -> Iterator[tuple[str, str, str]]:
    """One array, or a record a line."""

    def parse(place: str, source: str) -> Any:
        try:
            return json.loads(source, parse_int=str, parse_float=str)
        except (ValueError, RecursionError) as error:
            raise EsptgptError(f"{place} of {file} is not JSON: {error}.", _EXAMPLE) from None

    if text.lstrip().startswith("["):
        records = {f"Record {number}": record for number, record in enumerate(parse("The array", text), 1)}
    else:
        lines = {f"Line {number}": line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
        records = {place: parse(place, line) for place, line in lines.items()}
    for place, record in records.items():
        columns = _columns(list(record)) if isinstance(record, dict) else None
        values = [list(record.values())[column] for column in columns or ()]
        if not values or not all(isinstance(value, str) for value in values):
            raise EsptgptError(f"{place} of {file} is not a question and an answer, both as text.", _EXAMPLE)
        yield place, values[0], values[1]


def _read_table(file: Path, text: str) -> Iterator[tuple[str, str, str]]:
    """The separator is the one that reveals a header, under any title; or else the one that gives two columns."""
    tables = [rows for separator in "\t;,|" if (rows := _rows(text, separator))]
    for rows in tables:
        for index, (_, header) in enumerate(rows[:20]):
            if columns := _columns(header):
                for line, cells in rows[index + 1 :]:
                    if any(cell.strip() for cell in cells[len(header) :]):
                        raise EsptgptError(
                            f"Line {line} of {file} has more columns than the header.",
                            "Put double quotes around text that holds the separator.",
                        )
                    cells += [""] * len(header)
                    yield f"Line {line}", cells[columns[0]], cells[columns[1]]
                return
    for rows in tables:
        if all(len(cells) == 2 for _, cells in rows):
            yield from ((f"Line {line}", question, answer) for line, (question, answer) in rows)
            return
    if text.strip():
        raise EsptgptError(
            f"{file} is not a table with the columns `question` and `answer`.",
            "Add that header, and check that every double quote is closed. To train on it as text, rename it to .txt.",
        )


def _rows(text: str, separator: str) -> list[tuple[int, list[str]]]:
    """The rows that hold anything, with their line numbers; none if the quotes do not suit this separator."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        return [(reader.line_num, cells) for cells in reader if any(cell.strip() for cell in cells)]
    except csv.Error:
        return []
