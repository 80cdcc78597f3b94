"""`demo`: the four steps in miniature, in a folder of its own."""

import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from esptgpt.core.boards import Board
from esptgpt.core.files import package_folder
from esptgpt.core.folder import ModelFolder
from esptgpt.core.plan import plan_file
from esptgpt.core.sampling import Sampling
from esptgpt.device.flash import simulated_command
from esptgpt.device.observer import NOBODY, Observer
from esptgpt.device.simulated import boot
from esptgpt.quantize.quantizing import quantize
from esptgpt.trainer.events import Event, Progress, Validation
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.sources import example
from esptgpt.trainer.training import train

PROMPT = "Once upon a time"
SAMPLING = Sampling(tokens=160, temperature=0.6)


@dataclass(frozen=True)
class Tale:
    teller: str
    text: str
    summary: str


def demo(minutes: float = 0.3, observer: Observer = NOBODY) -> list[Tale]:
    """Train for that long, quantize, flash and monitor; then do the last two for the ready-made `stories`.

    It leaves nothing behind, and the record of what was last flashed as it is.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = ModelFolder(Path(scratch, "model"))
        observer.note(f"1/4 train: a GPT from nothing, on {example().stat().st_size // 1024} KB of example tales")
        observer.progress("Training")
        trained = train([example()], folder, TrainOptions(minutes=minutes), report=partial(_show_training, observer))

        observer.note(f"2/4 quantize: {trained.parameters:,} parameters, down to 4 bits")
        report = quantize(folder, 4, minutes=minutes / 4, progress=observer.progress)
        observer.note(f"    {report.bytes:,} bytes, from {report.float_bytes:,}; same top token {report.top1:.0%}")

        observer.note("3/4 flash: the ESP32's firmware, built for this PC with an ESP32's memory")
        tales = [_ask(folder, "The model just trained", Path(scratch), observer)]
        observer.note("4/4 monitor: a prompt, over its serial port")
        stories = ModelFolder(package_folder("models") / "stories", shipped=True)
        tales.append(_ask(stories, "The ready-made `stories`, trained for longer", Path(scratch), observer))
    return tales


def _ask(folder: ModelFolder, teller: str, scratch: Path, observer: Observer) -> Tale:
    file = folder.quantized(4)
    image = Path(tempfile.mkdtemp(dir=scratch))
    with boot(simulated_command("virtual", file, plan_file(file, Board()), image, observer)) as board:
        return Tale(teller, PROMPT + "".join(board.generate(PROMPT, SAMPLING)), board.summary())


def _show_training(observer: Observer, event: Event) -> None:
    match event:
        case Progress():
            observer.progress(f"Training: step {event.step}, loss {event.loss:.2f}", event.done)
        case Validation(progress, _, sample):
            words = sample.replace("\ufffd", "").split()  # At first it writes bytes that are no characters.
            observer.note(f"   {progress.done:4.0%}  {' '.join(words)[:68]}")
