"""Instructions and estimated speed on every chip, at both widths, for a full window of tokens.

python benchmarks/chips.py [MODEL...]   the table, for some shapes and for any model folders given (256 tokens)
python benchmarks/chips.py --record     rewrites chips_counts.json, which the tests allow to grow by 3%
"""

import argparse
import json
from pathlib import Path

from chips_models import GUARDED, TABLED, random_file

from esptgpt.core.boards import CHIPS, Board
from esptgpt.core.folder import ModelFolder
from esptgpt.core.plan import plan_file
from esptgpt.core.speed import predict
from esptgpt.device import toolchain
from esptgpt.device.bench import bench

COUNTS = Path(__file__).with_name("chips_counts.json")
MOST_TOKENS = 256
COLUMNS = ("Bits", "Instructions", "A multiply-add", "Flash bytes", "Estimated tokens/s", "`plan` is off by")


def compiler_version(chip):
    return toolchain.run_tool(toolchain.compiler(chip), "-dumpversion").strip().partition(".")[0]


def guarded_count(chip, name):
    file = random_file(**GUARDED[name])
    return bench(file, plan_file(file, Board(chip)), file.shape.context, trace=False)


def record():
    counts = {
        chip: {
            "gcc": compiler_version(chip),
            **{name: round(guarded_count(chip, name).per_token("instructions")) for name in GUARDED},
        }
        for chip in CHIPS
    }
    COUNTS.write_text(json.dumps(counts, indent=2) + "\n", encoding="utf-8")


def multiply_adds(plan):
    """For an average token of a full window, leaving out the weights of zero activations."""
    matrices = sum(m.rows * m.columns * (1 - m.zero_share * m.by_column) for m in plan.matrices)
    return matrices + plan.shape.layers * plan.shape.query_width * (plan.context + 1)


def row(name, file, chip):
    plan = plan_file(file, Board(chip), min(file.shape.context, MOST_TOKENS))
    speed, predicted = bench(file, plan, plan.context).speed, predict(plan, plan.context)
    return (
        name,
        file.bits,
        f"{speed.instructions_per_token:,.0f}",
        f"{speed.instructions_per_token / multiply_adds(plan):.2f}",
        f"{speed.flash_bytes_per_token:,.0f}",
        f"{speed.estimated_tokens_per_second:,.0f}",
        f"{predicted.estimated_tokens_per_second / speed.estimated_tokens_per_second - 1:+.0%}",
    )


def table(models, chips):
    folders = [ModelFolder.find(model) for model in models]
    files = [(f.path.name, f.quantized(bits)) for f in folders for bits in (4, 8) if f.quantized_path(bits).exists()]
    files += [(name, random_file(bits, **options)) for name, options in TABLED.items() for bits in (4, 8)]
    for chip in chips:
        print(f"\n| {chip} | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
        for name, file in files:
            print("|", " | ".join(map(str, row(name, file, chip))), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*")
    parser.add_argument("--board", choices=CHIPS, help="only this chip")
    parser.add_argument("--record", action="store_true")
    arguments = parser.parse_args()
    if arguments.record:
        record()
    else:
        table(arguments.models, [arguments.board] if arguments.board else CHIPS)
