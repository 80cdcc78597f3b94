"""What each instruction of a program reads and writes, and how long its result takes."""

import re
import struct
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile

from esptgpt.core.speed import PIPELINES, Pipeline
from esptgpt.device import toolchain

LINE = re.compile(r" *(?P<address>[0-9a-f]+):\t(?P<code>[0-9a-f ]+)\t(?P<text>[^<(#]*(?:\(\w+\))?)")
FUNCTION = re.compile(r"[0-9a-f]+ <([^>.]+)")
REGISTER = re.compile(r"\b(?:[afmq]\d+|sp|[st]\d+|ra|gp|tp)\b")

# Mnemonics of both instruction sets. By default the first register is written, and the others are read.
BRANCH = re.compile(r"b[a-z]+(\.n)?$|j|call|ret")
WRITES_NOTHING = re.compile(r"b[a-z]+(\.n)?$|jx|jr|callx|loop|s(8|16|32)i|s[bhw]$|ss[ailrx]|w[su]r|ee\.vst")
READS_ALL = re.compile(r"mov(eqz|nez|ltz|gez|[ft])|ee\.(movi\.32\.q|vunzip)")
LOAD = re.compile(r"l(8ui|16[su]i|32[ir]|s[ix]p?|[bh]u?|w|dinc|ddec)(\.n)?$|ee\.(v?ld)")
PRODUCT = re.compile(r"mul(l|[su]*h[su]*|16[su])?$|ee\.(vmul|srs)|u?mul[as]?\.[ad]{2}")
DIVISION = re.compile(r"(quo|rem|div)[su]?$")
ACCUMULATOR = re.compile(r"u?mul[as]?\.[ad]{2}|ee\.vmulas")
READS_ACCUMULATOR = re.compile(r"rsr\.acc|rur\.q?acc|ee\.srs")


@dataclass(frozen=True)
class Instruction:
    function: str
    text: str
    size: int
    branches: bool
    reads: frozenset[str]
    delays: dict[str, int]  # For each register written, the cycles lost by using it at once.
    extra_cycles: int


def disassemble(chip: str, program: Path) -> dict[int, Instruction]:
    """By address. A modelled instruction stands in place of its jump, and its detour is left out."""
    modelled, detours = _modelled_instructions(program)
    instructions, function = {}, ""
    for line in toolchain.run_tool(toolchain.binary_tool(chip, "objdump"), "-dz", "-j.text", program).splitlines():
        if label := FUNCTION.match(line):
            function = label[1]
        elif (match := LINE.match(line)) and (address := int(match["address"], 16)) not in detours:
            size = len(match["code"].replace(" ", "")) // 2
            instructions[address] = describe(modelled.get(address, match["text"]), PIPELINES[chip], function, size)
    return instructions


def describe(text: str, pipeline: Pipeline, function: str = "", size: int = 3) -> Instruction:
    mnemonic, _, operands = text.replace("\t", " ").strip().partition(" ")
    registers = ["a1" if name == "sp" else name for name in REGISTER.findall(operands)]
    delays = {}
    if re.search(r"\.ld(inc|dec|\.)", mnemonic):  # A load on the side comes first, with its address.
        delays[registers[0]] = pipeline.load_delay
        registers, address = registers[2:], registers[1:2]
    else:
        address = []

    written = [] if WRITES_NOTHING.match(mnemonic) else registers[:1]
    reads = registers if READS_ALL.match(mnemonic) else registers[len(written) :]
    if ACCUMULATOR.match(mnemonic):  # These chain freely; only taking the sum out has to wait.
        written, reads = ["sum"], registers
    if READS_ACCUMULATOR.match(mnemonic):
        reads = [*reads, "sum"]
    kinds = ((LOAD, pipeline.load_delay), (PRODUCT, pipeline.product_delay))
    delays |= dict.fromkeys(written, next((delay for kind, delay in kinds if kind.match(mnemonic)), 0))
    extra_cycles = pipeline.division_cycles - 1 if DIVISION.match(mnemonic) else 0
    branches = bool(BRANCH.match(mnemonic))
    return Instruction(function, text.strip(), size, branches, frozenset(reads + address), delays, extra_cycles)


def _modelled_instructions(program: Path) -> tuple[dict[int, str], set[int]]:
    """Reads the records that modelled.inc leaves."""
    with program.open("rb") as file:
        section = ELFFile(file).get_section_by_name(".modelled")
        records = re.findall(rb"(?s)(.{16})([^\0]*)\0", section.data() if section else b"")
    texts, detours = {}, set()
    for addresses, text in records:
        site, way_back, start, end = struct.unpack("<4I", addresses)
        texts[site] = text.decode()
        detours |= {way_back, *range(start, end)}
    return texts, detours
