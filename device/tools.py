"""Running esptool and PlatformIO, which are Python programs, as subprocesses."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence

_PLAIN_OUTPUT = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8", "NO_COLOR": "1", "COLUMNS": "1000"}


def run_module(
    module: str, arguments: Sequence[str], on_line: Callable[[str], None], settings: Mapping[str, str] | None = None
) -> tuple[bool, str]:
    """Whether it succeeded, and all that it printed."""
    lines = []
    with subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],  # -P, since many a maker's folder holds an old esptool.py.
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, **_PLAIN_OUTPUT, **(settings or {})},
        encoding="utf-8",
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or ():
                lines.append(line)
                on_line(line)
        except BaseException:
            process.kill()
            raise
    return process.returncode == 0, "".join(lines)
