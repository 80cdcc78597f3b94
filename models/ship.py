"""Turns a trained model into a ready-made one: `python models/ship.py TRAINED models/NAME MINUTES`.

That is its weights at half precision and both quantized files, without the tokens and samples that spell out its data.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from esptgpt.core.folder import ModelFolder
from esptgpt.core.samples import load_samples, save_samples
from esptgpt.quantize.quantizing import quantize


def ship(trained: ModelFolder, destination: Path, minutes: float) -> None:
    checkpoint = trained.load()
    with tempfile.TemporaryDirectory() as scratch:
        halved = ModelFolder(Path(scratch))
        checkpoint.save(halved.checkpoint_path, np.float16)
        if samples := load_samples(trained, checkpoint):
            save_samples(halved, halved.load(), samples)
        for bits in (4, 8):
            print(quantize(halved, bits, minutes=minutes))
        destination.mkdir(exist_ok=True)
        for path in (halved.checkpoint_path, halved.quantized_path(4), halved.quantized_path(8)):
            shutil.copy(path, destination)


if __name__ == "__main__":
    ship(ModelFolder(Path(sys.argv[1])), Path(sys.argv[2]), float(sys.argv[3]))
