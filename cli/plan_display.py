"""A memory plan, for people."""

from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from esptgpt.output import console, show_figures

BAR = 10


def show_plan(figures: dict[str, Any]) -> None:
    model = f"{figures['parameters']:,} parameters at {figures['bits']} bits, context {figures['context']}"
    show_figures({"Board": figures["board"], "Model": model})
    table = Table("Memory", "", "Used", "Of", "Holds, in bytes", box=box.SIMPLE_HEAD, pad_edge=False)
    table.columns[2].justify = table.columns[3].justify = "right"
    for region in figures["regions"]:
        _add_row(table, region["name"], region["used"], region["size"], _listed(region["holds"]))
    streamed = figures["read_from_flash"]
    in_flash = f"the model file; read in place: {_listed(streamed)}" if streamed else "the model file"
    _add_row(table, "flash", figures["file_bytes"], figures["flash_capacity"], in_flash)
    console(stderr=False).print(table)
    if figures["fits"]:
        show_figures(_verdict(figures))
    elif figures["unplaced_bytes"]:
        show_figures({"No room for": f"{figures['unplaced_bytes']:,} bytes of buffers and cache"})


def _verdict(figures: dict[str, Any]) -> dict[str, str]:
    if figures["in_sram"]:
        placement = "every matrix and the cache are in SRAM; ESP-IDF's own share is set aside already"
    elif context := figures["longest_context_in_sram"]:
        placement = f"part of the model is outside SRAM; all of it is inside with --context {context}"
    else:
        placement = "part of the model is outside SRAM, which is slower"
    return {
        "Placement": placement,
        "Cores": "both" if figures["two_cores"] else "one",
        "Each token": f"about {figures['instructions_per_token']:,} instructions"
        f" and {figures['flash_bytes_per_token']:,} bytes from flash",
        "Estimated speed": f"{figures['estimated_tokens_per_second']:,} tokens a second",
    }


def _add_row(table: Table, name: str, used: int, size: int, holds: str) -> None:
    filled = min(round(BAR * used / size), BAR)
    bar = Text.assemble(("█" * filled, "red" if used > size else "cyan"), ("░" * (BAR - filled), "dim"), no_wrap=True)
    table.add_row(Text(name, no_wrap=True), bar, f"{used:,}", f"{size:,}", holds)


def _listed(sizes: dict[str, int]) -> str:
    return ", ".join(f"{name} {size:,}" for name, size in sizes.items())
