"""The `esptgpt` program: finds the command, and turns errors into messages."""

import io
import sys
from importlib import import_module
from typing import NoReturn

import typer

from esptgpt.core.errors import EsptgptError
from esptgpt.output import say

# Each is the function `run` of its module in esptgpt.commands, in the order of the help.
COMMANDS = {
    "demo": "demo",
    "train": "train",
    "import": "import_",
    "quantize": "quantize",
    "eval": "evaluate",
    "generate": "generate",
    "chat": "chat",
    "plan": "plan",
    "flash": "flash",
    "monitor": "monitor",
    "export": "export",
    "inspect": "inspect",
    "bench": "bench",
}


def build_app(only: str | None = None) -> typer.Typer:
    """All commands, or just the one that is about to run, which starts sooner."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

    @app.callback()
    def esptgpt() -> None:
        """From a text file to a GPT streaming tokens from an ESP32. Start with `esptgpt demo`."""

    for name in [only] if only in COMMANDS else COMMANDS:
        app.command(name)(import_module(f"esptgpt.commands.{COMMANDS[name]}").run)
    return app


def main() -> None:
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    try:
        build_app(sys.argv[1] if sys.argv[1:] else None)(prog_name="esptgpt")
    except EsptgptError as error:
        fail(error.cause, error.next_step)
    except OSError as error:
        subject = f"{error.filename}: " if error.filename else ""
        fail(f"{subject}{error.strerror or error}.", "Check the path, its permissions and the free disk space.")


def fail(cause: str, next_step: str) -> NoReturn:
    say(f"Error: {cause}", style="bold red")
    say(next_step)
    sys.exit(1)
