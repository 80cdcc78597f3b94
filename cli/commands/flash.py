from typing import Annotated

from typer import Option

from esptgpt import options
from esptgpt.core.errors import EsptgptError
from esptgpt.output import say, say_next, show_figures, show_json


def run(
    port: Annotated[
        str | None,
        Option("--port", help="A serial port, virtual (the firmware on this PC) or qemu. Default: the one board."),
    ] = None,
    model: options.Model = None,
    bits: options.Bits = None,
    context: options.Context = None,
    board: Annotated[str | None, Option("--board", help="esp32, esp32s3 or esp32c3. Default: detected.")] = None,
    flash_mb: options.FlashMb = None,
    psram_mb: options.PsramMb = None,
    reserve_kb: options.ReserveKb = None,
    flash_mode: Annotated[
        str | None, Option("--flash-mode", help="qio80, dio80 or dio40. Default: the fastest that works.")
    ] = None,
    baud: Annotated[
        int | None, Option("--baud", min=1, help="For the upload. Default: the fastest that works.")
    ] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Save and replace other firmware without asking.")] = False,
    restore: Annotated[bool, Option("--restore", help="Put back the firmware that flash replaced.")] = False,
    as_json: options.Json = False,
) -> None:
    """Build the firmware, write it and the model to a board, and confirm its self-check."""
    from esptgpt.core.boards import BoardChoice
    from esptgpt.device import upload
    from esptgpt.device.flash import flash
    from esptgpt.device.simulated import SIMULATED_PORTS
    from esptgpt.device_display import DeviceDisplay

    if restore:
        if port in SIMULATED_PORTS:
            raise EsptgptError("Only a real board has firmware to restore.", "Give --port a serial port.")
        with DeviceDisplay() as display:
            backup = upload.restore(port, yes=yes, baud=baud, observer=display)
        say(f"Restored {backup}, and restarted the board.")
        return

    choice = BoardChoice(board, flash_mb, psram_mb, reserve_kb)
    with DeviceDisplay() as display:
        result = flash(
            model,
            port,
            bits=bits,
            board=choice,
            context=context,
            flash_mode=flash_mode,
            baud=baud,
            yes=yes,
            observer=display,
        )
    plan, identity = result.plan, result.identity
    if as_json:
        figures = {"port": result.port, "board": plan.board.name, "file": str(result.file.path)}
        figures |= {key: identity[key] for key in ("self_check", "kernels", "flash_mode") if key in identity}
        show_json({**figures, "bits": result.file.bits, "bytes": result.file.size, "context": plan.context})
    else:
        mode = f", flash at {identity['flash_mode']}" if "flash_mode" in identity else ""
        place = "SRAM" if plan.in_sram else "PSRAM or flash" if plan.board.psram_mb else "flash"
        show_figures(
            {
                "Board": f"{plan.board} on {result.port}{mode}",
                "Model": f"{plan.shape.parameters:,} parameters, context {plan.context}, runs from {place}",
                "Self-check": f"passed, with the {identity['kernels']} kernels",
            }
        )
    if identity["rejected_kernels"] != "0":
        say("Faster kernels failed the self-check, so it runs slower than it should. Please report it.", style="yellow")
    say_next("monitor", None)
