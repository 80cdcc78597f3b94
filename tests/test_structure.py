import ast

import pytest

from support import ROOT

STAGES = ["core", "trainer", "quantize", "codegen", "device"]


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("stage", STAGES)
def test_a_stage_imports_only_earlier_ones(stage):
    used = {name.split(".")[1] for name in imports(stage) if name.startswith("esptgpt.")}
    assert "core" in used
    assert used <= set(STAGES[: STAGES.index(stage) + 1])


def test_core_does_without_torch():
    assert "torch" not in {name.split(".")[0] for name in imports("core")}
