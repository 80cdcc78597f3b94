"""`flash` on a serial port: the real esptool against esp32-mock-bootloader, with ESP-IDF's build stood in for."""

import dataclasses
import random

import pytest
from fake_board import FakeBoard
from fake_ports import Notebook
from random_models import model_folder
from stand_in_images import app_image, make_images, table_image

from esptgpt.core.boards import CHIPS, Board, BoardChoice
from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import state_folder
from esptgpt.core.folder import ModelFolder
from esptgpt.core.plan import plan_file
from esptgpt.core.sampling import Sampling
from esptgpt.device import backups, build, simulated
from esptgpt.device.bootloader import HEAD_BYTES, Found
from esptgpt.device.detection import detected_board
from esptgpt.device.flash import flash
from esptgpt.device.observer import NOBODY
from esptgpt.device.upload import lay_out, restore
from support import esptgpt, refusal

LARGER = {"width": 128, "hidden": 512}
GREEDY = Sampling(tokens=20, temperature=0)
FOUND = Found("esp32", "240ac4e29526", "Dual Core", native_usb=False, flash_mb=4, psram_mb=None, head=b"")


@pytest.fixture(autouse=True)
def builds(monkeypatch, tmp_path):
    """The folders of the projects that were built."""
    folders = []

    def stand_in(project, _):
        folders.append(project.folder.name)
        make_images(project.folder, project.environment, next(iter(project.images.values())).parent)

    monkeypatch.setattr(build, "_run_platformio", stand_in)
    monkeypatch.setattr(build, "cache_folder", lambda: tmp_path / "cache")
    return folders


@pytest.fixture
def model(tmp_path):
    model_folder(tmp_path / "model")
    return ModelFolder(tmp_path / "model")


@pytest.fixture
def board():
    with FakeBoard() as board:
        yield board


@pytest.mark.parametrize("chip", CHIPS)
def test_the_chip_is_detected_and_the_images_land_at_their_offsets(model, chip, tmp_path):
    with FakeBoard(chip) as board:
        result = flash(model, board.port)
    assert result.plan.board == Board(chip, flash_mb=4)
    assert (result.identity["chip"], result.identity["self_check"]) == (chip, "ok")
    built = {path.name: path.read_bytes() for path in tmp_path.glob("cache/projects/*/.pio/build/*/*.bin")}
    expected = bytearray(b"\xff" * len(board.flash.data))
    for offset, data in {
        0x1000 if chip == "esp32" else 0: built["bootloader.bin"],
        0x8000: built["partitions.bin"],
        0x10000: built["firmware.bin"],
        next(part.offset for part in result.plan.partitions if part.name == "model"): model.quantized().data,
    }.items():
        expected[offset : offset + len(data)] = data
    assert board.flash.data == expected


def test_new_weights_need_no_build_and_only_they_are_written(model, board, builds, tmp_path):
    flash(model, board.port)
    model_folder(tmp_path / "retrained", seed=1)
    board.flash.journal.clear()
    result = flash(tmp_path / "retrained", board.port, observer=(notebook := Notebook()))
    assert len(builds) == 1
    assert "Wrote and verified: model." in notebook.notes
    assert min(offset for offset, _ in board.flash.journal) == result.plan.partitions[-1].offset
    sampling = ("--prompt", "A", "--seed", 1, "--tokens", 20)
    assert esptgpt("monitor", *sampling).stdout == esptgpt("generate", "--model", "retrained", *sampling).stdout


def test_other_firmware_is_left_alone_without_consent(model, board, builds):
    board.install_other_firmware("blink")
    message = refusal("flash", "--port", board.port, input="y\n")  # A pipe is not a person.
    assert "'blink'" in message and "--yes" in message
    assert not board.flash.journal


def test_restoring_brings_back_every_byte_even_after_a_larger_model(model, board, tmp_path):
    board.install_other_firmware()
    original = bytes(board.flash.data)
    flash(model, board.port, yes=True)
    model_folder(tmp_path / "larger", **LARGER)
    assert len(flash(tmp_path / "larger", board.port).file.data) > 0x10000 + len(model.quantized().data)
    assert "Restored" in esptgpt("flash", "--restore", "--port", board.port).stderr
    assert board.flash.data == original


