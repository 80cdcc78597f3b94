"""The device that trains, and the other processes when torchrun started several."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace

import torch
from torch import distributed

from esptgpt.core.errors import EsptgptError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype  # Of the activations; weights are kept in float32.
    threads: int
    rank: int = 0
    processes: int = 1

    def __str__(self) -> str:
        names = {"cpu": f"CPU, {self.threads} thread{'s' * (self.threads > 1)}", "mps": "Apple GPU"}
        name = names.get(self.device.type) or torch.cuda.get_device_name(self.device)
        several = f", {self.processes} processes" if self.processes > 1 else ""
        return f"{name}, {str(self.dtype).removeprefix('torch.')}{several}"

    @property
    def leads(self) -> bool:
        """Only one process reports and saves."""
        return self.rank == 0

    @property
    def operations_per_second(self) -> float:
        """A guess for sizing a model. Timing the machine instead would let its load change the shape."""
        one_core = 2.6e11 if self.dtype == torch.bfloat16 else 0.8e11
        one_process = {"cuda": 1e13, "mps": 1e12}.get(self.device.type, one_core * min(self.threads, 16) ** 0.6)
        return one_process * self.processes

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.dtype) if self.dtype == torch.bfloat16 else nullcontext()

    def holds(self, size: int) -> bool:
        """Whether this many bytes of tokens belong on the device."""
        if self.device.type == "cuda":
            return size < torch.cuda.mem_get_info(self.device)[0] // 4
        return self.device.type == "mps" and size < 1 << 28

    def send(self, tensor: torch.Tensor) -> torch.Tensor:
        """To the device, without waiting for the work that is queued there."""
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def agree(self, *values: float) -> list[float]:
        """The largest of each value over all processes, so that they all take the same decisions."""
        if self.processes == 1:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX)
        return shared.tolist()


def local_hardware(name: str | None) -> Hardware:
    """The device of that name, or else the fastest, for this process alone."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = name or next(kind for kind, found in present.items() if found)
    if not present[name]:
        raise EsptgptError(f"PyTorch finds no {name} device here.", "Leave out --device.")
    device = torch.device(name)
    if name == "cuda":
        device = torch.device(name, int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    dtype = torch.bfloat16 if _has_fast_bfloat16(device) else torch.float32
    # Once it has seen a block this large freed, glibc keeps freed tensors instead of faulting them in at every step.
    torch.empty(31 << 20, dtype=torch.uint8)
    return Hardware(device, dtype, torch.get_num_threads())


@contextmanager
def open_hardware(name: str | None) -> Iterator[Hardware]:
    """Joined with the other processes, if torchrun started several."""
    own = local_hardware(name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield own
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if own.device.type == "cuda" else "gloo")
    try:
        yield replace(own, rank=distributed.get_rank(), processes=distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.backends.mkldnn.is_available() and torch.cpu._is_avx512_bf16_supported()
