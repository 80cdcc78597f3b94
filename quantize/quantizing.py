"""`quantize`: from a model folder's checkpoint to its measured model file."""

from dataclasses import dataclass, replace

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder, ModelName
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import plan_file
from esptgpt.core.samples import load_samples
from esptgpt.quantize.calibration import held_out_text
from esptgpt.quantize.method import Progress, quantize_checkpoint
from esptgpt.quantize.scoring import Score, score
from esptgpt.trainer.context import shorten
from esptgpt.trainer.decoder import Decoder

MOST_MINUTES = 24 * 60


@dataclass(frozen=True)
class Report:
    """Measured through the C engine. Losses and KL are in nats a token."""

    path: str
    bits: int
    bytes: int
    float_bytes: int
    context: int
    measured_on: str
    tokens: int
    float_loss: float
    loss: float
    kl: float
    top1: float
    questions: int | None
    float_exact_answers: int | None
    exact_answers: int | None
    lost_answers: int | None  # Those that only the float model gives.
    widened: list[str]  # The blocks' matrices that were given 8 bits in a 4-bit file.
    untied: bool  # The head was given its own copy of the embedding.
    fits: bool
    in_sram: bool
    kept_earlier: bool


def default_minutes(checkpoint: Checkpoint) -> float:
    """A small model recovers sooner."""
    return min(max(checkpoint.shape.parameters / 250_000, 0.1), 1)


def quantize(
    model: ModelName = None,
    bits: int = 4,
    *,
    minutes: float | None = None,
    context: int | None = None,
    overwrite: bool = False,
    progress: Progress = lambda stage, share: None,
) -> Report:
    """Unless told to `overwrite` it, an earlier file of these bits and this context stays if it is the better one."""
    if bits not in (4, 8):
        raise EsptgptError(f"A model cannot be quantized to {bits} bits.", "Use --bits 4 or 8.")
    if minutes is not None and not 0 <= minutes <= MOST_MINUTES:
        raise EsptgptError(f"--minutes cannot be {minutes:g}.", f"Use 0 to {MOST_MINUTES}.")
    folder = ModelFolder.find(model)
    folder.require_writable()
    checkpoint = folder.load()
    samples = load_samples(folder, checkpoint)
    decoder = Decoder.from_checkpoint(shorten(checkpoint, context))
    windows, measured_on = held_out_text(decoder, checkpoint.tokenizer, samples)
    seconds = 60 * (default_minutes(checkpoint) if minutes is None else minutes)
    quantized = quantize_checkpoint(checkpoint, bits, samples, seconds=seconds, context=context, progress=progress)

    progress("Measuring", None)
    least_confidence = checkpoint.dialogue.least_confidence if checkpoint.dialogue else 0
    asked = bool(checkpoint.dialogue and samples)
    file, earlier = ModelFile.pack(quantized), None if overwrite else _earlier(folder, bits, decoder.shape.context)
    scores = [score(windows, decoder, each, least_confidence) for each in (file, earlier) if each]
    kept = earlier is not None and _harm(scores[1], asked) < _harm(scores[0], asked)
    total, path = scores[kept], folder.quantized_path(bits)
    if earlier and kept:
        file = earlier
        path.touch()  # Other commands take the latest file.
    else:
        notes = {**quantized.notes, "kl": round(total.kl, 5), "top1": round(total.top1, 4)}
        file = ModelFile.pack(replace(quantized, notes=notes))
        file.save(path)
    plan = plan_file(file, checkpoint.board)
    return Report(
        path=str(path),
        bits=bits,
        bytes=file.size,
        float_bytes=4 * checkpoint.shape.parameters,
        context=file.shape.context,
        measured_on=measured_on,
        tokens=total.tokens,
        float_loss=total.float_nats / total.tokens,
        loss=total.nats / total.tokens,
        kl=total.kl,
        top1=total.top1,
        questions=len(windows) if asked else None,
        float_exact_answers=total.float_answers if asked else None,
        exact_answers=total.answers if asked else None,
        lost_answers=total.lost_answers if asked else None,
        widened=file.notes.get("widened", []),
        untied=file.shape.tied != checkpoint.shape.tied,
        fits=plan.fits,
        in_sram=plan.fits and plan.in_sram,
        kept_earlier=kept,
    )


def _earlier(folder: ModelFolder, bits: int, context: int) -> ModelFile | None:
    try:
        file = folder.quantized(bits)
    except EsptgptError:  # There is none, or it is damaged, or it was made from other weights.
        return None
    return file if file.shape.context == context else None


def _harm(total: Score, asked: bool) -> tuple[int, float]:
    return total.lost_answers if asked else 0, total.kl
