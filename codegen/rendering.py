"""Filling templates, and writing the results without disturbing a build's timestamps."""

from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from esptgpt.core.files import package_folder, write_atomically

Files = dict[str, bytes]  # By their paths within a folder, with forward slashes.


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(package_folder("codegen") / "templates"),
        undefined=StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals["version"] = version("esptgpt")
    return environment


def render(template: str, **values: object) -> bytes:
    return _environment().get_template(f"{template}.j2").render(values).encode()


def write_changed(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, contents in files.items():
        path = folder / name
        if not path.is_file() or path.read_bytes() != contents:
            write_atomically(path, contents)
