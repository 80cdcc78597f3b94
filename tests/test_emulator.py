"""The emulator as an instrument: its counter, its modelled instructions, its traps and the pipeline's stalls."""

import json
import random

import pytest
from emulator_support import build_c, reported, require_chip, run_c
from random_models import random_file

from esptgpt.core.boards import CHIPS, Board
from esptgpt.core.errors import EsptgptError
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import plan_file
from esptgpt.device import toolchain
from esptgpt.device.emulator import emulator_command, run_program
from esptgpt.device.simulated import boot
from esptgpt.device.trace import profile

VECTOR_LOOP = """
    movi a3, 1000; movi a4, 1000; loop a3, 1f
    ee.vld.128.ip q0, a2, 0; ee.xorq q1, q0, q0; mulsh a4, a3, a3; ee.vmulas.s8.accx.ld.ip q0, a2, 0, q1, q1
    1:"""


def measure(chip, assembly):
    """Instructions by the counter, and the cost by the trace, of code that gets the address of zeros to read."""
    function = json.dumps(f".text; .balign 4; .type subject, @function; subject: {assembly}\n ret")
    program = build_c(
        chip,
        """machine_instructions();
        uint32_t empty = time(nothing);
        machine_trace(true);
        uint32_t full = time(subject);
        machine_trace(false);
        machine_report("instructions", full - empty)""",
        before=f"""__asm__({function});
        void subject(void *);
        static void nothing(void *zeros) {{ (void)zeros; }}
        __attribute__((noipa)) static uint32_t time(void (*work)(void *)) {{
            uint32_t start = machine_instructions();
            work(machine_psram);
            return machine_instructions() - start;
        }}""",
    )
    run = run_program(chip, program)
    cost = profile(chip, program, run.trace).by_function()["subject"]
    return reported(run)[0], cost.instructions - 1, cost.stalls - 2  # Less the return.


@pytest.mark.parametrize(
    ("chip", "assembly", "instructions", "stalls"),
    [
        ("esp32", "l32i a3, a2, 0; addi a3, a3, 1", 2, 2),
        ("esp32", "l32i a3, a2, 0; movi a4, 1; s32i a3, a2, 4; addi a3, a3, 1", 4, 1),
        ("esp32", "l32i a3, a2, 0; addi a4, a3, 1; addi a5, a3, 1; movi a3, 0", 4, 2),
        ("esp32", "mull a3, a2, a2; mulsh a4, a3, a3; muluh a5, a4, a4; movi a5, 0", 4, 2),
        ("esp32", "ldinc m0, a2; mula.da.ll.ldinc m1, a2, m0, a3; mula.da.ll m0, a3; rsr a3, acclo", 4, 3),
        ("esp32", "movi a3, 500; 1: addi a3, a3, -1; bnez a3, 1b", 1001, 998),
        ("esp32", "movi a3, 7; quos a3, a3, a3", 2, 12),
        ("esp32s3", "l32i a3, a2, 0; addi a3, a3, 1; l32i a3, a2, 0; movi a4, 1; addi a3, a3, 1", 5, 1),
        ("esp32s3", "ee.vmulas.s8.accx q0, q0; ee.vmulas.s8.accx q0, q0; rur.accx_0 a3", 3, 1),
        ("esp32s3", VECTOR_LOOP, 4003, 1000),
        ("esp32c3", "lw a1, 0(a0); mul a2, a1, a1; sw a2, 4(a0); lb a3, 0(a0); li a3, 0", 5, 2),
        ("esp32c3", "li a3, 500; 1: addi a3, a3, -1; bnez a3, 1b", 1001, 998),
    ],
)
def test_each_instruction_counts_once_and_stalls_are_charged(chip, assembly, instructions, stalls):
    assert measure(chip, assembly) == (instructions, instructions, stalls)


def test_the_modelled_multiplies_are_exact():
    draw = random.Random(0).getrandbits
    edges = [0, 1, 0xFFFF, 0x10000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]
    pairs = [(x, y) for x in edges for y in edges] + [(draw(32), draw(32)) for _ in range(100)]
    values = run_c(
        "esp32",
        """for (size_t i = 0; i < sizeof pairs / sizeof *pairs; i++) {
            uint32_t x = pairs[i][0], y = pairs[i][1], high;
            __asm__("muluh %0, %1, %2" : "=r"(high) : "r"(x), "r"(y));
            __asm__("mov a0, %0; mulsh a0, a0, %1; mov %0, a0" : "+r"(x) : "r"(y) : "a0");
            machine_report("unsigned", high), machine_report("signed", x);
        }""",
        before=f"static const uint32_t pairs[][2] = {{{', '.join(f'{{{x}u, {y}u}}' for x, y in pairs)}}};",
    )
    signed = [(x - (x >> 31 << 32)) * (y - (y >> 31 << 32)) for x, y in pairs]
    assert values[::2] == [x * y >> 32 for x, y in pairs]
    assert values[1::2] == [product >> 32 & 0xFFFFFFFF for product in signed]


