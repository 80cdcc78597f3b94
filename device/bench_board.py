"""Timing a real board, beside what was estimated for it."""

from contextlib import suppress
from dataclasses import dataclass, replace

from esptgpt.core.boards import MB, PSRAM_SIZES_MB, BoardChoice
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder, ModelName, shipped_models
from esptgpt.core.plan import plan_file
from esptgpt.core.speed import Speed, predict
from esptgpt.device.bench import require_token_count
from esptgpt.device.monitor import connect
from esptgpt.device.observer import NOBODY, Observer

SLOWEST_TOKEN_SECONDS = 5


@dataclass(frozen=True)
class Measurement:
    identity: dict[str, str]  # The board's [hello].
    tokens: int
    tokens_per_second: float
    flash_bytes_per_token: float
    flash_bytes_per_second: float | None
    estimate: Speed | None  # Only for a chip that holds the folder's model, or a ready-made one.


def bench_board(
    port: str | None = None,
    tokens: int = 256,
    model: ModelName = None,
    board: BoardChoice | None = None,
    observer: Observer = NOBODY,
) -> Measurement:
    """Has the firmware time itself, with whatever model it holds."""
    require_token_count(tokens)
    folders = [ModelFolder.find(name) for name in (model, *shipped_models())]
    with connect(port, observer=observer) as client:
        observer.progress(f"Timing {tokens:,} tokens")
        record, identity = client.command(f"/bench {tokens}", tokens * SLOWEST_TOKEN_SECONDS), client.identity
    if "tokens_per_second" not in record or record["reason"] != "limit":
        raise EsptgptError("The board did not finish a timed run.", "Close any other terminal, and try again.")
    bandwidth = None if identity["port"] == "pc" else record.get("flash_bytes_per_second")  # A PC has no flash.
    return Measurement(
        identity,
        tokens,
        tokens_per_second=float(record["tokens_per_second"]),
        flash_bytes_per_token=int(record["flash_bytes"]) / tokens,
        flash_bytes_per_second=float(bandwidth) if bandwidth else None,
        estimate=_estimate(identity, tokens, folders, board or BoardChoice()),
    )


def _estimate(identity: dict[str, str], tokens: int, folders: list[ModelFolder], choice: BoardChoice) -> Speed | None:
    if identity["port"] == "pc":
        return None
    psram_mb = next(size for size in PSRAM_SIZES_MB if size * MB >= int(identity["psram_bytes"]))
    for folder in folders:
        with suppress(EsptgptError):  # A folder that has changed since must not cost the measurement.
            file = folder.quantized(int(identity["bits"]))
            if file.checksum == int(identity["model"], 16):
                board = replace(choice, name=identity["chip"], psram_mb=psram_mb).resolve(folder.board())
                return predict(plan_file(file, board, int(identity["context"])), tokens)
    return None
