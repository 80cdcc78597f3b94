from typing import Annotated

from typer import Option

from esptgpt.output import say, stream


def run(minutes: Annotated[float, Option("--minutes", help="Time for training.")] = 0.3) -> None:
    """Train, quantize, flash and monitor a small model on the virtual board, within a minute or so."""
    from esptgpt.device_display import DeviceDisplay

    with DeviceDisplay() as display:
        display.progress("Starting")
        from esptgpt.device.demo import demo

        tales = demo(minutes, display)
    for tale in tales:
        say(f"\n{tale.teller}:", style="bold")
        stream([tale.text.strip()], wrap=True)
        say(tale.summary, style="dim")
    say("\nNext: esptgpt train YOUR_TEXT.txt; with a board, esptgpt flash --model stories", style="cyan")
