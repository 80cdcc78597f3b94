from pathlib import Path
from typing import Annotated

from typer import Option

from esptgpt import options
from esptgpt.output import say, show_figures, show_json


def run(
    out: Annotated[Path, Option("--out", metavar="DIR", help="The library's folder, which also names it.")],
    format: Annotated[str, Option("--format", help="arduino, platformio or idf.")] = "arduino",
    model: options.Model = None,
    bits: options.Bits = None,
    context: options.Context = None,
    board: options.Board = None,
    flash_mb: options.FlashMb = None,
    psram_mb: options.PsramMb = None,
    reserve_kb: options.ReserveKb = None,
    overwrite: options.Overwrite = False,
    as_json: options.Json = False,
) -> None:
    """Write the engine and the model as a library for your own firmware."""
    from esptgpt.codegen.library import export_library
    from esptgpt.core.boards import BoardChoice
    from esptgpt.core.files import user_path
    from esptgpt.core.folder import ModelFolder
    from esptgpt.core.plan import plan_file

    folder = ModelFolder.find(model)
    file = folder.quantized(bits)
    plan = plan_file(file, BoardChoice(board, flash_mb, psram_mb, reserve_kb).resolve(folder.board()), context)
    library = export_library(file, plan, user_path(out), format, overwrite=overwrite)
    if as_json:
        show_json({**vars(library), "folder": str(library.folder)})
    else:
        show_figures(
            {
                "Library": f"{library.folder}, for {plan.board}",
                "Header": f"{library.name}.h",
                "Flash": f"{library.flash_bytes:,} bytes, from {file.path}",
                "RAM": f"{library.least_ram_bytes:,} bytes at least, {library.fast_ram_bytes:,} for full speed",
            }
        )
    for note in library.advice:
        say(note, style="yellow")
    say(f"Next: {library.install} Then start from one of its examples.", style="cyan")
