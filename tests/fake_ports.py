"""Ports for the boards that tests play, and an observer that keeps what it is told."""

import os
import socket
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from esptgpt.device.observer import Observer

BANNER = b"ets Jul 29 2019 12:21:46\r\n\r\nrst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)\r\n"


class Notebook(Observer):
    def __init__(self):
        self.notes = []

    def note(self, message):
        self.notes.append(message)


@contextmanager
def pseudo_terminal():
    tty = pytest.importorskip("tty", reason="needs pseudo-terminals")
    master, slave = os.openpty()
    tty.setraw(slave)
    os.set_blocking(master, False)
    try:
        yield SimpleNamespace(master=master, name=os.ttyname(slave))
    finally:
        os.close(slave)
        os.close(master)


def wait_for_close(connection):
    while connection.recv(4096):
        pass


@contextmanager
def serving(serve):
    """Call `serve` with each connection in turn; gives the URL."""

    def accept():
        with suppress(OSError):
            while True:
                connection, _ = listener.accept()
                with connection, suppress(OSError):
                    serve(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield f"socket://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            with suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
