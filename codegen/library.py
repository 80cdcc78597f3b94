"""The engine and a model as a library for someone's own firmware."""

import hashlib
import re
import unicodedata
from dataclasses import dataclass, replace
from importlib.metadata import distribution
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from esptgpt.codegen.library_limits import advise, require_embeddable, whole_flash_slot
from esptgpt.codegen.rendering import Files, render, write_changed
from esptgpt.core.boards import CHIPS, KB
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import package_folder
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan

INSTALL = {
    "arduino": "Put this folder in your sketchbook's `libraries` folder.",
    "platformio": "Put this folder in your project's `lib` folder.",
    "idf": "Put this folder in your project's `components` folder.",
}
MANIFESTS = {
    "arduino": ("library.properties",),
    "platformio": ("library.json",),
    "idf": ("idf_component.yml", "CMakeLists.txt"),
}
NAMES_HEADER = "src/engine/esptgpt_names.h"
LEAST_SPARE_BYTES = 32 * KB
NAME_CHARACTERS = 40  # Arduino's checker allows 63, with our suffix.
WORDS_A_LINE = 10


@dataclass(frozen=True)
class Library:
    folder: Path
    name: str  # Of its header, and the start of its C names.
    flash_bytes: int
    least_ram_bytes: int
    fast_ram_bytes: int
    install: str
    advice: list[str]  # What to change in the user's project.


def export_library(file: ModelFile, plan: Plan, folder: Path, format: str, *, overwrite: bool = False) -> Library:
    """Write the library, named after its folder. Other files in that folder are left alone."""
    format = format.lower()
    if format not in MANIFESTS:
        raise EsptgptError(f"There is no format {format!r}.", f"Use --format with one of {', '.join(MANIFESTS)}.")
    plan = replace(plan, two_cores=False)  # The second core is the user's.
    plan.require_fit()
    require_embeddable(plan)
    name = c_name(folder.resolve().name)
    in_ram = sum(use.used for use in plan.regions) + KB  # The engine rounds, and reads a little ahead.
    library = Library(
        folder, name, len(file.data), plan.pool_bytes, in_ram, INSTALL[format], advise(plan, format, name)
    )
    _write_whole(folder, _library_files(file, plan, library, format), overwrite)
    return library


def c_name(text: str) -> str:
    """Nothing but letters and digits gets from a user's text into C. The suffix keeps `time` from hiding time.h."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    name = "_".join(re.findall(r"[a-z0-9]+", plain))[:NAME_CHARACTERS].rstrip("_")
    if not name:
        name = "model_" + hashlib.sha256(text.encode(errors="replace")).hexdigest()[:6]
    return f"{'model_' if name[0].isdigit() else ''}{name.removesuffix('_gpt')}_gpt"


def _library_files(file: ModelFile, plan: Plan, library: Library, format: str) -> Files:
    firmware = package_folder("firmware")
    sources = sorted([*firmware.glob("engine/*.[ch]"), *firmware.glob("library/*.[ch]")])
    engine = {source.name: source.read_text(encoding="utf-8") for source in sources}
    everything = "".join(engine.values())
    values = {
        "name": library.name,
        "board": plan.board,
        "chips": CHIPS,
        "bits": file.bits,
        "parameters": file.shape.parameters,
        "context": plan.context,
        "questions": file.dialogue is not None,
        "least_bytes": library.least_ram_bytes,
        "fast_bytes": library.fast_ram_bytes,
        "spare_bytes": max(LEAST_SPARE_BYTES, plan.board.reserve_kb * KB),
        "largest_buffer": _largest_buffer(plan),
        "whole_flash_slot": whole_flash_slot(plan.board),
        "install": library.install,
        "advice": library.advice,
        "engine_id": hashlib.sha256(everything.encode()).hexdigest()[:7],
        "symbols": sorted(set(re.findall(r"\besptgpt_\w+\b(?<!_t)(?!\.[ch]\b)", everything))),
    }
    files = {f"src/engine/{name}": f'#include "esptgpt_names.h"\n\n{text}'.encode() for name, text in engine.items()}
    files["src/engine/LICENSE"] = (distribution("esptgpt").read_text("licenses/LICENSE") or "").encode()
    files[NAMES_HEADER] = render("library/esptgpt_names.h", **values)
    files[f"src/{library.name}.h"] = render("library/model.h", **values)
    files[f"src/{library.name}.c"] = render("library/model.c", words=_as_words(file.data), **values)
    files |= {name: render(f"library/{name}", **values) for name in ("README.md", *MANIFESTS[format])}
    return files | (_idf_files(values) if format == "idf" else _arduino_files(values))


def _largest_buffer(plan: Plan) -> int:
    return max(placement.bytes for placement in plan.placements if placement.name in ("cache", "activations"))


def _as_words(data: bytes) -> str:
    words = [f"0x{word:08x}," for word in np.frombuffer(data, "<u4").tolist()]
    return "\n".join("".join(words[start : start + WORDS_A_LINE]) for start in range(0, len(words), WORDS_A_LINE))


def _arduino_files(values: dict[str, object]) -> Files:
    return {
        f"examples/{example}/{example}.ino": render(f"library/arduino/{example}.ino", **values)
        for example in ("SerialPrompt", "OledDisplay")
    }


def _idf_files(values: dict[str, object]) -> Files:
    fragment = (package_folder("firmware") / "ports/idf/engine/hot.lf").read_text(encoding="utf-8")
    fragment = fragment.replace("libengine.a", "lib@COMPONENT_NAME@.a").replace("esptgpt_engine", str(values["name"]))
    files = {"hot.lf.in": f"{fragment}    {values['name']} (default)\n".encode()}
    for example in ("serial_prompt", "lcd_display"):
        templates = {"main/main.cpp": f"{example}.cpp", "main/CMakeLists.txt": "main.txt"}
        templates |= {name: name for name in ("CMakeLists.txt", "partitions.csv", "sdkconfig.defaults")}
        for name, template in templates.items():
            files[f"examples/{example}/{name}"] = render(f"library/idf/{template}", example=example, **values)
    return files


def _write_whole(folder: Path, files: Files, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise EsptgptError(f"{folder} is a file, not a folder.", "Give --out a folder.")
    if not overwrite and (taken := next((name for name in files if (folder / name).exists()), None)):
        next_step = "Add --overwrite, or give --out another folder."
        if not (folder / NAMES_HEADER).exists():  # Most likely the user's project, whose files are worth keeping.
            next_step = "Give --out a new folder, for the library alone; --overwrite would replace that file."
        raise EsptgptError(f"{folder / taken} already exists.", next_step)
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".draft-") as draft:
        write_changed(Path(draft), files)
        for stale in folder.glob("src/engine/esptgpt*.[ch]"):  # An older engine's files would be compiled too.
            stale.unlink()
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            Path(draft, name).replace(folder / name)
