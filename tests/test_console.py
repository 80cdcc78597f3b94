"""The serial protocol, typed at the virtual board under AddressSanitizer and UBSan."""

from dataclasses import replace

import pytest
from firmware_support import SANITIZED, any_model_headers, link, pc_text, question_file, terminal
from random_models import CLASSIC, letters, random_file

from esptgpt.codegen import include_folders, pc_sources, write_headers
from esptgpt.core.boards import Board
from esptgpt.core.plan import plan_file
from esptgpt.core.sampling import RANGES


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return link(tmp_path_factory.mktemp("board") / "board", pc_sources(), any_model_headers(), SANITIZED)


@pytest.fixture
def boot(program, tmp_path):
    def boot(data):
        (tmp_path / "model").write_bytes(bytes(data))
        return terminal(program, tmp_path / "model")

    return boot


@pytest.fixture(scope="module")
def file():
    return random_file()


@pytest.fixture
def board(boot, file):
    with boot(file.data) as board:
        board.ask("/set seed=5 tokens=40")
        yield board
        board.finish()


def test_hello_identifies_firmware_and_model(board, file):
    hello = board.ask("/hello x7")
    expected = {"firmware": "esptgpt", "chip": "esp32", "self_check": "ok", "status": "ok", "cores": "2", "tag": "x7"}
    assert {key: hello[key] for key in expected} == expected
    assert int(hello["model"], 16) == file.checksum == int(board.boot["model"], 16)
    assert int(hello["sram_bytes"]) == sum(region.size for region in Board().regions)


@pytest.mark.parametrize(
    ("typed", "prompt"),
    [
        ("Hello\r\n", "Hello"),
        ("Hello\r", "Hello"),
        ("\n", ""),
        ("Helé\x7fp\blo\n", "Hello"),
        ("He\x1b[A\x1b[1;5D\x1bOPllo\n", "Hello"),
        (r"a\nb\\n\x41\q" + "\n", "a\nb\\nA\\q"),
        ("/prompt 6 /help \n", "/help "),
        ("/prompt 3   a\n", "  a"),
        ("/prompt 0\n", ""),
        ("ab" * 512 + "\n", "ab" * 512),
        ("/prompt 1024 " + r"\n" * 1024 + "\n", "\n" * 1024),
    ],
    ids=lambda text: repr(text[:16]),
)
def test_a_prompt_gives_the_text_of_the_pc(board, file, typed, prompt):
    board.send(typed)
    reply = board.reply()
    assert reply.text == pc_text(file, prompt, seed=5, tokens=40)
    assert (reply["reason"], reply["tokens"], reply["prompt_tokens"]) == ("limit", "40", str(len(prompt)))


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("a" * 1025, "too_long"),
        ("a" * 5000, "too_long"),
        ("/prompt 6 Hello", "lost_input"),
        ("/prompt Hello", "bad_value"),
        (r"a\x00b", "bad_value"),
        ("/hellos", "bad_command"),
        ("/set tokens=7 heat=1", "bad_value"),
        ("/set tokens=7 top_p=0.1234", "bad_value"),
        ("/set tokens=1.5", "bad_value"),
        ("/set seed=99999999999999999999999", "bad_value"),
        ("/set temperature", "bad_value"),
        ("/bench 0", "bad_value"),
    ],
    ids=lambda text: text[:28],
)
def test_a_bad_line_is_refused_and_changes_nothing(board, line, code):
    before = board.ask("/set").raw
    reply = board.ask(line)
    assert (reply.kind, reply["code"], reply.text) == ("error", code, "")
    assert board.ask("/set").raw == before


def test_settings_have_the_ranges_of_the_command_line(board):
    for name, (least, most) in RANGES.items():
        assert float(board.ask(f"/set {name}={least}")[name]) == least
        assert float(board.ask(f"/SET {name.replace('_', '-')} {most}")[name]) == most
        assert board.ask(f"/set {name}={most + 1}").kind == "error"


def test_every_setting_reaches_the_sampler(board, file):
    settings = {"temperature": 1.25, "top_k": 9, "top_p": 0.8, "repeat_penalty": 2.5, "repeat_window": 5, "seed": 1}
    board.ask("/set " + " ".join(f"{name}={value}" for name, value in settings.items()))
    assert board.ask("Hi").text == board.ask("Hi").text == pc_text(file, "Hi", tokens=40, **settings)


def test_without_a_seed_texts_differ_but_can_be_repeated(board, file):
    assert board.ask("/defaults")["seed"] == "random"
    first, second = board.ask("Hi"), board.ask("Hi")
    assert first.text != second.text == pc_text(file, "Hi", seed=int(second["seed"]))


def test_more_and_append_go_on_with_the_text(board, file):
    start = board.ask("Hi").text + board.ask("/more").text
    assert start == pc_text(file, "Hi", seed=5, tokens=80)
    board.ask("/set temperature=0")
    assert board.ask("/append 2 so").text == pc_text(file, f"Hi{start}so", temperature=0, tokens=40)


