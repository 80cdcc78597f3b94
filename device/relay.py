"""A program that stands in for a USB cable: `python relay.py COMMAND...`.

It prints the number of a loopback port, and joins whoever connects there, one at a time, to the standard input and
output of COMMAND. It ends COMMAND when its own standard input closes, which happens however its parent dies.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress

_CHUNK = 65536


class Relay:
    def __init__(self, command: list[str]) -> None:
        self._board = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self._server = socket.create_server(("127.0.0.1", 0))
        self._client: socket.socket | None = None

    def run(self) -> None:
        print(self._server.getsockname()[1], flush=True)
        for job in (self._carry_input, self._carry_output, self._outlive_parent):
            threading.Thread(target=job, daemon=True).start()
        self._board.wait()

    def _carry_input(self) -> None:
        assert self._board.stdin
        while True:
            client, _ = self._server.accept()
            with client, suppress(OSError):
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._client = client
                while data := client.recv(_CHUNK):
                    self._board.stdin.write(data)
            self._client = None

    def _carry_output(self) -> None:
        """As on a wire, what is sent with nobody listening is lost."""
        assert self._board.stdout
        while data := self._board.stdout.read(_CHUNK):
            if client := self._client:
                with suppress(OSError):
                    client.sendall(data)

    def _outlive_parent(self) -> None:
        os.read(sys.stdin.fileno(), 1)
        self._board.kill()


if __name__ == "__main__":
    Relay(sys.argv[1:]).run()
