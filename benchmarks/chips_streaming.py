"""What a model too large for SRAM reads from flash, on an emulated ESP32 with 16 MB of it and no PSRAM.

python benchmarks/chips_streaming.py MODEL
"""

import sys

from esptgpt.core.boards import Board
from esptgpt.core.engine import Engine
from esptgpt.core.folder import ModelFolder
from esptgpt.core.plan import plan_file
from esptgpt.core.sampling import Sampling
from esptgpt.core.speed import FLASH_BYTES_PER_SECOND, predict
from esptgpt.device.bench import bench

TOKENS = 64


def main(model):
    file = ModelFolder.find(model).quantized()
    plan = plan_file(file, Board("esp32", flash_mb=16))
    written = bench(file, plan, TOKENS)
    speed = written.speed
    assert written.text.startswith("".join(Engine(file).generate("", Sampling(tokens=TOKENS, temperature=0))))
    print(f"{file.size:,} bytes in {len(plan.segments)} windows; the text equals the PC's")
    print(f"{speed.instructions_per_token:,.0f} instructions a token")
    print(
        f"{speed.flash_bytes_per_token:,.0f} bytes a token: {speed.flash_bytes_per_token / file.size:.0%} of the file"
    )
    print(f"{speed.estimated_tokens_per_second:.1f} tokens a second, estimated")
    print(f"{predict(plan, TOKENS).estimated_tokens_per_second:.1f} by `plan`")
    print(f"{FLASH_BYTES_PER_SECOND / file.size:.1f} at most, were the whole file read")

    read = bench(file, plan, 1, prompt=written.text, trace=False)
    length = len(file.tokenizer.encode(written.text)) + 1
    share = read.per_token("flash_bytes") / length / speed.flash_bytes_per_token
    print(f"A prompt of {length} tokens reads {share:.0%} of what generating as many does")


if __name__ == "__main__":
    main(*sys.argv[1:])
