"""From a user's files to a corpus with its tokenizer."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from esptgpt.core.boards import Board
from esptgpt.core.errors import EsptgptError
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.core.tokenizer_learning import learn_bpe, learn_characters
from esptgpt.trainer.corpus import Corpus, TextCorpus
from esptgpt.trainer.events import Notice, Report
from esptgpt.trainer.hardware import Hardware
from esptgpt.trainer.options import TrainOptions, flags
from esptgpt.trainer.pairs import read_pairs
from esptgpt.trainer.passages import MARKER, Passage, beginnings, detect_layout, read_passages, sample_text
from esptgpt.trainer.questions import PairCorpus
from esptgpt.trainer.recipe import PRESETS
from esptgpt.trainer.shards import Shards, cached_shards
from esptgpt.trainer.sizing import choose_vocab, wants_sram
from esptgpt.trainer.sources import Sources, find_sources

TOKENS_FOLDER = "tokens"
LEAST_BYTES = 1000
LEAST_TOKENS = 64
READABLE_BYTES = 100_000  # Less text than this gives gibberish from scratch.
_LAYOUTS = {"text": "running text", "documents": "documents", "lines": "one item a line"}


def load_corpus(
    sources: Sources,
    options: TrainOptions,
    board: Board,
    tokenizer: Tokenizer | None,
    model_folder: Path,
    hardware: Hardware,
    report: Report,
) -> Corpus:
    """`tokenizer` is that of the model that is fine-tuned or that teaches; without one, it is learnt."""

    def learn(texts: list[str], size: int, usual: str, **specials: bool) -> Tokenizer:
        vocab = choose_vocab(options, board, size, "".join(texts)[:100_000])
        if (options.tokenizer or PRESETS[options.preset].get("tokenizer") or usual) == "bpe":
            return learn_bpe(texts, vocab, **specials)
        return learn_characters(texts, vocab, **specials)

    contexts = [128, 64] if wants_sram(options) else [256, 128, 64]
    if sources.kind != "text" and (idle := options.given("layout", "validation")):
        raise EsptgptError(f"{flags(idle)} cannot apply to {sources.kind}.", "Leave it out.")
    if sources.kind != "pairs" and options.unknown_answer:
        raise EsptgptError(f"--unknown-answer cannot apply to {sources.kind}.", "Give pairs in a .csv or .jsonl file.")
    if sources.kind == "shards":
        shards = _require_tokens(Shards.open(sources.files, tokenizer))
        return TextCorpus(shards, hardware, contexts, "shards")
    if sources.kind == "pairs":
        pairs = read_pairs(sources, lambda text: report(Notice(text, warning=True)))
        # An answer counts once, however many questions lead to it, or the merges would all go to the answers.
        texts = [pair.question for pair in pairs] + list(dict.fromkeys(pair.answer for pair in pairs))
        if tokenizer:
            _warn_of_lacking(tokenizer, "".join(texts), report)
        return PairCorpus(pairs, tokenizer or learn(texts, sources.size, "bpe", questions=True), hardware)

    held_out = find_sources([options.validation], model_folder, sources.encoding) if options.validation else None
    if held_out:
        sources = _without(sources, held_out, report)
    if sources.size < LEAST_BYTES:
        raise EsptgptError(
            f"There is too little text: {sources.size:,} bytes, and training needs {LEAST_BYTES:,}.",
            f"Give {READABLE_BYTES:,} bytes or more for readable results, or less with --from, or question-and-answer "
            "pairs in a .csv or .jsonl file.",
        )
    layout = detect_layout(sources, options.layout)
    if sources.size < READABLE_BYTES and layout != "lines" and not options.base:
        advice = "Start from a trained model with `--from stories`, or give question-and-answer pairs (.csv or .jsonl)."
        report(Notice(f"{sources.size:,} bytes of text will give gibberish from scratch. {advice}", warning=True))
    if tokenizer:
        _warn_of_lacking(tokenizer, beginnings(sources).replace(MARKER, ""), report)

    def make_tokenizer() -> Tokenizer:
        if tokenizer:
            return tokenizer
        texts = sample_text(sources, layout, hold_out=not held_out)
        usual = "char" if layout == "lines" else "bpe"
        return learn(texts, sum(sources.text_sizes), usual, documents=layout == "documents")

    def passages() -> Iterator[Passage]:
        yield from read_passages(sources, layout, hold_out=not held_out)
        if held_out:
            yield from (replace(passage, held_out=True) for passage in read_passages(held_out, layout, hold_out=False))

    files = sources.files + (held_out.files if held_out else ())
    choices = (options.tokenizer, options.preset, options.vocab, wants_sram(options), board)
    settings = (len(sources.files), sources.encoding, layout, tokenizer.to_bytes() if tokenizer else choices)
    shards = _require_tokens(cached_shards(model_folder / TOKENS_FOLDER, files, settings, make_tokenizer, passages()))
    if layout == "lines":
        contexts = _contexts_for_items(shards, contexts)
    return TextCorpus(shards, hardware, contexts, _LAYOUTS[layout])


def _warn_of_lacking(tokenizer: Tokenizer, text: str, report: Report) -> None:
    """Another model's tokenizer may have only the characters of its own text."""
    characters = "".join(sorted(each for each in set(text) if not each.isspace()))
    spelt = set(tokenizer.decode(tokenizer.encode(characters)))
    if lacking := [each for each in characters if each not in spelt]:
        listed = " ".join(lacking[:20]) + " ..." * (len(lacking) > 20)
        advice = "To keep them, start from a model with byte-level tokens, or from nothing."
        report(Notice(f"The model has no tokens for these, which are left out: {listed}  {advice}", warning=True))


def _contexts_for_items(shards: Shards, usual: list[int]) -> list[int]:
    """Items owe nothing to each other, so the shortest window that holds a few of them will do."""
    tokens = shards.sample(1 << 14)
    wanted = 3 * len(tokens) / max(shards.tokenizer.decode(tokens).count("\n"), 1)
    return [context for context in usual if context < 2 * wanted] + [32]


def _without(sources: Sources, held_out: Sources, report: Report) -> Sources:
    """A folder or a pattern often takes in the validation file too."""
    excluded = {file.resolve() for file in held_out.files}
    files = tuple(file for file in sources.files if file.resolve() not in excluded)
    if not files:
        raise EsptgptError("--validation takes all of the text.", "Leave it out, and a part is held out by itself.")
    if len(files) < len(sources.files):
        report(Notice("The text of --validation is among the data, and is not trained on."))
    return replace(sources, files=files)


def _require_tokens(shards: Shards) -> Shards:
    if not shards.tokenizer.decode(shards.sample(1 << 14)).strip():
        raise EsptgptError("There is too little text: it is all blank.", f"Give {READABLE_BYTES:,} bytes or more.")
    if shards.size < LEAST_TOKENS or len(shards.validation) < 2:
        raise EsptgptError(
            f"There is too little text: {shards.size} tokens to train on and {len(shards.validation)} to validate.",
            f"Give at least {LEAST_TOKENS} and 2, and far more for readable results.",
        )
    return shards
