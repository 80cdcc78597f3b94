"""Finding a board's serial port, and opening it without disturbing the board."""

import re
import sys
import threading
from contextlib import suppress

import serial
from esp_pylib import serial_reset
from serial.tools.list_ports import comports
from serial.tools.list_ports_common import ListPortInfo

from esptgpt.core.errors import EsptgptError

BAUD = 115200
_MOMENT = 0.02

# By USB vendor.
_BRIDGES = {0x10C4: "CP210x", 0x1A86: "CH340 or CH9102", 0x0403: "FTDI", 0x303A: "Espressif native USB"}

_DRIVERS = {
    "win32": "Then install the driver for the small chip beside the USB socket: CP210x from silabs.com, or CH340 "
    "(CH341SER) or CH9102 (CH343SER) from wch-ic.com. Device Manager shows which one is missing.",
    "darwin": "Then allow the accessory in System Settings, and install the driver for the small chip beside the USB "
    "socket: CH340 or CH9102 (CH34xVCPDriver) from wch-ic.com, or CP210x from silabs.com.",
    "linux": "Then see whether `sudo dmesg` shows the driver (cp210x, ch341 or cdc_acm) taking it. On Ubuntu, brltty "
    "takes CH340 boards for braille displays; WSL needs usbipd.",
}


def find_port() -> str:
    """The port of the one board that is plugged in."""
    usb = [port for port in comports() if port.vid is not None]
    likely = sorted([port for port in usb if port.vid in _BRIDGES] or usb)
    if not likely:
        raise EsptgptError(
            "No board is connected: there is no USB serial port.",
            f"Try another cable, since many only charge. {_DRIVERS.get(sys.platform, _DRIVERS['linux'])}\n"
            "Without a board, use `--port virtual`.",
        )
    if len(likely) > 1:
        choices = ", ".join(f"{port.device} ({_BRIDGES.get(port.vid or 0, port.description)})" for port in likely)
        raise EsptgptError(f"There are {len(likely)} serial ports: {choices}.", "Choose one with --port.")
    return likely[0].device


def usb_identity(name: str) -> str | None:
    """What stays the same when a device comes back under another name."""
    port = _listed(name)
    return _identity(port) if port and port.vid is not None else None


def port_with_identity(identity: str | None, old_name: str) -> str | None:
    """On macOS, a bridge with two drivers has two names at once."""
    names = [port.device for port in comports() if _identity(port) == identity] if identity else []
    return old_name if old_name in names else names[0] if len(names) == 1 else None


def open_port(name: str, baud: int = BAUD) -> serial.Serial:
    """A device or a pyserial URL."""
    try:
        port = serial.serial_for_url(name, baud, timeout=_MOMENT, exclusive=True, do_not_open=True)
        # RTS alone holds the chip in reset. So open with both lines asserted, and release RTS first.
        port.dtr = port.rts = True
        if "://" not in name:
            port.write_timeout = 1  # Native USB takes bytes only as fast as the firmware reads them, if it ever does.
        port.open()
    except Exception as error:  # Besides its own errors, pyserial lets through those of termios.
        raise explain_unopened(name, str(error)) from error
    with suppress(OSError):  # A pseudo-terminal has no modem lines.
        port.rts = False
        port.dtr = _drives_rts_itself(name)
    return port


def read_some(port: serial.Serial) -> bytes:
    """All that has arrived, as soon as anything has; nothing after a moment's silence."""
    if not (first := port.read(1)) or not _is_socket(port):
        return first + port.read(port.in_waiting)
    port.timeout = 0  # A socket cannot say how much is waiting. On a real port this would reprogram the UART.
    rest = port.read(65536)
    port.timeout = _MOMENT
    return first + rest


def close_port(port: serial.Serial, *, discard: bool = False) -> None:
    """Unless what is unsent is discarded, Linux waits half a minute for a deaf board to take it."""
    if discard:
        with suppress(Exception):
            port.reset_output_buffer()
    if _is_socket(port):
        threading.Thread(target=port.close, daemon=True).start()  # pyserial sleeps 0.3 s after closing one.
    else:
        with suppress(OSError):
            port.close()


def reset_board(port: serial.Serial) -> None:
    with suppress(OSError):
        serial_reset.hard_reset(port, flow_control=_drives_rts_itself(port.port or ""))


def explain_unopened(name: str, complaint: str) -> EsptgptError:
    """From pyserial's words, which esptool passes on too. Windows calls a busy port a PermissionError."""
    if re.search(r"Errno 16|exclusively lock|PermissionError", complaint):
        return EsptgptError(
            f"{name} is busy.", "Close the program that has it open, such as a serial monitor or the Arduino IDE."
        )
    if "Errno 13]" in complaint:
        return EsptgptError(
            f"You are not permitted to use {name}.",
            "Join its group with `sudo usermod -aG dialout $USER` (uucp on Arch), then log out and in again.",
        )
    if re.search(r"Errno 2\]|FileNotFoundError", complaint):
        present = ", ".join(port.device for port in sorted(comports()) if port.vid is not None)
        return EsptgptError(
            f"There is no port {name}.",
            f"Use --port with {present}." if present else "Plug the board in, or use `--port virtual` without one.",
        )
    return EsptgptError(
        f"{name} cannot be opened as a serial port: {complaint}",
        "Unplug the board and plug it in again. --port is a name such as /dev/ttyUSB0 or COM3, virtual or qemu.",
    )


def _is_socket(port: serial.Serial) -> bool:
    return (port.port or "").startswith("socket://")


def _listed(name: str) -> ListPortInfo | None:
    return None if "://" in name else next((port for port in comports(True) if port.device == name), None)


def _identity(port: ListPortInfo) -> str:
    return f"{port.vid}:{port.pid}:{port.serial_number}:{port.location}"


def _drives_rts_itself(name: str) -> bool:
    """A CP2102C does, which resets the chip unless DTR stays asserted."""
    port = _listed(name)
    return port is not None and serial_reset.uses_hardware_flow_control((port.vid, port.pid))
