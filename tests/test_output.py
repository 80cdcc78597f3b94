import re

from hypothesis import given, strategies
from rich.cells import cell_len

from esptgpt.output import wrapped


def on_screen(pieces, columns):
    text = "".join(wrapped(pieces, columns))
    while (rubbed := re.sub("[^\b]\b \b", "", text, count=1)) != text:
        text = rubbed
    return text.split("\n")


@given(strategies.lists(strategies.text("abc", min_size=1, max_size=8), max_size=60), strategies.integers(30, 50))
def test_wrapping_breaks_no_word_and_loses_none(words, columns):
    lines = on_screen(" ".join(words), columns)
    assert " ".join(lines).split() == words
    assert max(map(len, lines)) < columns


def test_a_script_without_spaces_fills_its_lines():
    assert [cell_len(line) for line in on_screen("秦" * 30, 41)] == [40, 20]
