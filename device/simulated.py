"""Boards that are programs: the virtual board and the emulator, behind a port that pyserial opens."""

import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from esptgpt.core.errors import EsptgptError
from esptgpt.device.client import Client
from esptgpt.device.observer import NOBODY, Observer

SIMULATED_PORTS = {"virtual": "the virtual board", "qemu": "the emulator"}


@contextmanager
def running(command: Sequence[str]) -> Iterator[str]:
    """Start a program that speaks the protocol on its standard input and output, and give its port's URL."""
    if not shutil.which(command[0]):
        raise EsptgptError(f"The program {command[0]} is gone.", "Run `esptgpt flash` again.")
    with subprocess.Popen(
        [sys.executable, "-I", "-S", str(Path(__file__).with_name("relay.py")), *command],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # Ctrl-C is for stopping an answer, so it must not reach the board. Each system ignores the other's option.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    ) as relay:
        assert relay.stdout
        if not (port := relay.stdout.readline().strip()):
            raise EsptgptError(f"The program {command[0]} did not start.", "Run `esptgpt flash` again.")
        yield f"socket://127.0.0.1:{int(port)}"


@contextmanager
def boot(command: Sequence[str], observer: Observer = NOBODY) -> Iterator[Client]:
    with running(command) as url, Client(url, observer=observer, simulated=True) as client:
        yield client
