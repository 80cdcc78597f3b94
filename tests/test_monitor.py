"""`flash` and `monitor` on the virtual board, as a user runs them."""

import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest
from fake_ports import Notebook, serving
from random_models import model_folder, random_file

from esptgpt.core import native
from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.sampling import Sampling
from esptgpt.core.text import printable
from esptgpt.device import records
from esptgpt.device.client import Client
from esptgpt.device.flash import flash
from esptgpt.device.monitor import connect
from support import ROOT, esptgpt, refusal

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc, or uses a pseudo-terminal")
MONITOR = [sys.executable, "-m", "esptgpt", "monitor"]


@pytest.fixture
def flashed(tmp_path):
    model_folder(tmp_path / "model")
    return flash(port="virtual")


def on_the_pc(flashed, prompt, **sampling):
    return printable("".join(Engine(flashed.file, flashed.plan.context).generate(prompt, Sampling(**sampling))))


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_monitor_finds_what_was_flashed_though_the_model_folder_is_gone(tmp_path):
    model_folder(tmp_path / "model")
    flashing = esptgpt("flash", "--port", "virtual", "--bits", 4)
    assert "int4.esptgpt" in flashing.stderr and "Next: esptgpt monitor" in flashing.stderr
    sampling = ("--prompt", "A b", "--seed", 7, "--tokens", 30, "--temperature", 1.2345, "--top-k", 9, "--top-p", 0.8)
    expected = esptgpt("generate", *sampling).stdout
    (tmp_path / "model").rename(tmp_path / "elsewhere")
    shown = esptgpt("monitor", *sampling)
    assert shown.stdout == expected
    assert "30 tokens" in shown.stderr and "a second" in shown.stderr


def test_without_a_seed_each_answer_differs_and_its_seed_repeats_it(flashed):
    with connect() as board:
        first, second = ("".join(board.generate("A")) for _ in range(2))
    assert first != second == on_the_pc(flashed, "A", seed=int(board.stats["seed"]))


@pytest.mark.parametrize("prompt", ["", " /help", "/set", "a\nb\\n\t\x1b[A\x03\x7f é 你好", "ab " * 200, "\x01" * 300])
def test_any_prompt_arrives_whole(flashed, prompt):
    with connect() as board:
        assert "".join(board.generate(prompt, Sampling(20, seed=1))) == on_the_pc(flashed, prompt, tokens=20, seed=1)


def test_piped_lines_are_answered_and_settings_change_between_them(flashed):
    lines = "\ufeffA\r\n\n/set tokens 5 --Temperature=0\nA\n/more\n//x\n/quit\nB\n"
    shown = esptgpt("monitor", "--seed", 3, "--tokens", 9, input=lines).stdout
    first, longer = on_the_pc(flashed, "A", tokens=9, seed=3), on_the_pc(flashed, "A", tokens=10, temperature=0)
    second, last = (on_the_pc(flashed, prompt, tokens=5, temperature=0) for prompt in ("A", "/x"))
    assert shown == f"A{first}\nA{second}\n{longer.removeprefix(second)}\n/x{last}\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [("/set top_k=1.5", "cannot be"), ("/set heat=1", "no setting"), ("/nope", "/help"), ("x" * 1025, "too long")],
    ids=["value", "name", "command", "prompt"],
)
def test_a_bad_line_is_explained(flashed, line, cause):
    assert cause in refusal("monitor", input=line)


