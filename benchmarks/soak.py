"""A million tokens from the virtual board, with interruptions and reconnections, each byte compared with the PC's.

    python benchmarks/soak.py [--model stories] [--tokens 1000000]

Linux only, since it reads the board's memory use from /proc.
"""

import argparse
import itertools
import random
import re
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import serial

from esptgpt.core.boards import Board
from esptgpt.core.engine import Engine
from esptgpt.core.folder import ModelFolder
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import plan_file
from esptgpt.core.sampling import Sampling
from esptgpt.core.text import printable
from esptgpt.device.client import Client
from esptgpt.device.flash import simulated_command
from esptgpt.device.observer import NOBODY
from esptgpt.device.ports import close_port
from esptgpt.device.simulated import running

PROMPTS = ("", "Once upon a time", "One day,\na \\ crème 你好", "/not a command", "Lily and Tom. " * 40)


@dataclass
class Tally:
    tokens: int = 0  # In whole answers, all of which were compared.
    text_bytes: int = 0
    answers: int = 0
    wrong_answers: int = 0
    interruptions: int = 0
    reconnections: int = 0
    memory_kb: list[int] = field(default_factory=list)  # The board's own pages, after each connection.


def soak(file: ModelFile, tokens: int) -> Tally:
    plan, tally, chance = plan_file(file, Board()), Tally(), random.Random(0)
    engine = Engine(file, plan.context)
    with tempfile.TemporaryDirectory() as image:
        command = simulated_command("virtual", file, plan, Path(image), NOBODY)
        with running(command) as url:
            while tally.tokens < tokens:
                with Client(url, simulated=True) as board:
                    for prompt in PROMPTS:
                        sampling = Sampling(tokens=chance.randint(1, 2000), seed=chance.getrandbits(32))
                        ask(board, printable("".join(engine.generate(prompt, sampling))), prompt, sampling, tally)
                pull_the_cable(url, chance.randint(1, 200))
                tally.reconnections += 1
                tally.memory_kb.append(anonymous_kb(command[0]))
    return tally


def ask(board: Client, expected: str, prompt: str, sampling: Sampling, tally: Tally) -> None:
    """Once cut short, then whole."""
    with closing(board.generate(prompt, sampling)) as pieces:
        start = "".join(itertools.islice(pieces, 1))
    tally.interruptions += board.stats.get("reason") == "interrupted"
    text = "".join(board.generate(prompt, sampling))
    tally.wrong_answers += not expected.startswith(start) or text != expected
    tally.answers += 1
    tally.tokens += int(board.stats["tokens"])
    tally.text_bytes += len(text.encode())


def pull_the_cable(url: str, after_bytes: int) -> None:
    """In the middle of an answer, and of a line."""
    port = serial.serial_for_url(url, timeout=0.2)
    port.write(b"\x03/set tokens=0\nOnce\n")
    port.read(200 + after_bytes)
    port.write(b"/set tempera" if after_bytes % 2 else b"")
    close_port(port)


def anonymous_kb(program: str) -> int:
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().startswith(program.encode()):
                return int(re.findall(r"Anonymous:\s*(\d+)", (process / "smaps_rollup").read_text())[0])
    raise SystemExit("The virtual board is gone.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="stories")
    parser.add_argument("--tokens", type=int, default=1_000_000)
    arguments, began = parser.parse_args(), time.monotonic()
    result = soak(ModelFolder.find(arguments.model).quantized(), arguments.tokens)
    print(f"{result.tokens:,} tokens, {result.text_bytes:,} bytes, in {time.monotonic() - began:.0f} s")
    print(f"{result.answers:,} answers, of which {result.wrong_answers} differ from the PC's")
    print(f"{result.interruptions:,} interruptions, {result.reconnections:,} reconnections")
    print(f"Memory: {result.memory_kb[0]} KB after the first connection, at most {max(result.memory_kb)} KB")
    raise SystemExit(result.wrong_answers > 0)
