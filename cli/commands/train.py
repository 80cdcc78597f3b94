import os
import time
from dataclasses import asdict
from typing import Annotated, Any

from typer import Argument, Option

from esptgpt import options
from esptgpt.output import say_next, show_json


def _option(name: str, text: str, metavar: str | None = None) -> Any:
    return Option(name, help=text, metavar=metavar, show_default=False)


def run(
    data: Annotated[
        list[str] | None,
        Argument(help="Text or pairs: files, folders or patterns. Default: $GPT_DATA_PATH, else an example."),
    ] = None,
    model: options.Model = None,
    minutes: Annotated[float | None, _option("--minutes", "Finish within this time. Default: 2.")] = None,
    steps: Annotated[int | None, _option("--steps", "Take this many steps instead.")] = None,
    board: options.Board = None,
    flash_mb: options.FlashMb = None,
    psram_mb: options.PsramMb = None,
    reserve_kb: options.ReserveKb = None,
    fit: Annotated[str | None, _option("--fit", "sram for the fastest model (default), flash for the best.")] = None,
    base: Annotated[str | None, _option("--from", "Fine-tune this model.", "MODEL")] = None,
    teacher: Annotated[str | None, _option("--teacher", "Learn from this model's predictions too.", "MODEL")] = None,
    preset: Annotated[str | None, _option("--preset", "classic, llmcpp or bigram.")] = None,
    resume: Annotated[bool, _option("--resume", "Carry on the run in the model folder.")] = False,
    overwrite: options.Overwrite = False,
    seed: options.Seed = None,
    encoding: Annotated[str | None, _option("--encoding", "Encoding of the files. Default: utf-8.")] = None,
    layout: Annotated[str | None, _option("--layout", "text, or lines for one item a line. Default: detected.")] = None,
    validation: Annotated[str | None, _option("--validation", "Validate on this; train on all DATA.", "FILE")] = None,
    unknown_answer: Annotated[str | None, _option("--unknown-answer", "The reply to an unrelated question.")] = None,
    tokenizer: Annotated[str | None, _option("--tokenizer", "bpe or char.")] = None,
    vocab: Annotated[int | None, _option("--vocab", "Tokens in the vocabulary.")] = None,
    layers: Annotated[int | None, _option("--layers", "Transformer blocks.")] = None,
    width: Annotated[int | None, _option("--width", "Channels; multiples of 64 run fastest.")] = None,
    heads: Annotated[int | None, _option("--heads", "Attention heads.")] = None,
    kv_heads: Annotated[int | None, _option("--kv-heads", "Key/value heads, which they share. Default: 1.")] = None,
    hidden: Annotated[int | None, _option("--hidden", "Width of the feed-forward layer.")] = None,
    context: Annotated[int | None, _option("--context", "Tokens that the model sees at once.")] = None,
    optimizer: Annotated[str | None, _option("--optimizer", "muon (default) or adamw.")] = None,
    learning_rate: Annotated[float | None, _option("--learning-rate", "The peak rate.")] = None,
    warmup: Annotated[int | None, _option("--warmup", "Steps to reach it.")] = None,
    weight_decay: Annotated[float | None, _option("--weight-decay", "Decoupled, as in AdamW.")] = None,
    dropout: Annotated[float | None, _option("--dropout", "Share of each block's output to drop.")] = None,
    clip: Annotated[float | None, _option("--clip", "Longest gradient; 0 for no limit.")] = None,
    batch: Annotated[int | None, _option("--batch", "Windows of text, or pairs, at once.")] = None,
    accumulate: Annotated[int | None, _option("--accumulate", "Batches in a step.")] = None,
    device: Annotated[str | None, _option("--device", "cpu, cuda or mps. Default: the fastest here.")] = None,
    json: options.Json = False,
) -> None:
    """Train a model that fits your board. What you leave out is chosen from the board, the text and the time."""
    started, given = time.monotonic(), dict(locals())
    from esptgpt.core.boards import BoardChoice
    from esptgpt.trainer.options import TrainOptions

    given["board"] = BoardChoice(board, flash_mb, psram_mb, reserve_kb)
    settings = TrainOptions(**{name: given[name] for name in TrainOptions.__dataclass_fields__})

    from esptgpt.trainer.training import train
    from esptgpt.training_display import TrainingDisplay, show_result

    with TrainingDisplay() as display:
        result = train(data or (), model, settings, resume=resume, overwrite=overwrite, report=display, started=started)
    if int(os.environ.get("RANK", 0)):  # Under torchrun, the first process speaks for all.
        return
    if json:
        show_json(asdict(result))
    else:
        show_result(result)
    say_next("quantize --bits 4", model)
