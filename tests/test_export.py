"""Exported libraries: their examples, compiled as C++ and run against stand-ins, and their manifests."""

import json
import re

import pytest
from firmware_support import STANDINS, compile_one, pc_text, question_file, run, standin_headers, started
from platformio.package.manifest.parser import ManifestParserFactory
from platformio.package.manifest.schema import ManifestSchema
from random_models import model_folder, random_file

from esptgpt.codegen.library import c_name, export_library
from esptgpt.core.boards import CHIPS, KB, Board
from esptgpt.core.errors import EsptgptError
from esptgpt.core.plan import plan_file
from esptgpt.device import toolchain
from support import esptgpt, refusal, require

EXAMPLES = {
    "SerialPrompt": ("arduino", "SerialPrompt.ino"),
    "OledDisplay": ("platformio", "OledDisplay.ino"),
    "serial_prompt": ("idf", "main/main.cpp"),
    "lcd_display": ("idf", "main/main.cpp"),
}
ON_ESP32 = ("-DESP_PLATFORM", "-DCONFIG_IDF_TARGET_ESP32")
HEAPS = {"DRAM": 140 * KB, "DIRAM": 108 * KB, "IRAM": 40 * KB}
STANDIN_SEED = 7


def export(file, folder, format="arduino", board=None):
    return export_library(file, plan_file(file, board or Board()), folder, format)


def library_objects(library, headers, on_esp32):
    """Every source, as these build systems take them."""
    sources = sorted((library.folder / "src").rglob("*.c"))
    heap = [source for source in sources if source.name == "esptgpt_library.c" and on_esp32]
    return [
        compile_one(source, headers, ON_ESP32)
        if source in heap
        else compile_one(source, [source.parent / "engine"], ())
        for source in sources
    ]


def build(main, libraries, folder, idf):
    headers = standin_headers(folder / "headers")
    include = [*headers, *(library.folder / name for library in libraries for name in ("src", "src/engine"))]
    standins = STANDINS.glob("idf_*.c" if idf else "arduino.cpp")
    objects = [compile_one(source, include, ()) for source in (main, *standins)]
    objects += [product for library in libraries for product in library_objects(library, headers, idf)]
    run(["g++", "-pthread", *objects], folder / "program")
    return folder / "program"


def example_source(library, example):
    return library.folder / "examples" / example / EXAMPLES[example][1]


def assert_prints(program, typed, expected, **settings):
    """The examples never end, so this reads as much as it expects."""
    with started(program, **settings) as process:
        process.stdin.write(typed.encode())
        assert b"".join(process.stdout.read(1) for _ in expected.encode()).decode() == expected


@pytest.mark.parametrize("questions", [False, True], ids=["text", "questions"])
@pytest.mark.parametrize("example", EXAMPLES)
def test_each_example_prints_the_text_of_the_pc(tmp_path, example, questions):
    file, format = question_file() if questions else random_file(), EXAMPLES[example][0]
    library = export(file, tmp_path / "stories", format)
    program = build(example_source(library, example), [library], tmp_path, format == "idf")
    prompt = "The" if "isplay" in example else '"*/\\'
    text = "No idea." if questions else prompt + pc_text(file, prompt, seed=STANDIN_SEED)
    shown = {"lcd_display": text.replace("\n", " "), "OledDisplay": text}.get(example, text + "\r\n")
    if questions:  # Each line gets one answer, even a line that is too long.
        too_long = "the prompt is too long" + "\r\n" * ("rompt" in example)
        greeting = "Ask me." * ("isplay" in example)
        assert_prints(program, "x" * 1500 + f"\n{prompt}\r\n", greeting + too_long + shown, **HEAPS)
    else:
        assert_prints(program, f"{prompt}\r\n", shown, **HEAPS)


@pytest.mark.parametrize("chip", CHIPS)
def test_library_and_examples_compile_for_each_chip_as_arduino_would(tmp_path, chip):
    require(toolchain.available(chip), f"a compiler for {chip}")
    (tmp_path / "string.h").write_text("#define strlen __builtin_strlen\n#define memcpy __builtin_memcpy\n")
    headers = standin_headers(tmp_path)
    flags = ("-Os", "-ffreestanding", *toolchain.ARCHITECTURES[chip].flags, "-DESP_PLATFORM")
    flags += (f"-DCONFIG_IDF_TARGET_{chip.upper()}=1",)
    for example, (format, _) in EXAMPLES.items():
        for kind, file in {"questions": question_file(), "text": random_file()}.items():
            library = export(file, tmp_path / example / kind, format)
            include = [*headers, library.folder / "src", library.folder / "src/engine"]
            compiled = compile_one(example_source(library, example), include, flags, toolchain.compiler(chip))
            assert compiled.stat().st_size
    for source in (library.folder / "src").rglob("*.c"):  # As far as assembly: Debian's assembler has no PIE.
        command = [toolchain.compiler(chip), "-Wall", "-Wextra", "-Werror", *flags, f"-I{tmp_path}", "-S", source]
        run(command, tmp_path / "unused.s")


