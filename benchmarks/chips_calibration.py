"""Fits the prices that `plan` predicts speed from, to what `bench` counts. Run it after changing the engine's speed.

python benchmarks/chips_calibration.py
"""

import json
import random
import statistics

import numpy as np
from chips_models import random_file

from esptgpt.core.boards import CHIPS, Board
from esptgpt.core.plan import plan_file
from esptgpt.core.speed import costs_path
from esptgpt.core.workload import workload
from esptgpt.device.bench import bench

MODELS = 72
TRACE_EVERY = 11
SHARPNESS = 7  # A trained model gives most of a long window no weight, and the kernels skip that part.


def draw_model(seed):
    """Small, so that it runs quickly, and lopsided, so that each kind of work stands out in some."""
    choose = random.Random(seed).choice
    attentive = seed % 3 == 0
    kv_heads = choose([1, 2, 4])
    return random_file(
        bits=(4, 8)[seed % 2],
        seed=seed,
        vocab=40 if attentive else choose([40, 100, 300, 700]),
        context=choose([64, 128, 192] if attentive else [8, 12, 24]),
        layers=1 if attentive else choose([1, 2, 3]),
        width=32 if attentive else choose([32, 48, 64, 96, 128, 160, 256]),
        heads=kv_heads * choose([1, 2]),
        kv_heads=kv_heads,
        head_size=(head_size := choose([6, 8, 8, 8, 16, 16, 24, 32, 32, 64])),
        attention_scale=SHARPNESS * head_size**-0.5 if attentive else None,
        hidden=32 if attentive else choose([32, 100, 192, 384]),
        positions=choose(["rotary", "learned"]),
        norm=choose(["rms", "layer"]),
        activation=("relu", "relu2", "gelu", "swiglu", "relu2", "swiglu", "gelu")[seed % 7],
        biases=choose([False, True]),
    )


def fit(units, totals, sizes):
    """Least squares on errors relative to `sizes`, dropping whatever would get a negative price."""
    names = sorted({name for work in units for name in work})
    while True:
        table = np.array([[work.get(name, 0) for name in names] for work in units]) / sizes[:, None]
        prices = np.linalg.lstsq(table, totals / sizes)[0]
        if prices.min() >= 0:
            error = np.abs(table @ prices - totals / sizes).max()
            return {name: float(f"{price:.4g}") for name, price in zip(names, prices, strict=True)}, error
        del names[prices.argmin()]


def calibrate(chip, files):
    units, counts = [], []
    for index, file in enumerate(files):
        plan = plan_file(file, Board(chip))
        units.append(workload(plan, plan.context).units)
        counts.append(bench(file, plan, plan.context, trace=index % TRACE_EVERY == 0))
    instructions = np.array([count.per_token("instructions") for count in counts])
    prices, error = fit(units, instructions, instructions)
    shared = [i for i, count in enumerate(counts) if count.plan.two_cores]
    overlapped = np.array([counts[i].per_token("overlapped") for i in shared])
    print(f"{chip}: worst error in instructions {error:.1%}")
    return {
        "instructions": prices,
        "overlapped": fit([units[i] for i in shared], overlapped, instructions[shared])[0] if shared else {},
        "cycles_per_instruction": round(
            statistics.mean(c.speed.cycles_per_instruction for c in counts if c.profile), 3
        ),
    }


if __name__ == "__main__":
    files = [draw_model(seed) for seed in range(MODELS)]
    costs = {chip: calibrate(chip, files) for chip in CHIPS}
    costs_path().write_text(json.dumps(costs, indent=2) + "\n", encoding="utf-8")
