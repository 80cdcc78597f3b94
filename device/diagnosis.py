"""What is wrong with a board, from what it printed instead of an answer."""

import re
from typing import Literal

from esptgpt.core.errors import EsptgptError

Symptom = Literal[
    "brownout",
    "crash",
    "boot loop",
    "download mode",
    "baud",
    "garbled",
    "foreign",
    "silent",
    "unplugged",
    "fault",
    "out of memory",
]

_BOOT = re.compile(r"rst:0x[0-9a-f]+")
_PANIC = re.compile(r"(Guru Meditation Error|abort\(\) was called|assert failed|A stack overflow).*")
_BROWNOUT = re.compile(r"Brownout detector|BROWN_?OUT")
_NO_APP = re.compile(r"invalid header|flash read err|No bootable app|csum err|Checksum failed|Image hash failed")
_BOOTS_OF_A_LOOP = 4  # Opening the port may cause one, and our own reset another.


class BoardTrouble(EsptgptError):
    """The board is there, or was, but does not do its job."""

    def __init__(self, symptom: Symptom, cause: str, next_step: str) -> None:
        super().__init__(cause, next_step)
        self.symptom = symptom


def shows_reset(noise: str) -> bool:
    return bool(_BOOT.search(noise))


def is_hopeless(noise: str) -> bool:
    """Whether waiting any longer is pointless."""
    return "waiting for download" in noise or len(_BOOT.findall(noise)) >= _BOOTS_OF_A_LOOP


def explain_reset(noise: str, reason: str = "") -> BoardTrouble | None:
    """Why the board restarted, if not by someone's wish. `reason` is the firmware's own word for it."""
    if reason == "brownout" or _BROWNOUT.search(noise):
        return BoardTrouble(
            "brownout",
            "The board's supply voltage dropped and it restarted (a brownout).",
            "Use a shorter or thicker cable, another USB socket or a powered hub.",
        )
    if (panic := _PANIC.search(noise)) or reason in ("panic", "watchdog"):
        return BoardTrouble(
            "crash",
            f"The firmware crashed (a panic): {panic[0].strip()[:200] if panic else f'a {reason} reset.'}",
            "Run `esptgpt flash --flash-mode dio40`. If it still crashes, please report it with this message.",
        )
    return None


def garbled_reply() -> BoardTrouble:
    return BoardTrouble("garbled", "The board's reply was garbled on its way.", "Try another cable or USB socket.")


def boot_loop() -> BoardTrouble:
    return BoardTrouble(
        "boot loop",
        "The board is in a boot loop: it restarts before its firmware runs.",
        "Run `esptgpt flash --flash-mode dio40`, and disconnect anything from its pins.",
    )


def diagnose(port: str, baud: int, noise: str) -> BoardTrouble:
    """Why nothing answered the hello."""
    if "waiting for download" in noise:
        return BoardTrouble(
            "download mode",
            "The board is in download mode, so its firmware is not running.",
            "Let go of BOOT, disconnect anything from GPIO0 (GPIO9 on a C3), and press EN or RST.",
        )
    if trouble := explain_reset(noise):
        return trouble
    if _NO_APP.search(noise):
        return BoardTrouble(
            "boot loop",
            "The board is in a boot loop: it finds no whole firmware, as after an erase or an interrupted upload.",
            "Run `esptgpt flash` again.",
        )
    if is_hopeless(noise):
        return boot_loop()
    # The ROM's banner is at 115200 baud, whatever the firmware that it starts uses.
    said = re.split(r"entry 0x[0-9a-f]+", noise)[-1].strip()
    garbled = sum(letter == "\ufffd" or not (letter.isprintable() or letter in "\n\t\x1b") for letter in said)
    if garbled >= 8 and garbled > len(said) / 4:
        return BoardTrouble(
            "baud",
            f"What comes from {port} is garbled: the board is not sending at {baud} baud.",
            "esptgpt's firmware uses 115200. Run `esptgpt flash` to install it, or correct --baud.",
        )
    if noise.strip():
        last_words = f" It says: {said.splitlines()[-1][:80]!r}." if said else ""
        return BoardTrouble(
            "foreign",
            f"The board on {port} runs other firmware than esptgpt's.{last_words}",
            "Run `esptgpt flash`, which saves that firmware before replacing it.",
        )
    return BoardTrouble(
        "silent",
        f"Nothing answers on {port}.",
        "Press the board's EN or RST button and try again. If it has two USB sockets, try the other.",
    )
