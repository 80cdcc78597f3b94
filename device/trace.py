"""From QEMU's log of executed instructions to the cycles that a real pipeline would spend on them."""

from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from elftools.elf.elffile import ELFFile
from numpy.typing import NDArray

from esptgpt.core.speed import PIPELINES, Pipeline
from esptgpt.device.disassembly import Instruction, disassemble

CHUNK_BYTES = 1 << 22
CHUNK_INSTRUCTIONS = 1 << 20
LONGEST_DELAY = 2


@dataclass(frozen=True)
class Cost:
    instructions: int
    stalls: int  # Cycles beyond one an instruction.


@dataclass(frozen=True)
class Profile:
    """The cost of each instruction that ran, by address."""

    instructions: dict[int, Instruction]
    costs: dict[int, Cost]

    @property
    def total(self) -> Cost:
        return _sum(list(self.costs.values()))

    def by_function(self) -> dict[str, Cost]:
        """Costliest first. An inlined function counts towards its caller."""
        groups: dict[str, list[Cost]] = {}
        for address, cost in self.costs.items():
            groups.setdefault(self.instructions[address].function, []).append(cost)
        totals = {function: _sum(costs) for function, costs in groups.items()}
        return dict(sorted(totals.items(), key=lambda item: -item[1].instructions))

    def listing(self, function: str) -> str:
        """Address, count, stalls and text of each instruction that ran in it."""
        return "\n".join(
            f"{address:8x} {cost.instructions:9} {cost.stalls:9}  {self.instructions[address].text}"
            for address, cost in self.costs.items()
            if self.instructions[address].function == function
        )


def traced_range(program: Path) -> str:
    """For QEMU's -dfilter: the code that a real chip would run too."""
    with program.open("rb") as file:
        text = ELFFile(file).get_section_by_name(".text")
        assert text
        return f"{text['sh_addr']:#x}+{text['sh_size']:#x}"


def read_trace(log: IO[bytes]) -> tuple[NDArray[np.uint32], str]:
    """The addresses in a log of `exec`, and the start of anything else that QEMU had to say."""
    parts, complaints, rest = [np.empty(0, np.uint32)], b"", b""
    while chunk := log.read(CHUNK_BYTES):
        whole, newline, rest = (rest + chunk).rpartition(b"\n")
        parts.append(_addresses(np.frombuffer(whole + newline, np.uint8)))
        if not complaints and not whole.startswith(b"Trace"):
            complaints = whole[:1000]
    addresses = np.concatenate(parts)
    stopped = addresses == 0
    return addresses[~(stopped | np.roll(stopped, -1))], complaints.decode(errors="replace")


def _addresses(text: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """Of lines like `Trace 0: 0x7f00 [00000000/00100e20/00000000/ff020201] name`; 0 takes the line before back."""
    starts = np.flatnonzero(text == ord("\n"))
    starts = np.concatenate([[0], starts[:-1] + 1])[: len(starts)]
    starts = starts[np.isin(text[starts], list(b"TS"))]  # `Stopped execution`: the block was logged, but did not run.
    traced = text[starts] == ord("T")
    slashes = np.flatnonzero(text == ord("/"))
    ends = slashes[np.searchsorted(slashes, starts[traced]) + 1]
    addresses = np.zeros(len(starts), np.uint32)
    addresses[traced] = np.frombuffer(bytes.fromhex(text[ends[:, None] + np.arange(-8, 0)].tobytes().decode()), ">u4")
    return addresses


def profile(chip: str, program: Path, trace: NDArray[np.uint32]) -> Profile:
    """Replays a trace through an in-order pipeline that issues one instruction a cycle."""
    known = disassemble(chip, program)
    costs: dict[int, Cost] = {}
    for start in range(0, len(trace), CHUNK_INSTRUCTIONS):
        for address, cost in _replay(trace[start : start + CHUNK_INSTRUCTIONS], known, PIPELINES[chip]).items():
            costs[address] = _sum([cost, costs.get(address, Cost(0, 0))])
    return Profile(known, dict(sorted(costs.items())))


def _replay(trace: NDArray[np.uint32], known: dict[int, Instruction], pipeline: Pipeline) -> dict[int, Cost]:
    addresses, order = np.unique(trace[np.isin(trace, list(known))], return_inverse=True)
    ran = [known[address] for address in addresses.tolist()]

    # Where the next instruction is not the one after, a branch was taken or a hardware loop repeated, which is free.
    ends = addresses + np.array([instruction.size for instruction in ran], np.uint32)
    taken = np.array([instruction.branches for instruction in ran], bool)[order]
    taken[:-1] &= ends[order[:-1]] != addresses[order[1:]]
    stalls = np.array([instruction.extra_cycles for instruction in ran], np.int8)[order]
    stalls += taken * np.int8(pipeline.branch_delay)

    # A result is waited for once: time lost between its maker and its user counts towards the delay.
    for distance in range(1, LONGEST_DELAY + 1):
        pairs, which = np.unique(order[:-distance] * len(ran) + order[distance:], return_inverse=True)
        delays = [_delay(ran[pair // len(ran)], ran[pair % len(ran)]) for pair in pairs.tolist()]
        wait = np.array(delays, np.int8)[which] - np.int8(distance - 1)
        for between in range(distance):
            wait -= stalls[between : len(stalls) - distance + between]
        stalls[distance - 1 : -1] += np.maximum(wait, 0)

    totals = zip(np.bincount(order).tolist(), np.bincount(order, stalls).astype(int).tolist(), strict=True)
    return {address: Cost(*total) for address, total in zip(addresses.tolist(), totals, strict=True)}


def _delay(maker: Instruction, user: Instruction) -> int:
    return max((delay for register, delay in maker.delays.items() if register in user.reads), default=0)


def _sum(costs: list[Cost]) -> Cost:
    return Cost(sum(cost.instructions for cost in costs), sum(cost.stalls for cost in costs))
