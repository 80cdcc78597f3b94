"""The generated project, and the one at the root of the checkout."""

import configparser
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import local_platform
import pytest
from random_models import random_file

from esptgpt.codegen import write_project
from esptgpt.codegen.checkout import MODEL, checkout_files
from esptgpt.codegen.rendering import write_changed
from esptgpt.core.boards import CHIPS, Board
from esptgpt.core.errors import EsptgptError
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import plan_file
from support import ROOT


def project_for(file, folder, board=None, **options):
    return write_project(file, plan_file(file, board or Board()), folder, **options)


def modification_times(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_new_weights_of_the_same_shape_touch_no_file(tmp_path):
    first = project_for(random_file(seed=1), tmp_path)
    before = modification_times(tmp_path)
    assert project_for(random_file(seed=2), tmp_path).fingerprint == first.fingerprint
    assert modification_times(tmp_path) == before
    assert project_for(random_file(layers=3), tmp_path).fingerprint != first.fingerprint


def test_a_source_left_by_another_version_is_removed(tmp_path):
    project_for(random_file(), tmp_path)
    (stale := tmp_path / "firmware/engine/old.c").write_text("int twice;")
    project_for(random_file(), tmp_path)
    assert not stale.exists()


@pytest.mark.parametrize(
    ("board", "mode", "settings"),
    [
        (Board(), "qio80", "CPU_FREQ_MHZ_240 FLASHMODE_QIO FLASHFREQ_80M FLASHSIZE_4MB OPTIMIZATION_PERF"),
        (Board(psram_mb=4), "dio40", "FLASHMODE_DIO FLASHFREQ_40M CONFIG_SPIRAM SPIRAM_SPEED_40M"),
        (Board("esp32s3", 16, 8), "dio80", "FLASHMODE_DIO FLASHFREQ_80M FLASHSIZE_16MB SPIRAM_MODE_OCT"),
        (Board("esp32c3"), "qio80", "CPU_FREQ_MHZ_160"),
    ],
)
def test_platformio_and_esp_idf_are_told_the_same(tmp_path, board, mode, settings):
    project = project_for(random_file(), tmp_path, board, flash_mode=mode)
    sdkconfig = (tmp_path / "config" / board.name / "sdkconfig.defaults").read_text()
    assert [setting for setting in settings.split() if f"{setting}=y\n" not in sdkconfig] == []
    ini = configparser.ConfigParser()
    ini.read(tmp_path / "platformio.ini")
    environment = ini[f"env:{project.environment}"]
    assert ini["env"]["board_build.f_flash"] == f"{mode[3:]}000000L"
    assert environment["board_upload.flash_size"] == f"{board.flash_mb}MB"
    assert f'FILENAME="{environment["board_build.partitions"]}"' in sdkconfig
    assert sorted(project.images) == [board.chip.bootloader_offset, 0x8000, 0x10000]


def test_a_model_that_does_not_fit_is_refused_before_anything_is_written(tmp_path):
    with pytest.raises(EsptgptError, match="--context"):
        project_for(random_file(context=4096, layers=4), tmp_path / "project")
    assert not (tmp_path / "project").exists()


def test_the_checkouts_project_is_current():
    stale = [name for name, made in checkout_files().items() if (ROOT / name).read_text().encode() != made]
    assert not stale, "run `python -m esptgpt.codegen.checkout`"


@pytest.mark.parametrize("chip", CHIPS)
def test_the_checkouts_model_fits_its_firmware_at_its_own_context(chip):
    file = ModelFile.read(ROOT / MODEL)
    plan = plan_file(file, Board(chip, flash_mb=4), file.shape.context)
    assert replace(plan, two_cores=CHIPS[chip].cores > 1).fits and len(plan.segments) == 1


def test_a_bare_upload_in_the_checkout_includes_a_model(tmp_path):
    checkout, hook = tmp_path / "checkout", "firmware/ports/idf/platformio_hook.py"
    write_changed(checkout, checkout_files())
    shutil.copytree(ROOT / "firmware/ports/idf/main", checkout / "firmware/ports/idf/main")
    shutil.copy(ROOT / hook, checkout / hook)
    local_platform.install(tmp_path / "core")
    offline = {"PLATFORMIO_DISABLE_UPGRADE_CHECK": "true", "PLATFORMIO_SETTING_ENABLE_TELEMETRY": "no"}

    def upload(*arguments):
        command = [sys.executable, "-m", "platformio", "run", "-t", "upload", *arguments]
        settings = os.environ | offline | {"PLATFORMIO_CORE_DIR": str(tmp_path / "core")}
        return subprocess.run(command, cwd=checkout, env=settings, capture_output=True, text=True, timeout=200)

    refused = upload()
    assert refused.returncode and "There is no model" in refused.stdout

    random_file().save(checkout / MODEL)
    (stale := checkout / "sdkconfig.esp32c3").touch()
    os.utime(stale, (0, 0))
    offset = plan_file(random_file(), Board()).partitions[-1].offset
    uploaded = upload(*(f"--environment={chip}" for chip in CHIPS))
    assert uploaded.returncode == 0, uploaded.stdout + uploaded.stderr
    assert uploaded.stdout.count(repr((hex(offset), str(checkout / MODEL)))) == len(CHIPS)
    assert not stale.exists()
