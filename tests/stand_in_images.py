"""Stands in for ESP-IDF's build. The images carry the project's generated files, for fake_board.py to run."""

import csv
import json
import random
import re
import struct
import zlib

END = b"end of the stand-in"


def app_image(project_name, payload=b"", size=40_000):
    descriptor = struct.pack("<I12x32x32s", 0xABCD5432, project_name.encode())
    body = bytes(32) + descriptor + struct.pack("<I", len(payload)) + payload
    body += random.Random(body).randbytes(size - len(body) - len(END) - 4)
    return body + struct.pack("<I", zlib.crc32(body)) + END


def payload_of(flash):
    """Of the image that `flash` starts with; None unless it is whole."""
    end = flash.find(END)
    if end < 4 or struct.pack("<I", zlib.crc32(flash[: end - 4])) != flash[end - 4 : end]:
        return None
    return flash[116 : 116 + struct.unpack_from("<I", flash, 112)[0]]


def table_image(rows):
    kinds = {"app": "0", "data": "1"}
    return b"".join(
        struct.pack("<2sBBII16sI", b"\xaa\x50", int(kinds.get(kind, kind), 0), 0, offset, size, name.encode(), 0)
        for name, kind, offset, size in rows
    ).ljust(0xC00, b"\xff")


def make_images(project, chip, folder):
    config = project / "config" / chip
    files = {path.name: path.read_text(encoding="utf-8") for path in sorted(config.iterdir())}
    name = re.search(r"^project\((\w+)\)", (project / "CMakeLists.txt").read_text(encoding="utf-8"), re.MULTILINE)[1]
    rows = csv.reader([row for row in files["partitions.csv"].splitlines() if row[:1] != "#"], skipinitialspace=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "partitions.bin").write_bytes(table_image((r[0], r[1], int(r[3], 0), int(r[4], 0)) for r in rows))
    (folder / "bootloader.bin").write_bytes(app_image("loader", files["sdkconfig.defaults"].encode(), 12_000))
    (folder / "firmware.bin").write_bytes(app_image(name, json.dumps(files).encode()))