def test_vector_loads_and_stores_drop_the_low_address_bits_but_steps_keep_them():
    values = run_c(
        "esp32s3",
        """uint8_t *from = machine_psram + 7, *to = machine_psram + 47;
        for (int i = 0; i < 32; i++) machine_psram[i] = (uint8_t)(i + 1);
        __asm__ volatile("ee.vld.128.ip q0, %0, 16; ee.vst.128.ip q0, %1, -16" : "+r"(from), "+r"(to) : : "memory");
        for (int i = 32; i < 49; i++) machine_report("byte", machine_psram[i]);
        machine_report("from", (uint32_t)(from - machine_psram));
        machine_report("to", (uint32_t)(to - machine_psram))""",
    )
    assert values == [*range(1, 17), 0, 23, 31]


def test_the_accumulator_has_40_bits_and_saturates():
    values = run_c(
        "esp32s3",
        r"""uint32_t low, shifted, clipped;
        __asm__ volatile(".irp i, 0, 1, 2, 3; ee.movi.32.q q0, %3, \\i; .endr; ee.zero.accx; loop %4, 1f;"
                         "ee.vmulas.s16.accx q0, q0; 1: rur.accx_0 %0; ee.srs.accx %1, %5, 0; ee.srs.accx %2, %5, 0"
                         : "=&r"(low), "=&r"(clipped), "=&r"(shifted) : "r"(0x80008000), "r"(100), "r"(5));
        machine_report("low", low), machine_report("clipped", clipped), machine_report("shifted", shifted)""",
    )
    assert values == [2**32 - 1, 2**31 - 1, 2**29 - 1]


@pytest.mark.parametrize("text", ["ee.cmul.s16 q0, q1, q2, 0", "ee.vld.128.ip q0, a2, 8"])
def test_a_vector_instruction_that_is_not_modelled_does_not_assemble(text):
    with pytest.raises(EsptgptError, match=r"unknown opcode|out of range"):
        build_c("esp32s3", f'__asm__ volatile("{text}")')


@pytest.mark.parametrize(
    "access", ["AT(uint8_t, 0)", "AT(int16_t, 0)", "AT(uint16_t, 0)", "AT(uint8_t, 0) = 1", "AT(uint16_t, 0) = 1"]
)
def test_a_strict_esp32_traps_narrow_access_to_word_only_memory(access):
    before = """static uint8_t *volatile base = machine_psram;
        #define AT(type, offset) (*(volatile type *)(base + offset))"""
    body = f'(void)({access}); base = machine_words_only; AT(uint32_t, 4) = AT(uint32_t, 0); machine_print("so far");'
    with pytest.raises(EsptgptError, match=r"so far\n.*narrow access to word-only memory"):
        run_c("esp32", f"{body} (void)({access})", before=before, strict=True)


def test_the_emulated_esp32_traps_a_word_that_is_not_aligned():
    with pytest.raises(EsptgptError, match=r"\[crash\] exception"):
        run_c("esp32", "uint8_t *volatile base = machine_words_only + 2; *(volatile uint32_t *)base = 0")


@pytest.mark.parametrize("chip", ["esp32", "esp32c3"])
def test_a_crash_or_a_hang_is_reported(chip):
    with pytest.raises(EsptgptError, match=r"\[crash\] exception"):
        run_c(chip, "void (*volatile zeros)(void) = (void (*)(void))machine_psram; zeros()")
    with pytest.raises(EsptgptError, match="did not finish"):
        run_program(chip, build_c(chip, "for (;;) machine_read(1000)"), patience=0.2)


@pytest.mark.parametrize(("chip", "psram_mb"), [("esp32", 0), ("esp32s3", 2), ("esp32c3", 0)])
def test_the_firmware_gets_the_board_s_memory_and_no_more(chip, psram_mb, tmp_path):
    require_chip(chip)
    random_file().save(path := tmp_path / "a, b" / "model")
    file, board = ModelFile.read(path), Board(chip, psram_mb=psram_mb)
    with boot(emulator_command(file, plan_file(file, board))) as client:
        about = client.identity
    assert (about["self_check"], about["rejected_kernels"]) == ("ok", "0")
    assert int(about["sram_bytes"]) == sum(region.size for region in CHIPS[chip].sram)
    assert int(about["psram_bytes"]) == sum(region.size for region in board.regions if region.kind == "psram")


def test_missing_tools_are_named_with_a_way_to_get_them(monkeypatch, tmp_path):
    for name in ("PATH", "ESPTGPT_CACHE", "PLATFORMIO_CORE_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    assert not toolchain.available("esp32")
    with pytest.raises(EsptgptError, match="toolchain-xtensa-esp-elf"):
        toolchain.compiler("esp32")
    with pytest.raises(EsptgptError, match=r"qemu-system-riscv32 .* scripts/install-emulators"):
        toolchain.qemu("esp32c3")

    espressif = tmp_path / "packages" / "toolchain-riscv32-esp" / "bin" / "riscv32-esp-elf-gcc"
    for compiler in (espressif, tmp_path / "riscv64-unknown-elf-gcc"):
        compiler.parent.mkdir(parents=True, exist_ok=True)
        compiler.touch(0o755)
    assert toolchain.compiler("esp32c3") == espressif
