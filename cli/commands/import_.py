"""esptgpt import"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from esptgpt import options
from esptgpt.output import say, say_next, show_figures, show_json

if TYPE_CHECKING:
    from esptgpt.trainer.importers.importing import Imported

Source = Annotated[
    str,
    Argument(metavar="SOURCE", help="A llama2.c, GGUF or nanoGPT file, or a Hugging Face folder or OWNER/NAME."),
]
Tokenizer = Annotated[
    str | None, Option("--tokenizer", metavar="FILE", help="Its tokenizer, unless that is in it or beside it.")
]
KeepVocab = Annotated[
    str | None, Option("--keep-vocab", metavar="TEXT", help="Trim the vocabulary, keeping the tokens of this file.")
]
Vocab = Annotated[int | None, Option("--vocab", help="Trim to this many tokens. Default: only as the board needs.")]

_POOR_COVERAGE = 0.97


def run(
    source: Source,
    model: options.Model = None,
    tokenizer: Tokenizer = None,
    keep_vocab: KeepVocab = None,
    encoding: options.Encoding = "utf-8",
    vocab: Vocab = None,
    context: options.Context = None,
    board: options.Board = None,
    flash_mb: options.FlashMb = None,
    psram_mb: options.PsramMb = None,
    reserve_kb: options.ReserveKb = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Bring in a model from llama2.c, GGUF, nanoGPT or Hugging Face."""
    from esptgpt.core.boards import BoardChoice
    from esptgpt.trainer.importers.importing import import_model

    imported = import_model(
        source,
        model,
        tokenizer=tokenizer,
        board=BoardChoice(board, flash_mb, psram_mb, reserve_kb).resolve(),
        keep_vocab=keep_vocab,
        encoding=encoding,
        vocab=vocab,
        context=context,
        overwrite=overwrite,
        report=say,
    )
    shape = imported.shape
    if as_json:
        trimming = imported.trimming and asdict(imported.trimming)
        show_json({"parameters": shape.parameters, **asdict(shape), "trimming": trimming, "fits": imported.fits})
    else:
        show_figures(
            {
                "Model": imported.folder,
                "Parameters": f"{shape.parameters:,}",
                "Shape": f"{shape.layers} layers, width {shape.width}, {shape.heads} heads, context {shape.context}",
                "Vocabulary": f"{shape.vocab:,} tokens",
                "Board": imported.board if imported.fits else "none: the PC only",
            }
        )
    _explain(imported, keep_vocab or "what the model writes")
    say_next("quantize --bits 4" if imported.fits else "generate", model)


def _explain(imported: "Imported", covered: str) -> None:
    if trimming := imported.trimming:
        say(
            f"Trimmed the vocabulary from {trimming.before:,} to {trimming.after:,} tokens, which cover "
            f"{trimming.coverage:.1%} of {covered}. Any prompt still works, in smaller pieces."
        )
        if trimming.coverage < _POOR_COVERAGE:
            say("The model will miss the rest. A larger board, or a larger --vocab, keeps more.", style="yellow")
    if not imported.fits:
        say(_why_not(imported), style="yellow")


def _why_not(imported: "Imported") -> str:
    if imported.most_tokens:
        return f"An {imported.board} holds only {imported.most_tokens:,} of its tokens. For that, leave out --vocab."
    kept = "It is imported for use on the PC" + ("." if imported.trimming else ", untrimmed.")
    if not (larger := imported.larger_board):
        return f"This model is too large for any ESP32. {kept}"
    return (
        f"This model is too large for an {imported.board}, however it is trimmed. {kept}\n"
        f"It would fit with --board {larger.name} --flash-mb {larger.flash_mb} --psram-mb {larger.psram_mb}."
    )
