import re

import pytest
from fuzzing import TARGETS, fuzz

RUNS = {"model": 2000, "tokenizer": 10000, "console": 500}
LEAST_EDGES = {"model": 600, "tokenizer": 150, "console": 600}  # Far more than a harness gets if it is turned away.


@pytest.mark.parametrize("target", TARGETS)
def test_a_short_seeded_run_finds_nothing(tmp_path, target):
    ended = fuzz(target, tmp_path, "-seed=1", f"-runs={RUNS[target]}")
    assert ended.returncode == 0, ended.stderr[-5000:]
    assert int(re.search(r"DONE +cov: (\d+)", ended.stderr)[1]) >= LEAST_EDGES[target]
