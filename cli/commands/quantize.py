"""esptgpt quantize"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Option

from esptgpt import options
from esptgpt.output import say, say_next, show_figures, show_json

if TYPE_CHECKING:
    from esptgpt.quantize.quantizing import Report

Bits = Annotated[int, Option("--bits", help="4 or 8.")]
Minutes = Annotated[
    float | None, Option("--minutes", help="Time to spend recovering accuracy; 0 for none. Default: up to 1.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace an earlier result even if it was better.")]


def run(
    bits: Bits = 4,
    minutes: Minutes = None,
    context: options.Context = None,
    model: options.Model = None,
    overwrite: Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Turn the float model into the integer file that a board runs, and measure what that costs."""
    from esptgpt.device_display import DeviceDisplay
    from esptgpt.quantize.quantizing import quantize

    with DeviceDisplay() as display:
        report = quantize(model, bits, minutes=minutes, context=context, overwrite=overwrite, progress=display.progress)
    if as_json:
        show_json(asdict(report))
    else:
        show_figures(_figures(report))
    _explain(report)
    say_next("flash" if report.fits else "generate", model)


def _figures(report: "Report") -> dict[str, str]:
    figures = {
        "File": report.path,
        "Size": f"{report.bytes:,} bytes, from {report.float_bytes:,}",
        "Loss": f"{report.float_loss:.4f} nats a token before, {report.loss:.4f} after",
        "KL": f"{report.kl:.4f} nats a token",
        "Same top token": f"{report.top1:.1%}",
    }
    if report.questions:
        before, after = report.float_exact_answers, report.exact_answers
        figures["Exact answers"] = f"{before:,} before, {after:,} after, of {report.questions:,}"
    return {**figures, "Measured on": f"{report.tokens:,} tokens of {report.measured_on}, by the C engine"}


def _explain(report: "Report") -> None:
    if report.kept_earlier:
        say("The earlier file was better, so it stays, and these are its figures. --overwrite replaces it.")
    if report.widened:
        say(f"Kept at 8 bits, where they buy the most: {', '.join(report.widened)}.")
    if report.untied:
        say("The head has its own copy of the embedding, so that its outlying inputs could be tamed.")
    if report.lost_answers:
        remedy = " Try more --minutes, or --bits 8." if report.bits == 4 else ""
        say(f"Rounding lost {report.lost_answers:,} of the answers that the float model gives.{remedy}", style="yellow")
    if not report.fits:
        say("It does not fit its board; `esptgpt plan` says what would.", style="yellow")