def test_a_flipped_byte_and_a_wrong_model_are_told_apart_and_generate_nothing(flashed):
    path = Path(records.recall().command[-1])
    flipped = bytearray(flashed.file.data)
    flipped[len(flipped) // 2] ^= 1
    for image, cause in [(flipped, "damaged"), (random_file(4, layers=1).data, "different model")]:
        path.write_bytes(image)
        result = esptgpt("monitor", "--prompt", "A", check=False)
        assert result.returncode and not result.stdout
        assert cause in result.stderr and "flash again" in result.stderr


def test_a_model_that_does_not_fit_is_refused_before_compiling_and_the_board_keeps_its_own(flashed, monkeypatch):
    model_folder(Path("large"), context=4096, layers=4)
    monkeypatch.setattr(native, "build", None)
    before = records.recall()
    with pytest.raises(EsptgptError, match="--context"):
        flash("large", "virtual", context=4096)
    assert records.recall() == before and Path(before.command[0]).exists()


def test_flash_out_of_order_names_the_missing_step():
    assert "esptgpt train" in refusal("flash", "--port", "virtual")


def cable(command, *, pulled_after=(), buffer=None):
    """To a board that restarts with each plugging. `buffer` is the most that it takes in at once."""
    lengths = list(pulled_after)

    def serve(connection):
        left = lengths.pop(0) if lengths else float("inf")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as board:

            def carry_input():
                with suppress(OSError, ValueError):
                    while data := connection.recv(4096):
                        board.stdin.write(data[: buffer - 1] + data[-1:] if buffer and data[buffer:] else data)
                board.kill()

            threading.Thread(target=carry_input, daemon=True).start()
            while left > 0 and (data := board.stdout.read(min(left, 4096))):
                connection.sendall(data)
                left -= len(data)
            connection.shutdown(socket.SHUT_RDWR)

    return serving(serve)


def test_an_answer_survives_being_unplugged_twice(flashed):
    notebook, command = Notebook(), records.recall().command
    with cable(command, pulled_after=[3500, 4500]) as url, Client(url, observer=notebook) as board:
        text = "".join(board.generate("A", Sampling(tokens=6000, seed=2)))
    assert text == on_the_pc(flashed, "A", tokens=6000, seed=2)
    assert sum("Reconnected" in note for note in notebook.notes) == 2


def test_a_prompt_that_overflows_a_receive_buffer_is_refused_not_cut(flashed):
    with cable(records.recall().command, buffer=256) as url, Client(url) as board:
        with pytest.raises(EsptgptError, match="did not arrive whole"):
            list(board.generate("abc" * 200))
        assert "".join(board.generate("abc", Sampling(9, seed=1))) == on_the_pc(flashed, "abc", tokens=9, seed=1)


@linux_only
def test_in_a_terminal_control_c_stops_the_answer_and_lines_are_edited_and_recalled(flashed):
    import pty

    pid, terminal = pty.fork()
    if not pid:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # Tests started in the background inherit it ignored.
        os.execve(
            sys.executable, [*MONITOR, "--seed", "1"], {**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        )
    screen = bytearray()

    def wait_for(text):
        def appeared():
            while text not in screen and select.select([terminal], [], [], 0)[0]:
                screen.extend(os.read(terminal, 65536))
            return text in screen

        eventually(appeared)
        del screen[: screen.index(text) + len(text)]

    def type_at_prompt(keys):
        wait_for(b"\x1b[?2004h")  # The line editor turns on bracketed paste.
        os.write(terminal, keys)

    try:
        type_at_prompt(b"/set tokens=200000000X\x7f\r")
        wait_for(b"tokens=200000000 seed")
        type_at_prompt(b"Abc\r")
        wait_for(b"Abc" + on_the_pc(flashed, "Abc", tokens=9, seed=1).replace("\n", "\r\n").encode())
        os.write(terminal, b"\x03")
        wait_for(b"stopped")
        type_at_prompt(b"\x1b[A\x1b[A\x7f\x7f\x7f\x7f\x7f\x7f\x7f\r")
        wait_for(b"tokens=20 seed")
        type_at_prompt(b"Abc\r")
        wait_for(b"20 tokens")
        type_at_prompt(b"\x04")
        wait_for(b"\x1b[?2004l")
        assert os.waitpid(pid, 0)[1] == 0
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        raise
    finally:
        os.close(terminal)


@linux_only
def test_a_killed_monitor_leaves_no_process_even_of_a_board_that_ignores_its_input(flashed, tmp_path):
    def processes():
        found = 0
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                found += bytes(tmp_path) in path.read_bytes()
        return found

    records.remember(
        records.Flashed("qemu", command=(sys.executable, "-c", "import time; time.sleep(200)", str(tmp_path)))
    )
    with subprocess.Popen(MONITOR, stdin=subprocess.PIPE) as monitor:
        eventually(lambda: processes() == 2)
        monitor.kill()
    eventually(lambda: processes() == 0)


@linux_only
def test_a_long_run_loses_no_byte_and_needs_no_more_memory():
    soak = runpy.run_path(str(ROOT / "benchmarks" / "soak.py"))["soak"]
    tally = soak(random_file(4), 15_000)
    assert tally.wrong_answers == 0 and tally.reconnections >= 2
    assert tally.memory_kb[-1] <= tally.memory_kb[0] + 8  # A deeper call may touch a new page of stack.
