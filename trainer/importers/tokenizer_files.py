"""Reading a tokenizer's own files: llama2.c's, SentencePiece's, Hugging Face's and nanoGPT's."""

import io
import pickle
import struct
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from esptgpt.core.errors import EsptgptError
from esptgpt.core.shape import LIMITS
from esptgpt.core.tokenizer import Rule, Tokenizer
from esptgpt.core.tokenizer_tables import nearest_in
from esptgpt.trainer.importers.refusals import Settings, damaged, read_small, unsupported
from esptgpt.trainer.importers.vocabularies import byte_level, is_marker, parse_merges, sentencepiece

FOLDER_NAMES = ("tokenizer.json", "vocab.json", "tokenizer.model", "tokenizer.bin", "meta.pkl")
_START_NAMES = ("<s>", "<|endoftext|>")
_STOP_NAMES = ("</s>", "<|endoftext|>")


def find_tokenizer(model: Path, given: Path | None, candidates: Iterable[Path]) -> Path:
    """The file that the user gave, else the first that exists where such a model keeps it."""
    if given:
        candidates = [given / name for name in FOLDER_NAMES] if given.is_dir() else [given]
    candidates = list(candidates)
    if found := next((path for path in candidates if path.is_file()), None):
        return found
    names = ", ".join(dict.fromkeys(path.name for path in candidates))
    cause = f"There is no tokenizer at {given}." if given else f"{model} has no tokenizer beside it ({names})."
    raise EsptgptError(cause, "Give the model's own with --tokenizer FILE.")


def read_tokenizer(path: Path) -> Tokenizer:
    readers = {".json": _read_json, ".model": _read_sentencepiece, ".pkl": _read_characters, ".bin": _read_llama2c}
    if path.suffix.lower() not in readers:
        raise _no_tokenizer(path)
    return readers[path.suffix.lower()](path)


def _no_tokenizer(path: Path) -> EsptgptError:
    return EsptgptError(
        f"{path} is not a tokenizer, or it is cut short.", f"Give --tokenizer a file such as {', '.join(FOLDER_NAMES)}."
    )


def _read_llama2c(path: Path) -> Tokenizer:
    names: list[str] = []
    data, scores, at = read_small(path), [], 4
    try:
        while at < len(data) and len(names) <= LIMITS["vocab"]:
            score, size = struct.unpack_from("<fI", data, at)
            names.append(struct.unpack_from(f"{size}s", data, at + 8)[0].decode())
            scores.append(score)
            at += 8 + size
    except (struct.error, UnicodeDecodeError) as error:
        raise _no_tokenizer(path) from error
    if names[:1] != ["<unk>"] or len(names) < 256:
        raise _no_tokenizer(path)
    # llama2.c's stories end with the token that starts the next.
    return replace(sentencepiece(path, names, range(3), scores, Rule.LEADING_SPACE), start=1, stop=1)


def _read_sentencepiece(path: Path) -> Tokenizer:
    from sentencepiece import SentencePieceProcessor

    try:
        model = SentencePieceProcessor(model_proto=read_small(path))
        tokens = range(model.vocab_size())
        names = [model.id_to_piece(token) for token in tokens]
    except (RuntimeError, UnicodeDecodeError) as error:
        raise _no_tokenizer(path) from error
    normal = model.normalize("a  ﬁ\n")
    if normal.removeprefix("▁") != "a▁▁ﬁ\n":
        raise unsupported(path, "a normalizer that rewrites text or collapses spaces")
    specials = {token for token in tokens if model.is_control(token) or model.is_unknown(token)}
    scores = [model.get_score(token) for token in tokens]
    rules = Rule.LEADING_SPACE if normal.startswith("▁") else Rule(0)
    tokenizer = sentencepiece(path, names, specials, scores, rules)
    # The library does not tell its kind of model or its added symbols, but they show in how it splits.
    probe = "".join(name.replace("▁", " ") for name in names if not name.startswith("<"))
    if tokenizer.encode(probe).tolist() != model.encode(probe):
        raise unsupported(path, "a unigram model or user-defined symbols", "SentencePiece's plain BPE")
    return with_usual_ends(tokenizer, names)


