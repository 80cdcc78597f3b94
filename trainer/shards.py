"""Tokens on the disk: memory-mapped files of little-endian uint16, beside their tokenizer."""

import hashlib
import json
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from esptgpt.core.errors import EsptgptError
from esptgpt.core.files import write_atomically
from esptgpt.core.tokenizer import Tokenizer
from esptgpt.trainer.passages import MOST_VALIDATION_BYTES, Passage

Tokens = NDArray[np.uint16]
TOKENIZER = "tokenizer.vocab"
_STAMP = ".stamp"
_SHARD_BYTES = 1 << 28
_PROBE_TOKENS = 4096


@dataclass(frozen=True)
class Shards:
    tokenizer: Tokenizer
    training: Sequence[Tokens]
    validation: Tokens

    @classmethod
    def open(cls, files: Sequence[Path], tokenizer: Tokenizer | None = None) -> "Shards":
        """Files with `val` in their names validate; without any, the end of the last one does."""
        beside = files[0].with_name(TOKENIZER)
        if beside.exists():
            own = Tokenizer.from_bytes(beside.read_bytes())
            if tokenizer and tokenizer != own:
                raise EsptgptError(f"{files[0]} holds another tokenizer's tokens.", "Train on the text itself.")
            tokenizer = own
        if tokenizer is None:
            raise EsptgptError(
                f"{files[0]} is taken for tokens, but there is no {TOKENIZER} beside it.",
                "Copy that file from the `tokens` folder of a model, or name the model with --from or --teacher.",
            )
        training = [_map(file) for file in files if "val" not in file.name] or [np.empty(0, np.uint16)]
        held_out = [_map(file)[:MOST_VALIDATION_BYTES] for file in files if "val" in file.name]
        if not held_out:
            kept = len(training[-1]) - min(len(training[-1]) // 10, MOST_VALIDATION_BYTES // 2)
            training[-1], held_out = training[-1][:kept], [training[-1][kept:]]
        shards = cls(tokenizer, training, np.concatenate(held_out)[:MOST_VALIDATION_BYTES])
        shards.check(shards.validation)
        return shards

    @property
    def size(self) -> int:
        return sum(map(len, self.training))

    def check(self, tokens: Tokens) -> Tokens:
        """Shards are too long to check before starting, so whatever is read from them passes through here."""
        if (largest := tokens.max(initial=0)) >= self.tokenizer.vocab:
            raise EsptgptError(
                f"The shards hold token {largest}, but their tokenizer has only {self.tokenizer.vocab}.",
                "Give little-endian uint16 tokens with no header, made by that tokenizer.",
            )
        return tokens

    def sample(self, most: int) -> Tokens:
        """Long runs of training tokens from all over."""
        if self.size <= most:
            return self.check(np.concatenate(self.training))
        stride = -(-self.size * _PROBE_TOKENS // most)
        runs = [shard[at : at + _PROBE_TOKENS] for shard in self.training for at in range(0, len(shard), stride)]
        return self.check(np.concatenate(runs)[:most])

    def digest(self) -> str:
        """Of every token, unless that would delay the start; then of their number and a sample."""
        digest = hashlib.sha256(self.tokenizer.to_bytes() + str(self.size).encode() + self.validation.tobytes())
        for shard in self.training if self.size < 1 << 26 else [self.sample(1 << 20)]:
            digest.update(shard.data)
        return digest.hexdigest()


def cached_shards(
    folder: Path,
    files: Sequence[Path],
    settings: object,
    make_tokenizer: Callable[[], Tokenizer],
    passages: Iterable[Passage],
) -> Shards:
    """Tokenize into `folder`, unless it holds the tokens of these very files, made with these settings."""
    stats = [(str(file.resolve()), file.stat()) for file in files]
    inputs = repr((settings, [(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats]))

    def outputs() -> list[Path]:
        return sorted([*folder.glob("train-*.bin"), *folder.glob("validation.bin"), *folder.glob(TOKENIZER)])

    def stamp() -> bytes:
        made = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in outputs()]
        return json.dumps({"inputs": hashlib.sha256(inputs.encode()).hexdigest(), "outputs": made}).encode()

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):  # Under torchrun, the first process works and the others wait.
        if outputs() and not (folder / _STAMP).exists():
            raise EsptgptError(f"{folder} holds shards of your own.", "Move them, or give --model another folder.")
        (folder / _STAMP).touch()
        if (folder / _STAMP).read_bytes() != stamp():
            tokenizer = make_tokenizer()
            for file in outputs():
                file.unlink()
            _write(folder, _encode_all(tokenizer, passages), tokenizer.start)
            write_atomically(folder / TOKENIZER, tokenizer.to_bytes())
            write_atomically(folder / _STAMP, stamp())
        return Shards.open([file for file in outputs() if file.suffix == ".bin"])


def _map(file: Path) -> Tokens:
    size = file.stat().st_size
    if size % 2:
        raise EsptgptError(f"{file} has an odd number of bytes.", "Give whole files of uint16 tokens.")
    return np.asarray(np.memmap(file, "<u2", "r")) if size else np.empty(0, np.uint16)


def _encode_all(tokenizer: Tokenizer, passages: Iterable[Passage]) -> Iterator[tuple[Tokens, bool]]:
    """In order, on all cores, with only a few passages in memory."""
    boundary = np.array([tokenizer.start], np.uint16)

    def encode(passage: Passage, starts_text: bool) -> tuple[Tokens, bool]:
        first, *others = passage.parts
        later = (tokens for part in others for tokens in (boundary, tokenizer.encode(part)))
        return np.concatenate([tokenizer.encode(first, starts_text), *later]), passage.held_out

    workers = min(os.cpu_count() or 1, 16)
    with ThreadPoolExecutor(workers) as pool:
        waiting: deque[Future[tuple[Tokens, bool]]] = deque()
        starts_text = True
        for passage in passages:
            waiting.append(pool.submit(encode, passage, starts_text))
            starts_text = not passage.parts[-1] and (starts_text or len(passage.parts) > 1)
            if len(waiting) > workers:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)


def _write(folder: Path, runs: Iterable[tuple[Tokens, bool]], start: int) -> None:
    def append(name: str, data: bytes) -> None:
        with (folder / name).open("ab") as file:
            file.write(data)

    written = 0
    for name in ("train-00000.bin", "validation.bin"):
        append(name, start.to_bytes(2, "little"))
    for tokens, held_out in runs:
        append("validation.bin" if held_out else f"train-{written // _SHARD_BYTES:05}.bin", tokens.tobytes())
        written += 0 if held_out else tokens.nbytes
