"""A board on a serial port: esp32-mock-bootloader for esptool, and the virtual board run from that same flash."""

import json
import os
import select
import socket
import struct
import subprocess
import tempfile
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

from esp32_mock_bootloader import server
from fake_ports import BANNER, pseudo_terminal, wait_for_close
from filelock import FileLock
from stand_in_images import app_image, payload_of, table_image

from esptgpt import codegen
from esptgpt.codegen.rendering import write_changed
from esptgpt.core import native
from esptgpt.core.boards import CHIPS
from esptgpt.core.files import cache_folder

SECTOR = 0x1000
SYNC, HELLO = b"\xc0\x00\x08\x24\x00", b"\x03/hello "


class Flash(server.FlashImage):
    """Erases sectors before it writes them, as a real one does, and keeps a journal of both."""

    def __init__(self):
        super().__init__()
        self.journal = []
        self.bytes_until_cut = float("inf")

    def put(self, offset, data):
        self.data[offset : offset + len(data)] = data

    def begin_plain(self, payload):
        size, _, _, self.position = struct.unpack_from("<4I", payload)
        self.erased, self.end = self.position, self.position + size

    def begin_defl(self, payload):
        super().begin_defl(payload)
        self.begin_plain(payload)

    def write_plain_block(self, payload):
        self._program(payload[16:])

    def write_defl_block(self, payload):
        self._program(self._decompressor.decompress(payload[16:]))

    def _program(self, data):
        data = data[: self.end - self.position]
        for start in range(0, len(data), 256):
            page = data[start : start + 256]
            while self.erased < self.position + len(page):
                self._change(self.erased, b"\xff" * SECTOR)
                self.erased += SECTOR
            self._change(self.position, page)
            self.position += len(page)
            self.bytes_until_cut -= len(page)
            if self.bytes_until_cut <= 0:
                raise ConnectionAbortedError

    def _change(self, offset, data):
        self.journal.append((offset, data))
        self.put(offset, data)


class PatientConnection(server.BootloaderConnection):
    def set_timeout(self, timeout):
        """The mock's 50 ms would fail a read on a busy machine."""


class FakeBoard:
    """A pseudo-terminal has no reset line, so it restarts when it hears esptool's or the monitor's first words."""

    def __init__(self, chip="esp32"):
        self.chip, self.flash = chip, Flash()
        self.takes_flash_mode = lambda sdkconfig: True

    def __enter__(self):
        self._stack, self._unplugged = ExitStack(), threading.Event()
        terminal = self._stack.enter_context(pseudo_terminal())
        self.port = terminal.name
        (wire := threading.Thread(target=self._carry, args=[terminal.master])).start()
        self._stack.callback(wire.join)
        return self

    def __exit__(self, *_):
        self._unplugged.set()
        self._stack.close()

    def install_other_firmware(self, name="blink"):
        rows = [("nvs", "data", 0x9000, 0x6000), ("factory", "app", 0x10000, 0x100000)]
        self.flash.put(0, (name.encode() * 0x100000)[:0x200000])
        self.flash.put(0x8000, table_image(rows))
        self.flash.put(0x10000, app_image(name))

    def _carry(self, master):
        programs = {SYNC: self._run_bootloader, HELLO: self._run_firmware}
        greeting, chip, outgoing = None, None, b""
        while not self._unplugged.is_set():
            readable, writable, _ = select.select([master, *[chip] * bool(chip)], [master] * bool(outgoing), [], 0.05)
            if writable:
                outgoing = outgoing[os.write(master, outgoing[:1024]) :]
            if chip in readable:
                outgoing += chip.recv(65536)
            if master in readable:
                data = os.read(master, 65536)
                heard = next((words for words in programs if words in data), greeting)
                if heard != greeting or SYNC in data:
                    if chip:
                        chip.close()
                    (chip, inside), greeting, outgoing = socket.socketpair(), heard, b""
                    threading.Thread(target=self._run, args=[programs[heard], inside], daemon=True).start()
                    data = data[data.index(heard) :]
                if chip:
                    chip.sendall(data)
        if chip:
            chip.close()

    def _run(self, program, connection):
        with connection, suppress(OSError):
            program(connection)
            wait_for_close(connection)

    def _run_bootloader(self, connection):
        link = PatientConnection(connection.dup())
        try:
            server.handle_client(link, threading.Event(), self.chip, exit_on_disconnect=True, flash=self.flash)
        except ConnectionAbortedError:
            self.flash.bytes_until_cut = float("inf")
            connection.sendall(b"noise from a loose cable")

    def _run_firmware(self, connection):
        connection.sendall(b"# esptgpt is checking its model...\r\n")  # Buys the time to compile it.
        with tempfile.TemporaryDirectory() as folder:
            if command := self.boot_command(Path(folder)):
                subprocess.run(command, stdin=connection, stdout=connection, check=False)
            else:
                connection.sendall((BANNER + b"invalid header: 0xffffffff\r\n") * 5)

    def boot_command(self, folder):
        """The virtual board with the headers and the model that the flash holds; None if a real one would not boot."""
        flash = bytes(self.flash.data)
        loader, app = payload_of(flash[CHIPS[self.chip].bootloader_offset : 0x8000]), payload_of(flash[0x10000:0x20000])
        entries = struct.iter_unpack("<4xII16s4x", flash[0x8000:0x8C00])
        places = {name.rstrip(b"\0"): slice(offset, offset + size) for offset, size, name in entries}
        if not loader or not app or b"model" not in places or not self.takes_flash_mode(loader.decode()):
            return None
        (folder / "partition").write_bytes(flash[places[b"model"]])
        (headers := cache_folder() / "virtual" / "fake").mkdir(parents=True, exist_ok=True)
        with FileLock(headers / "lock"):
            write_changed(headers, {name: text.encode() for name, text in json.loads(app).items()})
            program = native.build("board", codegen.pc_sources(), include=[*codegen.include_folders(), headers])
        return [str(program), str(folder / "partition")]