def test_restoring_does_not_wipe_newer_firmware_unasked(model, board):
    with pytest.raises(EsptgptError, match="no backup"):
        restore(board.port)
    board.install_other_firmware("first")
    flash(model, board.port, yes=True)
    board.install_other_firmware("second")
    newer = bytes(board.flash.data)
    with pytest.raises(EsptgptError, match=r"'second'.*--yes"):
        restore(board.port)
    [replaced] = restore(board.port, yes=True).parent.glob("replaced-*")
    assert backups.app_name(board.flash.data) == "first"
    assert newer.startswith(replaced.read_bytes())


@pytest.mark.parametrize("change", ["another board", "other firmware"])
def test_a_board_that_changes_during_the_build_is_left_alone(model, board, monkeypatch, change):
    def build_slowly(*arguments, build=build._run_platformio):
        build(*arguments)
        board.install_other_firmware("precious")
        if change == "another board":
            board.chip = "esp32c3"

    if change == "another board":
        board.install_other_firmware("unwanted")
    monkeypatch.setattr(build, "_run_platformio", build_slowly)
    with pytest.raises(EsptgptError, match=f"(?i){change}"):
        flash(model, board.port, yes=True)
    assert not board.flash.journal and not list(state_folder().rglob("*.bin"))


def test_a_copy_beside_the_backups_is_not_taken_for_the_latest():
    for name in "backup-001-20260101.bin", "backup-002-20250101.bin", "backup-old.bin":
        (backups.board_folder(FOUND) / name).touch()
    assert backups.latest_backup(FOUND).name == "backup-002-20250101.bin"


def test_firmware_that_only_resembles_ours_is_someone_else_s(model):
    ours = [(part.name, part.type, part.offset, part.size) for part in plan_file(model.quantized(), Board()).partitions]
    speech = [("factory", "app", 0x20000, 0x100000), ("model", "data", 0x120000, 0x100000)]

    def is_other(rows, app):
        head = b"\xff" * 0x8000 + table_image(rows).ljust(0x8000, b"\xff") + app.ljust(0x1000, b"\xff")
        return backups.holds_other_firmware(dataclasses.replace(FOUND, head=head[:HEAD_BYTES]))

    assert not is_other(ours, app_image("esptgpt"))
    assert is_other(ours, app_image("gadget"))
    assert is_other(speech, b"")
    assert is_other(speech, app_image("esptgpt"))  # Left behind where their firmware does not write.


def test_a_cut_upload_says_so_and_the_next_one_keeps_the_first_backup(model, board):
    board.install_other_firmware()
    original = bytes(board.flash.data)
    board.flash.bytes_until_cut = 1000
    with pytest.raises(EsptgptError, match=r"cut off.*again"):
        flash(model, board.port, yes=True, baud=115200)
    board.flash.bytes_until_cut = 20_000
    flash(model, board.port, observer=(notebook := Notebook()))
    assert "The transfer failed. Trying again at 460800 baud." in notebook.notes
    restore(board.port)
    assert board.flash.data == original


