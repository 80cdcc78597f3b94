from pathlib import Path
from typing import Annotated

from typer import Option

from esptgpt import options
from esptgpt.output import say


def run(
    out: Annotated[Path, Option("--out", metavar="FILE.html", help="The page to write.")],
    model: options.Model = None,
    prompt: options.Prompt = None,
    bits: options.Bits = None,
    board: options.Board = None,
    flash_mb: options.FlashMb = None,
    psram_mb: options.PsramMb = None,
    reserve_kb: options.ReserveKb = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a page that shows the model at work on a prompt, step by step."""
    from esptgpt.codegen.page.writing import write_page
    from esptgpt.core.boards import BoardChoice

    choice = BoardChoice(board, flash_mb, psram_mb, reserve_kb)
    path = write_page(out, model, prompt, bits=bits, board=choice, overwrite=overwrite)
    say(f"Next: open {path.resolve().as_uri()} in a browser.", style="cyan")