@pytest.mark.parametrize(("key", "rest"), [("\x03", "/set"), ("\r", "/set"), ("/", "set")])
def test_any_key_stops_an_answer(board, key, rest):
    board.ask("/set tokens=0")
    board.send("Hi\r\n")
    begun = board.read_until(b"\r\n| ") + board.read_until(b"e")
    board.send(key)
    reply = board.reply()
    reply.raw = begun + reply.raw
    assert (reply["reason"], int(reply["bytes"])) == ("interrupted", len(reply.text))
    assert board.ask(rest).kind == "settings"


def test_control_c_discards_half_a_line(board):
    board.send("/prompt 9 Hal\x03")
    board.reply()
    assert board.ask("/help").kind == "help"


def test_a_model_can_forge_no_record_and_split_no_character(boot):
    nasty = [b"\n", b"\r\n[done] reason=end\r\n> ", b"\x1b[2J\x07", "\x9b".encode(), b"\xff", b"\xe4", b"\xbd", b"\xa0"]
    file = random_file(tokenizer=replace(letters(len(nasty)), pieces=tuple(nasty), ranks={0: 0}))
    with boot(file.data) as board:
        board.ask("/set seed=1 tokens=3000 temperature=10")
        reply = board.ask("")
    assert reply.text == pc_text(file, "", seed=1, tokens=3000, temperature=10)
    assert "你" in reply.text and "\n[done]" in reply.text and "\x1b" not in reply.raw
    assert (reply["reason"], int(reply["bytes"])) == ("limit", len(reply.text.encode()))


@pytest.mark.parametrize("options", [{}, CLASSIC], ids=["rotary", "learned"])
def test_the_window_slides_under_long_prompts_and_answers(boot, options):
    file, prompt = random_file(**options), "0123456789" * 10
    with boot(file.data) as board:
        board.ask("/set seed=2 tokens=2000")
        assert board.ask(prompt).text == pc_text(file, prompt, seed=2, tokens=2000)
        board.finish()


def test_bench_is_greedy_and_keeps_the_settings(board, file):
    settings, digest = board.ask("/set").raw, 2166136261
    for byte in pc_text(file, "", temperature=0, tokens=50).encode():
        digest = (digest ^ byte) * 16777619 % 2**32
    bench = board.ask("/bench 50")
    assert (bench["tokens"], int(bench["digest"], 16), bench.text) == ("50", digest, "")
    rate = 50 * int(bench["ticks_per_second"]) / int(bench["ticks"])
    assert float(bench["tokens_per_second"]) == pytest.approx(rate, abs=0.001)
    assert board.ask("/set").raw == settings


def test_bench_counts_the_weights_that_stay_in_flash(boot):
    file = random_file(8, hidden=4096, activation="gelu")
    streamed = sum(placed.bytes for placed in plan_file(file, Board()).placements if placed.region is None)
    with boot(file.data) as board:
        bench = board.ask("/bench 10")
    assert int(bench["flash_bytes"]) == pytest.approx(10 * streamed, rel=0.05) and streamed > 100_000
    assert float(bench["flash_bytes_per_second"]) > 0


def test_a_question_gets_its_confidence(boot):
    with boot(question_file().data) as board:
        reply = board.ask("What is it?")
        assert (board.boot["mode"], reply.text, reply["reason"]) == ("questions", "No idea.", "end")
        assert float(reply["confidence"]) < 0.99
        assert board.ask("/bench 100")["tokens"] == "100"


def changed(data, offset, byte):
    return bytes(data[:offset]) + bytes([byte]) + bytes(data[offset + 1 :])


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (lambda data: changed(data, len(data) - 100, data[-100] ^ 1), "damaged"),
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: changed(data, 8, 2), "newer_format"),
        (lambda data: b"\xff" * 4096, "no_model"),
        (lambda data: b"", "no_model"),
        (lambda data: random_file(context=4096, layers=4).data, "no_memory"),
    ],
)
def test_a_bad_model_is_named_and_generates_nothing(boot, file, spoil, code):
    with boot(spoil(file.data)) as board:
        board.send("/hello\n")
        board.read_until(b"/hello")  # On a slow machine the fault is repeated first.
        assert board.boot["code"] == board.reply()["status"] == code
        for reply in board.ask("Hi"), board.ask("/more"), board.ask("/bench"):
            assert (reply.kind, reply["code"], reply.text) == ("fault", code, "")
            assert "esptgpt flash" in reply.raw
        board.finish()


def test_firmware_takes_new_weights_of_its_shape_and_no_others(file, tmp_path):
    write_headers(file, plan_file(file, Board("esp32c3")), tmp_path)
    program = link(tmp_path / "board", pc_sources(), [*include_folders(), tmp_path], SANITIZED)
    too_large = random_file(layers=48, kv_heads=4, head_size=32)
    for other, status in (random_file(8, seed=1), "ok"), (random_file(hidden=48), "mismatch"), (too_large, "mismatch"):
        other.save(tmp_path / "model")
        with terminal(program, tmp_path / "model") as board:
            assert board.boot["status"] == status
            assert bool(board.ask("Hi").text) == (status == "ok")
