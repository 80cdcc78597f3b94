"""From a model file and its memory plan to C headers, a firmware project or a library."""

from esptgpt.codegen.headers import write_headers
from esptgpt.codegen.project import FLASH_MODES, Project, require_flash_mode, write_project
from esptgpt.codegen.sources import console_sources, include_folders, pc_sources

__all__ = [
    "FLASH_MODES",
    "Project",
    "console_sources",
    "include_folders",
    "pc_sources",
    "require_flash_mode",
    "write_headers",
    "write_project",
]
