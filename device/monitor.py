"""Connecting to whatever was flashed."""

from collections.abc import Iterator
from contextlib import contextmanager

from esptgpt.core.errors import EsptgptError
from esptgpt.device import ports, records
from esptgpt.device.client import Client
from esptgpt.device.observer import NOBODY, Observer
from esptgpt.device.simulated import SIMULATED_PORTS, boot


@contextmanager
def connect(port: str | None = None, *, baud: int = ports.BAUD, observer: Observer = NOBODY) -> Iterator[Client]:
    """A client for a serial port, "virtual" or "qemu"; by default, for what was last flashed.

    A simulated board runs only as long as the block does.
    """
    flashed = records.recall(port)
    if flashed and flashed.command:
        with boot(flashed.command, observer) as client:
            yield client
        return
    if port in SIMULATED_PORTS:
        raise EsptgptError(f"Nothing is flashed to {SIMULATED_PORTS[port]} yet.", f"Run `esptgpt flash --port {port}`.")
    with Client(port or _likely_port(flashed), baud=baud, observer=observer) as client:
        yield client


def _likely_port(flashed: records.Flashed | None) -> str:
    if flashed and not flashed.usb_identity:
        return flashed.port
    if flashed:  # Names change from one plugging to the next.
        return ports.port_with_identity(flashed.usb_identity, flashed.port) or ports.find_port()
    try:
        return ports.find_port()  # The board may have been flashed from another PC.
    except EsptgptError as error:
        raise EsptgptError(
            f"Nothing has been flashed yet. {error.cause}",
            "Run `esptgpt flash` (without a board, `esptgpt flash --port virtual`), or give --port.",
        ) from error
