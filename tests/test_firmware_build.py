"""The real `pio run`, on a local stand-in for its ESP32 platform."""

import local_platform
import pytest
from fake_board import FakeBoard
from fake_ports import Notebook
from random_models import model_folder, random_file

from esptgpt.core.boards import Board
from esptgpt.core.errors import EsptgptError
from esptgpt.core.plan import plan_file
from esptgpt.device import build
from esptgpt.device.flash import flash
from esptgpt.device.observer import NOBODY


@pytest.fixture
def core(tmp_path, monkeypatch):
    """PlatformIO's folder, for a user with a space in their name."""
    home = tmp_path / "Zoë Smith"
    monkeypatch.setattr(build, "COMMON_FOLDER", tmp_path)
    monkeypatch.setattr(build, "cache_folder", lambda: home / "cache")
    monkeypatch.setenv("PLATFORMIO_CORE_DIR", str(home / ".platformio"))
    monkeypatch.setenv("ESPTGPT_STATE", str(home / "state"))
    local_platform.install(core := build._core_folder())
    return core


def test_it_builds_whatever_spaces_the_paths_hold_and_only_once(core, tmp_path, monkeypatch):
    (folder := tmp_path / "My Models" / "récette 1").mkdir(parents=True)
    monkeypatch.chdir(folder)
    (folder / "esptool.py").write_text("raise SystemExit('an old copy')")
    model_folder(folder / "model")
    first, second, tasks = Notebook(), Notebook(), []
    first.progress = second.progress = lambda task, fraction=None: tasks.append(task)
    with FakeBoard() as board:
        assert flash(port=board.port, observer=first).identity["self_check"] == "ok"
        flash(port=board.port, observer=second)
    assert tasks.count("Building the firmware: file 1") == 1
    assert any("first build downloads" in note for note in first.notes)
    assert not any("downloads" in note for note in second.notes)


def test_a_failed_build_shows_its_errors_and_keeps_its_log(core, tmp_path):
    (core / "platforms/espressif32/builder/main.py").write_text("print('main.c:1: error: no such thing')\nExit(1)")
    file = random_file(4)
    with pytest.raises(EsptgptError, match=r"main.c:1: error: no such thing(.|\n)*build.log"):
        build.build_firmware(file, plan_file(file, Board()), "qio80", NOBODY)
    assert not list(tmp_path.glob("*/cache/firmware/*"))


@pytest.mark.parametrize("name", ["O'Brien", "R&D", "me(2)", "pc$"])
def test_names_that_a_shell_would_misread_are_avoided(core, tmp_path, name):
    assert name not in str(build._buildable(tmp_path / name))


def test_a_download_is_announced_though_another_esp_idf_is_installed(core, monkeypatch):
    def download(_, __, on_line, ___):
        for package in "toolchain-xtensa-esp-elf", "framework-espidf":
            on_line(f"Tool Manager: Installing platformio/{package}")
        return False, ""

    (core / "packages" / "framework-espidf").mkdir()
    monkeypatch.setattr(build, "run_module", download)
    file, notebook = random_file(4), Notebook()
    with pytest.raises(EsptgptError):
        build.build_firmware(file, plan_file(file, Board()), "qio80", notebook)
    assert ["downloads" in note for note in notebook.notes] == [True]


def test_being_offline_is_named(core, monkeypatch):
    monkeypatch.setattr(build, "run_module", lambda *_: (False, "Platform Manager: Installing\nHTTPClientError: "))
    file = random_file(4)
    with pytest.raises(EsptgptError, match=r"could not download.*--port virtual"):
        build.build_firmware(file, plan_file(file, Board()), "qio80", NOBODY)
