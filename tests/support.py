"""What the tests share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("ESPTGPT_TEST_DATA", ROOT.parent / "shared" / "data"))


def require(present, what):
    """Skip without something optional, unless ESPTGPT_REQUIRE_ALL says that it must be here."""
    if not present:
        (pytest.fail if os.environ.get("ESPTGPT_REQUIRE_ALL") else pytest.skip)(f"needs {what}")


def data(name):
    require((DATA / name).exists(), DATA / name)
    return DATA / name


def esptgpt(*arguments, check=True, **options):
    """Run the command as a user would."""
    command = [sys.executable, "-m", "esptgpt", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=300, **options)
    assert "Traceback" not in result.stderr, result.stderr
    assert not check or result.returncode == 0, result.stderr
    return result


def refusal(*arguments, **options):
    """The message of a command that must fail."""
    result = esptgpt(*arguments, check=False, **options)
    assert result.returncode != 0, result.stdout
    return result.stderr
