"""esptgpt eval"""

from dataclasses import asdict
from functools import partial
from typing import Annotated

from typer import Argument

from esptgpt import options
from esptgpt.output import say, show_figures, show_json

Texts = Annotated[list[str], Argument(metavar="TEXT...", help="Text or pairs: files, folders or patterns.")]


def run(
    texts: Texts,
    bits: options.AnyBits = None,
    context: options.Context = None,
    encoding: options.Encoding = "utf-8",
    model: options.Model = None,
    as_json: options.Json = False,
) -> None:
    """Measure how well the model predicts a text, and how far its quantized file strays from it."""
    from esptgpt.device_display import DeviceDisplay
    from esptgpt.quantize.evaluation import evaluate

    with DeviceDisplay() as display:
        warn, progress = partial(say, style="yellow"), partial(display.progress, "Scoring")
        result = evaluate(texts, model, bits, context=context, encoding=encoding, warn=warn, progress=progress)
    if as_json:
        show_json({key: value for key, value in asdict(result).items() if value is not None})
        return
    figures = {
        "Model": f"{'float' if result.bits == 32 else f'{result.bits} bits'}, context {result.context}",
        "Text": f"{result.tokens:,} tokens, {result.bytes:,} bytes",
        "Loss": f"{result.nats_per_token:.4f} nats a token, {result.nats_per_byte:.4f} a byte",
        "Bits a byte": f"{result.bits_per_byte:.4f}",
    }
    if result.kl is not None:
        figures["Float loss"] = f"{result.float_nats_per_token:.4f} nats a token"
        figures["KL"] = f"{result.kl:.4f} nats a token"
        figures["Same top token"] = f"{result.top1:.1%}"
    if result.questions:
        figures["Exact answers"] = f"{result.exact_answers:,} of {result.questions:,}"
    show_figures(figures)
