"""What the trainer's tests share."""

from pathlib import Path

from esptgpt.core.folder import ModelFolder
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.sources import example
from esptgpt.trainer.training import train

TALES = example().read_text("utf-8")
PROSE = TALES.replace("<|endoftext|>", "")
TINY = {"layers": 1, "width": 32, "context": 16, "batch": 4, "steps": 7, "seed": 1}
TINY_FLAGS = ["--layers", 1, "--width", 32, "--context", 16, "--batch", 4, "--seed", 1]


def write(name, text=PROSE[:6000], encoding="utf-8"):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def run(data=None, model="model", *, overwrite=False, report=None, **options):
    """A tiny run; None removes one of its settings."""
    data = [write("text.txt")] if data is None else data
    return train(data, model, TrainOptions(**TINY | options), overwrite=overwrite, report=report)


def load(model="model"):
    return ModelFolder.find(model).load()


def texts(events, kind):
    return " ".join(event.text for event in events if isinstance(event, kind))
