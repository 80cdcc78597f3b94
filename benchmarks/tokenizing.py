"""How fast the tokenizer learns and encodes, on one thread, beside tiktoken with the same vocabulary.

python benchmarks/tokenizing.py TEXT...
"""

import sys
import timeit
from functools import partial
from pathlib import Path

import tiktoken

from esptgpt.core.tokenizer_learning import learn_bpe

GPT2_WORDS = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"


def measure(path: Path, vocab: int) -> str:
    text = path.read_text("utf-8")
    megabytes = len(text.encode()) / 1e6
    learning = min(timeit.repeat(partial(learn_bpe, [text], vocab), number=1, repeat=3))
    tokenizer = learn_bpe([text], vocab)
    ranks = {piece: token for token, piece in enumerate(tokenizer.pieces)}
    peer = tiktoken.Encoding("same", pat_str=GPT2_WORDS, mergeable_ranks=ranks, special_tokens={})
    ours, theirs = (
        megabytes / min(timeit.repeat(partial(encode, text), number=1, repeat=3))
        for encode in (tokenizer.encode, peer.encode_to_numpy)
    )
    density = megabytes * 1e6 / len(tokenizer.encode(text))
    cells = [path.name, f"{vocab:,}", f"{density:.2f}", f"{len(tokenizer.to_bytes()):,}", f"{learning:.2f}"]
    return f"| {' | '.join(cells)} | {ours:.0f} | {theirs:.0f} |"


if __name__ == "__main__":
    print("| Text | Tokens | Bytes a token | Section, bytes | Learning, s | Encoding, MB/s | tiktoken, MB/s |")
    print("|---" * 7 + "|")
    for name in sys.argv[1:]:
        for size in (512, 4096):
            print(measure(Path(name), size))
