"""Boards and ports that misbehave, played by scripts."""

import os
import re
import threading
from contextlib import suppress
from types import SimpleNamespace

import pytest
import serial
from fake_ports import BANNER, Notebook, pseudo_terminal, serving, wait_for_close
from serial.tools.list_ports_common import ListPortInfo

from esptgpt.core.errors import EsptgptError
from esptgpt.device import client, ports, records
from esptgpt.device.bootloader import Bootloader
from esptgpt.device.client import Client
from esptgpt.device.monitor import connect
from esptgpt.device.observer import NOBODY
from support import esptgpt, refusal

IDENTITY = b"protocol=1 chip=esp32 port=idf prompt_bytes=1024 parameters=9 bits=4 context=32 mode=text status=ok"
QUESTIONS = IDENTITY.replace(b"mode=text", b"mode=questions")
PANIC = b"Guru Meditation Error: Core  0 panic'ed (LoadProhibited). Exception was unhandled.\r\nRebooting...\r\n"


def record(line):
    return b"\r\n%s sum=%d\r\n> " % (line, sum(line))


def done(text_bytes, more=b"seed=1"):
    return record(b"[done] reason=end tokens=3 bytes=%d %s" % (text_bytes, more))


def scripted(*answers, identity=IDENTITY, spoil_hello=lambda reply: reply):
    """A board that gives these answers to prompts, a byte at a time."""
    answers = list(answers)

    def serve(connection):
        with connection.makefile("rb") as lines:
            for line in lines:
                if hello := re.search(rb"/hello (\w+)", line):
                    connection.sendall(spoil_hello(record(b"[hello] %s tag=%s" % (identity, hello[1]))))
                elif line.startswith((b"/prompt", b"/bench")):
                    for byte in b"\r\n" + answers.pop(0):
                        connection.sendall(bytes([byte]))
                else:
                    connection.sendall(record(b"[settings]"))

    return serving(serve)


def babbling(noise):
    def serve(connection):
        connection.recv(1)
        connection.sendall(noise)
        wait_for_close(connection)

    return serving(serve)


def plug_in(monkeypatch, **devices):
    listed = []
    for name, (vid, serial_number) in devices.items():
        listed.append(port := ListPortInfo(name, skip_link_detection=True))
        port.vid, port.serial_number = vid, serial_number
    monkeypatch.setattr(ports, "comports", lambda *_: listed)


@pytest.mark.parametrize(
    ("noise", "cause", "next_step"),
    [
        ((BANNER + b"invalid header: 0xffffffff\r\n") * 5, "no whole firmware", "flash` again"),
        (BANNER * 5, "boot loop", "--flash-mode"),
        ((BANNER + b"E BOD: Brownout detector was triggered\r\n") * 5, "brownout", "cable"),
        ((BANNER + PANIC) * 5, "LoadProhibited", "report"),
        (b"rst:0x1 (POWERON),boot:0x3 (DOWNLOAD_BOOT)\r\nwaiting for download\r\n", "download mode", "BOOT"),
        (BANNER + b"entry 0x400805f0\r\n" + b"\x80\xf8\x00x\xfe" * 9, "not sending at 115200", "--baud"),
        (BANNER + b"entry 0x400805f0\r\nMicroPython \x1b[2J v1.24\r\n", "other firmware.*MicroPython", "saves"),
        (b"", "Nothing answers", "EN or RST"),
    ],
    ids=["erased", "loop", "brownout", "panic", "download", "baud", "foreign", "silent"],
)
def test_a_board_that_does_not_answer_is_explained(monkeypatch, noise, cause, next_step):
    monkeypatch.setattr(client, "HELLO_SECONDS", 1.5)
    with babbling(noise) as url, pytest.raises(EsptgptError, match=cause) as caught:
        Client(url)
    assert next_step in caught.value.next_step
    assert "\x1b" not in str(caught.value)


def test_characters_arrive_whole_after_invalid_bytes():
    text, notebook = "你好🙂".encode(), Notebook()
    with scripted(b"| \xff\xc3" + text + done(len(text))) as url, Client(url, observer=notebook) as board:
        assert "".join(board.generate("")) == "\ufffd\ufffd你好🙂"
    assert "lost or garbled" in notebook.notes[0]


def with_each_byte_lost(reply):
    return [reply[:index] + reply[index + 1 :] for index in range(reply.index(b"["), reply.rindex(b"\r"))]


def test_a_hello_that_loses_bytes_is_asked_for_again():
    losses = [b"prompt_bytes=", b"24 param", b"eters=9"]
    lossy = scripted(spoil_hello=lambda reply: reply.replace(losses.pop() if losses else b"", b""))
    with lossy as url, Client(url) as board:
        assert IDENTITY.decode() in " ".join(f"{key}={value}" for key, value in board.identity.items())
    with scripted(spoil_hello=lambda reply: reply.replace(b"chip=", b"")) as url:
        assert "garbled on its way" in refusal("monitor", "--port", url)


