"""Tokenizing speed, private memory and start-up on large corpora, made by repeating a text.

    python benchmarks/training_scale.py tinystories/train.txt

It needs Linux and 4 GB of disk.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from esptgpt.trainer.shards import TOKENIZER

SHARD_TOKENS = 100_000_000


def measure(data: Path, model: Path) -> tuple[float, float, int]:
    """Seconds until the files are listed, and until the model is ready for its first step; and peak private bytes."""
    command = [sys.executable, "-m", "esptgpt", "train", str(data), "--model", str(model), "--steps", "30"]
    moments: dict[str, float] = {}
    peak, began = 0, time.perf_counter()
    with tempfile.NamedTemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        while process.poll() is None:
            with suppress(OSError):  # The process may just have ended.
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = max([peak, *(1024 * int(size) for size in re.findall(r"RssAnon:\s*(\d+)", status))])
            for word in re.findall(r"^(Reading|Hardware)", Path(log.name).read_text("utf-8"), re.MULTILINE):
                moments.setdefault(word, time.perf_counter() - began)
            time.sleep(0.02)
        if process.returncode:
            sys.exit(Path(log.name).read_text("utf-8"))
    return moments["Reading"], moments["Hardware"], peak


def repeat(data: bytes, size: int, path: Path) -> Path:
    with path.open("wb") as file:
        for _ in range(-(-size // len(data))):
            file.write(data)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("text", type=Path)
    text = parser.parse_args().text.read_bytes()
    print("| Data | Seconds to the first step | Tokenizing, MB/s | Peak private MB |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for megabytes in (100, 1000):
            file = repeat(text, megabytes * 10**6, folder / "text.txt")
            listed, ready, peak = measure(file, folder / str(megabytes))
            speed = file.stat().st_size / 1e6 / (ready - listed)
            print(f"| {megabytes:,} MB of text | {ready:.1f} | {speed:.0f} | {peak / 1e6:.0f} |", flush=True)

        tokens, shards = folder / "100" / "tokens", folder / "shards"
        shards.mkdir()
        shutil.copy(tokens / TOKENIZER, shards)
        first = repeat((tokens / "train-00000.bin").read_bytes(), 2 * SHARD_TOKENS, shards / "0.bin")
        os.truncate(first, 2 * SHARD_TOKENS)
        for number in range(1, 10**9 // SHARD_TOKENS):
            shutil.copy(first, shards / f"{number}.bin")
        _, ready, peak = measure(shards, folder / "billion")
        print(f"| a billion tokens in shards | {ready:.1f} | | {peak / 1e6:.0f} |")


if __name__ == "__main__":
    main()