def _read_json(path: Path) -> Tokenizer:
    file = Settings.from_json(path)
    if not isinstance(file.values.get("model"), dict):
        return _read_vocab_and_merges(file)
    model = file.section("model")
    model.choice("type", ["BPE"], "BPE")
    model.forbid("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
    numbers, specials = dict(model.get("vocab", dict)), set()
    for added in (Settings(path, entry) for entry in file.get("added_tokens", list, [])):
        name = added.get("content", str)
        if not added.get("special", bool, False) and not is_marker(name):
            raise unsupported(path, f"the added token {name!r:.60}")
        numbers[name] = added.get("id", int)
        specials.add(added.get("id", int))
    names, merges = _in_order(path, numbers), parse_merges(path, model.get("merges", list))
    rules, is_byte_level = _rules(file)
    if not is_byte_level and not model.get("byte_fallback", bool, False):
        raise unsupported(path, "BPE that is neither byte-level nor has byte fallback")
    make = byte_level if is_byte_level else sentencepiece
    return with_usual_ends(make(path, names, specials, merges, rules), names)


def _rules(file: Settings) -> tuple[Rule, bool]:
    """What a tokenizer.json does before it merges, and whether it is byte-level."""
    normalizer, splitter = (file.section(name).values for name in ("normalizer", "pre_tokenizer"))
    steps = [
        *Settings(file.origin, normalizer).get("normalizers", list, [normalizer] if normalizer else []),
        *Settings(file.origin, splitter).get("pretokenizers", list, [splitter] if splitter else []),
    ]
    unless_spaced = Rule.LEADING_SPACE | Rule.UNLESS_SPACED
    match steps:
        case [*_, {"type": "ByteLevel", "use_regex": False}]:
            pass
        case [{"type": "ByteLevel"} as step]:
            return unless_spaced if step.get("add_prefix_space") else Rule(0), True
        case [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "add_prefix_space": False}]:
            return Rule.SPLIT_DIGITS, True
        case [{"type": "Prepend", "prepend": "▁"}, {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]:
            return Rule.LEADING_SPACE, False
        case [{"type": "Replace", "pattern": {"String": " "}, "content": "▁"}]:
            return Rule(0), False
        case [{"type": "Metaspace", "replacement": "▁", "split": False} as step]:
            return Rule(0) if step.get("prepend_scheme") == "never" else unless_spaced, False
    kinds = " + ".join(Settings(file.origin, step).get("type", str) for step in steps) or "none"
    raise unsupported(file.origin, f"this way of preparing text: {kinds}", "GPT-2's, SmolLM2's and Llama 2's")


def _read_vocab_and_merges(vocab: Settings) -> Tokenizer:
    if not any(isinstance(vocab.values.get(letter), int | float | str) for letter in "aeiou"):
        raise _no_tokenizer(vocab.origin)
    path = vocab.origin.with_name("merges.txt")
    if not path.is_file():
        raise EsptgptError(f"{vocab.origin} has no merges.txt beside it.", "Put the model's own there.")
    lines = map(str.strip, read_small(path).decode("utf-8-sig", "replace").splitlines())
    merges = parse_merges(path, [line for line in lines if line and not line.startswith("#version")])
    names = _in_order(vocab.origin, dict(vocab.values))
    # A long token that no merge makes is special, or else shows that merges are missing.
    made = {left + right for left, right in merges}
    specials = {token for token, name in enumerate(names) if len(name) > 1 and name not in made}
    if lost := [names[token] for token in sorted(specials) if not is_marker(names[token])]:
        raise damaged(path, f"no merge in it makes the token {lost[0]!r:.60}")
    return with_usual_ends(byte_level(vocab.origin, names, specials, merges, Rule(0)), names)


def _in_order(origin: Path, numbers: dict[str, object]) -> list[str]:
    names = {number: name for name, number in numbers.items() if isinstance(number, int) and isinstance(name, str)}
    if not names or names.keys() != set(range(len(numbers))):
        raise damaged(origin, "its tokens are not numbered from 0 without gaps")
    return [names[token] for token in range(len(names))]


def with_usual_ends(tokenizer: Tokenizer, names: Sequence[str]) -> Tokenizer:
    """A model's own configuration overrides these."""
    start, stop = ([names.index(name) for name in usual if name in names] for usual in (_START_NAMES, _STOP_NAMES))
    return replace(tokenizer, start=start[0] if start else _line_end(tokenizer.pieces), stop=stop[0] if stop else None)


def _line_end(pieces: Sequence[bytes]) -> int:
    return pieces.index(b"\n") if b"\n" in pieces else 0


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}")


def _read_characters(path: Path) -> Tokenizer:
    data = read_small(path)
    try:
        meta = _PlainData(io.BytesIO(data)).load()
    except Exception as error:  # A damaged pickle can raise anything.
        raise damaged(path, f"it is not plain data ({error})") from error
    alphabet = _in_order(path, Settings(path, meta).get("stoi", dict))
    if len(alphabet) > LIMITS["vocab"] or any(len(character) != 1 for character in alphabet):
        raise unsupported(path, "a vocabulary of words", "single characters in meta.pkl")
    pieces = tuple(character.encode(errors="replace") for character in alphabet)
    ranks = dict.fromkeys(range(len(pieces)), 0)
    return Tokenizer(pieces, ranks, Rule.BY_CHARACTER, _line_end(pieces), stand_ins=nearest_in(set(alphabet)))