def test_a_closing_record_that_loses_any_byte_gives_no_figures_and_no_hang():
    answers = [b"| Hi" + ending for ending in with_each_byte_lost(done(2))]
    timings = with_each_byte_lost(record(b"[bench] tokens_per_second=12.500"))
    with scripted(*answers, *timings) as url, Client(url, observer=(notebook := Notebook())) as board:
        for _ in answers:
            assert ("".join(board.generate("")), board.summary()) == ("Hi", "")
        assert len(notebook.notes) == len(answers)
        for _ in timings:
            with pytest.raises(EsptgptError, match="garbled"):
                board.command("/bench")


def test_a_port_that_keeps_vanishing_is_a_boot_loop():
    with serving(lambda connection: None) as url, pytest.raises(EsptgptError, match="boot loop"):
        Client(url)


def test_control_sequences_never_reach_the_terminal():
    attack = "a\x1b]0;title\x07\x1b[2J\x9b31m\x08b".encode()
    error = b"[error] code=bad_value # No \x1b[2J. Try \x1b[1m again.\r\n"
    with scripted(b"| " + attack + done(len(attack)), error) as url:
        shown, refused = (esptgpt("monitor", "--port", url, "--prompt", "", check=False) for _ in range(2))
    assert shown.stdout == "a]0;title[2J31mb\n"
    assert refused.returncode and "Try" in refused.stderr and "\x1b" not in refused.stderr


def test_text_that_looks_like_a_record_or_a_reset_stays_text():
    text = "[done] reason=end\nrst:0x1\n\n| > waiting for download"
    sent = f"| {text}".replace("\n", "\r\n| ").encode()
    notebook = Notebook()
    with scripted(sent + done(len(text))) as url, Client(url, observer=notebook) as board:
        assert "".join(board.generate("")) == text
    assert not notebook.notes


def test_a_crash_during_an_answer_is_explained_and_the_next_prompt_works():
    crash = b"| Once\r\n" + PANIC + BANNER + record(b"[boot] " + IDENTITY)
    with scripted(crash, b"| again" + done(5)) as url, Client(url) as board:
        with pytest.raises(EsptgptError, match="LoadProhibited"):
            list(board.generate("a"))
        assert "".join(board.generate("b")) == "again"


def test_a_question_gets_its_answer_alone_and_its_confidence():
    with scripted(b"| Blue." + done(5, b"confidence=0.912"), identity=QUESTIONS) as url:
        shown = esptgpt("monitor", "--port", url, input="\nWhat colour?\n/QUIT\n")
        assert "each answer whole" in refusal("monitor", "--port", url, input="/more\n")
    assert shown.stdout == "Blue.\n" and "confidence 91%" in shown.stderr


def test_a_board_that_never_reads_its_input_does_not_hang_the_monitor(monkeypatch):
    monkeypatch.setattr(client, "HELLO_SECONDS", 0.5)
    with pseudo_terminal() as terminal, serial.Serial(terminal.name) as other:
        other.set_output_flow_control(False)
        with pytest.raises(EsptgptError, match="Nothing answers"):
            Client(terminal.name)


def test_an_earlier_brownout_is_mentioned():
    notebook = Notebook()
    with scripted(identity=IDENTITY + b" reset=brownout") as url, Client(url, observer=notebook):
        assert "brownout" in notebook.notes[0]


def test_firmware_of_another_protocol_is_refused():
    with scripted(identity=IDENTITY + b" protocol=2") as url:
        assert "another version" in refusal("monitor", "--port", url)


def test_opening_releases_rts_before_dtr_and_any_reset_is_announced(monkeypatch):
    monkeypatch.setattr(client, "HELLO_SECONDS", 0.6)
    notebook = Notebook()
    events = notebook.notes
    monkeypatch.setattr(serial.Serial, "_update_rts_state", lambda port: events.append(f"rts={port.rts:d}"))
    monkeypatch.setattr(serial.Serial, "_update_dtr_state", lambda port: events.append(f"dtr={port.dtr:d}"))
    with pseudo_terminal() as terminal, pytest.raises(EsptgptError, match="Nothing answers"):
        Client(terminal.name, observer=notebook)
    assert events[:4] == ["dtr=1", "rts=1", "rts=0", "dtr=0"]
    assert "resetting the board" in events[4]
    assert [event for event in events[5:] if event != "dtr=0"] == ["rts=1", "rts=0"]


