"""What the trainer reaches on public corpora, through the commands that a user would type.

    python benchmarks/training_quality.py DATA [shakespeare] [stories] [chitchat] [thirty] [corpora]

DATA holds corpora/ and tinystories/; docs/training.md names their sources. All five take about 40 minutes.
"""

import argparse
import csv
import json
import math
import random
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esptgpt.core.checkpoint import Dialogue
from esptgpt.core.folder import ModelFolder
from esptgpt.core.plan import plan_file
from esptgpt.core.sampling import Sampling
from esptgpt.device.simulated import boot
from esptgpt.device.virtual import build_virtual_board
from esptgpt.trainer.sources import example

Pairs = Sequence[Sequence[str]]
UNRELATED = Path(__file__).with_name("training_unrelated.txt").read_text("utf-8").splitlines()


@dataclass(frozen=True)
class Trial:
    data: Path
    scratch: Path
    time_share: float

    def esptgpt(self, *arguments: object) -> dict[str, Any]:
        command = [sys.executable, "-m", "esptgpt", *map(str, arguments), "--model", "model", "--json"]
        done = subprocess.run(command, cwd=self.scratch, capture_output=True, encoding="utf-8")
        return sys.exit(done.stderr) if done.returncode else json.loads(done.stdout)

    def train(self, file: Path, minutes: float, *options: object) -> str:
        timing = ("--minutes", minutes * self.time_share, "--seed", 1, "--overwrite")
        figures = self.esptgpt("train", file, *timing, *options)
        return "{parameters:,} parameters, {seconds:.0f} s, {validation_nats_per_byte:.3f} nats a byte".format(
            **figures
        )

    def on_board(self, prompts: Sequence[str]) -> list[str]:
        """What the virtual board writes for each prompt, at 4 bits."""
        self.esptgpt("quantize", "--bits", 4, "--minutes", self.time_share)
        folder = ModelFolder(self.scratch / "model")
        file = folder.quantized(4)
        program = build_virtual_board(file, plan_file(file, folder.describe().board))
        with boot([str(program), str(file.path)]) as board:
            return ["".join(board.generate(prompt, Sampling(seed=1))) for prompt in prompts]

    def quiz(self, pairs: Pairs, minutes: float, **exams: Pairs) -> str:
        file = self.scratch / "pairs.jsonl"
        file.write_text("\n".join(json.dumps({"question": question, "answer": answer}) for question, answer in pairs))
        training = self.train(file, minutes)
        exams = {"trained": pairs[:1000], **exams}
        answers = iter(self.on_board([question for exam in exams.values() for question, _ in exam]))
        right = {name: sum(next(answers) == answer.strip() for _, answer in exam) for name, exam in exams.items()}
        shares = (
            f"{name} {count}/{len(exams[name])} ({count / len(exams[name]):.1%})" for name, count in right.items()
        )
        return f"{training}; right on the board: {', '.join(shares)}"


def shakespeare(trial: Trial) -> str:
    return trial.train(trial.data / "corpora/tinyshakespeare.txt", 15, "--fit", "flash")


def stories(trial: Trial) -> str:
    training = trial.train(trial.data / "tinystories/train.txt", 2)
    figures = trial.esptgpt("eval", trial.data / "tinystories/valid.txt", "--bits", 32)
    return f"{training}; {figures['bits_per_byte'] * math.log(2):.3f} on valid.txt"


def chitchat(trial: Trial) -> str:
    lines = (trial.data / "corpora/chitchat_en.jsonl").read_text("utf-8").splitlines()
    pairs = [(record["question"], record["answer"]) for record in map(json.loads, lines)]
    random.Random(0).shuffle(pairs)
    return trial.quiz(pairs[len(pairs) // 10 :], 5, unseen=pairs[: len(pairs) // 10])


def thirty(trial: Trial) -> str:
    """One question for each of 30 answers of the shipped example."""
    _, *rows = csv.reader(example("chat.csv").read_text("utf-8").splitlines())
    pairs = list({answer: (question, answer) for question, answer in rows}.values())[:30]
    return trial.quiz(pairs, 2, unrelated=[(question, Dialogue.unknown_answer) for question in UNRELATED])


def corpora(trial: Trial) -> str:
    lines = [""]
    for file in sorted((trial.data / "corpora").iterdir()):
        training = trial.train(file, 2, *(("--encoding", "latin-1") if file.stem.endswith("-8") else ()))
        (text,) = trial.on_board(["Hello" if file.suffix == ".jsonl" else ""])
        lines.append(f"  {file.name}: {training}; {text.count(chr(0xFFFD))} broken characters in {text[:70]!r}...")
    return "\n".join(lines)


def main() -> None:
    figures = {figure.__name__: figure for figure in (shakespeare, stories, chitchat, thirty, corpora)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("figures", nargs="*", default=list(figures))
    parser.add_argument("--time-share", type=float, default=1, help="Multiplies every --minutes.")
    arguments = parser.parse_args()
    for name in arguments.figures:
        with tempfile.TemporaryDirectory() as scratch:
            trial = Trial(arguments.data.resolve(), Path(scratch), arguments.time_share)
            print(f"{name}: {figures[name](trial)}", flush=True)


if __name__ == "__main__":
    main()
