"""A stand-in for PlatformIO's espressif32 platform, so that the real `pio run` works without a network."""

import json
from pathlib import Path

from esptgpt.core.boards import CHIPS

BUILDER = """
import sys
from pathlib import Path
from SCons.Script import AlwaysBuild, Default, DefaultEnvironment

sys.path.append({tests!r})
from stand_in_images import make_images

env = DefaultEnvironment()
if any(" " in env.subst(folder) for folder in ("$PROJECT_PACKAGES_DIR", "$BUILD_DIR")):
    sys.stderr.write("Error: a space in the framework's or the build's path\\n")  # As the real one refuses.
    env.Exit(1)
project = Path(env.subst("$PROJECT_DIR"))
assert (project / env.BoardConfig().get("build.partitions")).is_file()
assert (Path(env.subst("$PROJECT_SRC_DIR")) / "CMakeLists.txt").is_file()


def build(*_, **__):
    make_images(project, env["PIOENV"], Path(env.subst("$BUILD_DIR")))


def upload(*_, **__):
    print("Extra images:", env.get("FLASH_EXTRA_IMAGES"))


Default(AlwaysBuild(env.Alias("images", None, env.Action(build, "Compiling the stand-in"))))
AlwaysBuild(env.Alias("upload", None, upload))
"""


def install(core):
    """Fill a PLATFORMIO_CORE_DIR."""
    builder = BUILDER.format(tests=str(Path(__file__).parent))
    board = json.dumps({"name": "stand-in", "url": "", "vendor": "", "build": {}, "upload": {}})
    boards = {f"boards/{chip.platformio_board}.json": board for chip in CHIPS.values()}
    _package(core, "platform", "espressif32", "6.13.0", {"builder/main.py": builder, **boards})
    _package(core, "tool", "tool-scons", "4.41101.0", {"scons.py": "import SCons.Script\nSCons.Script.main()\n"})


def _package(core, kind, name, version, files):
    parent, manifest = ("platforms", "platform.json") if kind == "platform" else ("packages", "package.json")
    about = {"name": name, "version": version, "title": name}
    receipt = {"type": kind, "name": name, "version": version, "spec": {"owner": "platformio", "id": 1, "name": name}}
    for relative, text in {**files, manifest: json.dumps(about), ".piopm": json.dumps(receipt)}.items():
        path = core / parent / name / relative
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