def test_the_one_board_is_found_among_other_ports(monkeypatch):
    plug_in(monkeypatch, COM1=(None, None), COM4=(0x046D, "mouse"), COM7=(0x1A86, None))
    assert ports.find_port() == "COM7"


def test_two_boards_are_listed(monkeypatch):
    plug_in(monkeypatch, COM3=(0x10C4, "a"), COM7=(0x303A, "b"))
    with pytest.raises(EsptgptError, match=r"COM3 \(CP210x\), COM7 \(Espressif.*--port"):
        ports.find_port()


@pytest.mark.parametrize(("system", "driver"), [("win32", "CH341SER"), ("darwin", "CH34xVCP"), ("linux", "brltty")])
def test_no_port_names_the_likely_driver(monkeypatch, system, driver):
    plug_in(monkeypatch, COM1=(None, None))
    monkeypatch.setattr(ports, "sys", SimpleNamespace(platform=system))
    with pytest.raises(EsptgptError, match=driver):
        ports.find_port()


def test_the_board_last_flashed_is_found_under_its_new_name(monkeypatch):
    plug_in(monkeypatch, old=(0x303A, "mine"))
    records.remember(records.Flashed("old", ports.usb_identity("old")))
    plug_in(monkeypatch, old=(0x303A, "another"), new=(0x303A, "mine"))
    with pytest.raises(EsptgptError, match="no port new"), connect():
        pass


def test_the_board_last_flashed_is_found_though_it_has_two_names(monkeypatch):
    plug_in(monkeypatch, usbserial=(0x1A86, "mine"), wchusbserial=(0x1A86, "mine"))
    records.remember(records.Flashed("wchusbserial", ports.usb_identity("wchusbserial")))
    with pytest.raises(EsptgptError, match="no port wchusbserial"), connect():
        pass


def test_monitor_before_flash_says_to_flash(monkeypatch):
    plug_in(monkeypatch)
    for port, cause in [(None, "Nothing has been flashed"), ("qemu", "flash --port qemu")]:
        with pytest.raises(EsptgptError, match=cause), connect(port):
            pass


@pytest.mark.parametrize(
    ("complaint", "next_step"),
    [
        ("[Errno 13] could not open port P: [Errno 13] Permission denied: 'P'", "dialout"),
        ("[Errno 16] could not open port P: [Errno 16] Resource busy: 'P'", "Close the program"),
        ("could not open port 'P': PermissionError(13, 'Zugriff verweigert', None, 5)", "Close the program"),
        ("could not open port 'P': FileNotFoundError(2, 'Introuvable', None, 2)", "Plug the board in"),
    ],
)
def test_each_system_s_refusal_to_open_a_port_has_its_next_step(monkeypatch, complaint, next_step):
    plug_in(monkeypatch)
    assert next_step in ports.explain_unopened("P", complaint).next_step


@pytest.mark.parametrize("use", [Client, lambda port: Bootloader(port, NOBODY).identify()], ids=["monitor", "flash"])
def test_a_port_that_is_missing_or_busy_or_no_port_at_all(use, tmp_path):
    with pytest.raises(EsptgptError, match="There is no port"):
        use(str(tmp_path / "ttyUSB9"))
    (tmp_path / "notes").touch()
    for name in (str(tmp_path / "notes"), "nonsense://"):
        with pytest.raises(EsptgptError, match="cannot be opened as a serial port"):
            use(name)
    with (
        pseudo_terminal() as terminal,
        serial.Serial(terminal.name, exclusive=True),
        pytest.raises(EsptgptError, match="is busy"),
    ):
        use(terminal.name)


def test_a_board_that_will_not_enter_download_mode(monkeypatch, tmp_path):
    monkeypatch.setenv("ESPTOOL_CONNECT_ATTEMPTS", "1")
    # A pseudo-terminal has no reset line, so this makes esptool wait a moment for the banner instead.
    (tmp_path / "esptool.cfg").write_text("[esptool]\ncustom_reset_sequence = W0.5\n")
    finished = threading.Event()

    def keep_booting(master):
        while not finished.wait(0.02):
            with suppress(BlockingIOError):
                os.write(master, BANNER)

    with pseudo_terminal() as terminal:
        with pytest.raises(EsptgptError, match="No ESP32 answers"):
            Bootloader(terminal.name, NOBODY).identify()
        (board := threading.Thread(target=keep_booting, args=[terminal.master])).start()
        try:
            with pytest.raises(EsptgptError, match=r"not into download mode.*BOOT"):
                Bootloader(terminal.name, notebook := Notebook()).identify()
            assert ["Hold the board's BOOT button now" in note for note in notebook.notes] == [True] * 2
        finally:
            finished.set()
            board.join()