TWO_MODELS = """
#include <stdio.h>
#include "esp_heap_caps.h"
#include "stories_gpt.h"
#include "a_b_gpt.h"
extern "C" void app_main() {
    static esptgpt_t gpts[2];
    alignas(16) static uint8_t pool[A_B_GPT_LEAST_BYTES];
    if (a_b_gpt_open_in(&gpts[1], pool, sizeof pool - 1) != ESPTGPT_NO_MEMORY) return;
    if (a_b_gpt_open_in(&gpts[1], pool, sizeof pool) || stories_gpt_open(&gpts[0], STORIES_GPT_FAST_BYTES)) return;
    fprintf(stderr, "left=%zu", heap_caps_get_free_size(MALLOC_CAP_8BIT));
    const char *piece;
    for (esptgpt_t &gpt : gpts) gpt.sampling.tokens = 10, esptgpt_prompt(&gpt, "Hi");
    for (esptgpt_t &gpt : gpts) while (esptgpt_next(&gpt, &piece) == ESPTGPT_OK) fputs(piece, stdout);
}
"""


def test_two_models_share_a_program_and_leave_it_some_heap(tmp_path):
    # The first needs 200 KB of cache, more than any one block, and has more weights than there is RAM.
    files = [random_file(8, context=512, layers=6, kv_heads=4, hidden=512), random_file(seed=1)]
    libraries = [export(files[0], tmp_path / "stories"), export(files[1], tmp_path / "*" / 'a"\\b*')]
    assert libraries[0].least_ram_bytes > 200_000
    (tmp_path / "main.cpp").write_text(TWO_MODELS)
    with started(build(tmp_path / "main.cpp", libraries, tmp_path, idf=True), **HEAPS | {"DRAM": 160 * KB}) as process:
        printed, claims = (stream.decode() for stream in process.communicate())
    assert printed == "".join(pc_text(file, "Hi", seed=0, tokens=10) for file in files)
    assert int(re.search(r"left=(\d+)", claims)[1]) >= 32 * KB and "\nIRAM=" in claims


@pytest.mark.parametrize("format", ["arduino", "platformio"])
def test_platformio_accepts_the_manifest(tmp_path, format):
    export(random_file(), tmp_path / "My Stories", format)
    manifest = ManifestSchema().load_manifest(ManifestParserFactory.new_from_dir(tmp_path / "My Stories").as_dict())
    assert (manifest["name"], manifest["headers"]) == ("my_stories_gpt", ["my_stories_gpt.h"])
    assert (manifest["platforms"], len(manifest["examples"])) == (["espressif32"], 2)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Récit 1", "recit_1_gpt"),
        ('*/"; x\\', "x_gpt"),
        ("3m", "model_3m_gpt"),
        ("my-gpt", "my_gpt"),
        ("time", "time_gpt"),
    ],
)
def test_names_become_identifiers(text, name):
    assert c_name(text) == name


def test_names_in_other_scripts_stay_distinct():
    assert c_name("诗") != c_name("歌") and c_name("诗").isidentifier()


@pytest.mark.parametrize(
    ("format", "change"), [("arduino", "Huge APP"), ("platformio", "huge_app.csv"), ("idf", "partitions.csv")]
)
def test_a_large_model_says_what_to_change(tmp_path, format, change):
    assert export(random_file(), tmp_path / "small", format).advice == []
    large = random_file(8, context=512, layers=6, kv_heads=4, hidden=2800)
    slot, static = export(large, tmp_path / "large", format).advice
    assert change in slot and "large_gpt_open" in static


def test_a_model_that_no_program_can_hold_is_refused(tmp_path):
    with pytest.raises(EsptgptError, match="can hold"):
        export(random_file(8, layers=6, width=256, hidden=1500), tmp_path / "huge", board=Board(flash_mb=16))


def test_the_command_replaces_nothing_unless_told_to(tmp_path):
    model_folder("model")
    assert json.loads(esptgpt("export", "--out", "lib", "--json").stdout)["name"] == "lib_gpt"
    edited, own = tmp_path / "lib/examples/SerialPrompt/SerialPrompt.ino", tmp_path / "lib/notes.txt"
    for path in edited, own:
        path.write_text("mine")
    assert "--overwrite" in refusal("export", "--out", "lib")
    assert "arduino, platformio, idf" in refusal("export", "--out", "other", "--format", "zip")
    assert edited.read_text() == "mine"
    esptgpt("export", "--out", "lib", "--overwrite")
    assert edited.read_text() != own.read_text() == "mine"


def test_the_user_s_project_is_not_taken_for_an_earlier_export(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("mine")
    with pytest.raises(EsptgptError, match=r"CMakeLists.txt already exists.*a new folder"):
        export(random_file(), tmp_path, "idf")


def test_a_folder_that_holds_only_a_quantized_file_exports_to_any_name():
    model_folder("model").checkpoint_path.unlink()
    assert "lib_gpt.h" in esptgpt("export", "--out", "~lib").stdout