@pytest.mark.parametrize("before", ["other firmware", "other weights", "another shape"])
def test_an_upload_cut_at_any_point_never_leaves_a_board_that_talks_nonsense(model, board, before, tmp_path):
    def outcome():
        if not (command := board.boot_command(tmp_path)):
            return "does not boot"
        try:
            with simulated.boot(command) as client:
                return "".join(client.generate("A", GREEDY))
        except EsptgptError as error:
            assert "flash again" in error.next_step
            return "says what is wrong"

    if before == "other firmware":
        board.install_other_firmware()
    else:
        model_folder(tmp_path / "old", **({"seed": 1} if before == "other weights" else LARGER))
        flash(tmp_path / "old", board.port)
    start, old_text = bytes(board.flash.data), outcome()
    board.flash.journal.clear()
    flash(model, board.port, yes=True)
    journal, new_text = board.flash.journal, outcome()
    assert new_text != old_text

    # Every erase and every page is checked for being flashed again unasked; booting takes longer, so is sampled.
    jumps = [index for index in range(1, len(journal)) if abs(journal[index][0] - journal[index - 1][0]) > 0x1000]
    booted = {0, len(journal) - 2, *(index - 1 for index in jumps), *random.Random(0).sample(range(len(journal)), 5)}
    board.flash.put(0, start)
    outcomes = set()
    for index, change in enumerate(journal):
        board.flash.put(*change)
        found = dataclasses.replace(FOUND, head=bytes(board.flash.data[:HEAD_BYTES]))
        assert not backups.holds_other_firmware(found)
        if index in booted:
            outcomes.add(outcome())
    assert "says what is wrong" in outcomes
    assert outcomes <= {"does not boot", "says what is wrong", old_text, new_text}


def test_a_board_that_cannot_take_qio_gets_a_slower_mode_which_is_remembered(model, board, builds):
    board.takes_flash_mode = lambda sdkconfig: "FLASHMODE_QIO" not in sdkconfig
    assert flash(model, board.port).identity["flash_mode"] == "dio80"
    assert [folder.split("-")[-1] for folder in builds] == ["qio80", "dio80"]
    flash(model, board.port, observer=(notebook := Notebook()))
    assert notebook.notes[1:] == ["The board held all of this already."]
    with pytest.raises(EsptgptError, match=r"not confirmed.*boot loop.*Leave out --flash-mode"):
        flash(model, board.port, flash_mode="qio80")


def test_another_chip_than_board_is_refused(model, board):
    assert "esp32, not an esp32s3" in refusal("flash", "--port", board.port, "--board", "ESP32-S3")
    assert not board.flash.journal


@pytest.mark.parametrize("offset", [0x1000, 0x10000])
def test_an_image_that_outgrows_its_place_is_refused(model, offset):
    plan = plan_file(model.quantized(), Board())
    firmware = build.build_firmware(model.quantized(), plan, "qio80", NOBODY).images
    room = 0x7000 if offset == 0x1000 else next(part.size for part in plan.partitions if part.offset == offset)
    assert lay_out({**firmware, offset: bytes(room)}, model.quantized(), plan)
    with pytest.raises(EsptgptError, match=f"{room + 1:,} bytes.*{room:,}.*Nothing was written"):
        lay_out({**firmware, offset: bytes(room + 1)}, model.quantized(), plan)


def test_flash_and_psram_come_from_the_chip_unless_it_cannot_tell():
    output = (
        "Connected to ESP32-S3 on COM3:\nFeatures:  Wi-Fi, 240MHz, Embedded PSRAM 8MB (AP_3v3)\n"
        "USB mode:  USB-Serial/JTAG\nMAC:  24:0a:c4:80:33:5f\nAuto-detected flash size: 16MB\n"
    )
    s3 = Found.parse(output, b"")
    assert s3.native_usb
    assert detected_board(s3, BoardChoice(), Board("esp32")) == Board("esp32s3", 16, 8)
    assert detected_board(s3, BoardChoice(flash_mb=8, psram_mb=0), Board()) == Board("esp32s3", 8, 0)
    assert detected_board(FOUND, BoardChoice(), Board("esp32", 16, 4, 20)) == Board("esp32", 4, 4, 20)


@pytest.mark.parametrize(
    ("change", "choice", "cause"),
    [
        ({"chip": "esp32c6"}, {}, "no firmware"),
        ({"features": "Single Core, 160MHz"}, {}, "two cores"),
        ({}, {"flash_mb": 16}, "4 MB of flash, not 16"),
    ],
)
def test_a_board_that_could_not_boot_is_refused(change, choice, cause):
    with pytest.raises(EsptgptError, match=cause):
        detected_board(dataclasses.replace(FOUND, **change), BoardChoice(**choice), Board())
