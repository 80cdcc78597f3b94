"""Building the firmware's C with the PC's own compilers and sanitizers, and talking to the result."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Timer

from filelock import FileLock
from random_models import random_checkpoint, round_to_nearest

from esptgpt.codegen import include_folders
from esptgpt.core.checkpoint import Dialogue
from esptgpt.core.engine import Engine
from esptgpt.core.files import cache_folder
from esptgpt.core.model_file import ModelFile
from esptgpt.core.native import WARNINGS, engine_folder, fingerprint
from esptgpt.core.sampling import Sampling
from esptgpt.core.text import printable
from esptgpt.core.tokenizer_learning import SEPARATOR, learn_characters
from support import ROOT, require

FIRMWARE = ROOT / "firmware"
STANDINS = ROOT / "tests" / "standins"
SANITIZED = ("-O1", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
STOOD_IN_FOR = {
    "idf.h": """bootloader_random.h driver/i2c_master.h driver/uart.h driver/usb_serial_jtag.h esp_cpu.h esp_heap_caps.h
        esp_partition.h esp_random.h esp_system.h freertos/FreeRTOS.h freertos/task.h sdkconfig.h soc/soc_caps.h""",
    "arduino.h": "Arduino.h Adafruit_SSD1306.h",
}


def standin_headers(folder):
    """The include folders in which ESP-IDF's and Arduino's headers are their stand-ins."""
    for standin, names in STOOD_IN_FOR.items():
        for name in names.split():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(f'#include "{STANDINS / standin}"\n')
    return [folder, STANDINS]


def compile_one(source, include, flags, compiler="gcc"):
    """An object file, which tests and runs share for as long as its inputs are the same."""
    require(shutil.which(compiler), compiler)
    include = [] if source.parent == engine_folder() else include
    language = ["-x", "c++", "-std=gnu++11"] if source.suffix != ".c" else ["-std=gnu99"]
    product = cache_folder() / "tests" / f"{source.stem}-{fingerprint([source], include, (str(compiler), flags))}.o"
    product.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(product.with_suffix(".lock")):
        if not product.exists():
            draft = product.with_suffix(".draft")
            run([compiler, *language, *WARNINGS, *flags, *(f"-I{folder}" for folder in include), "-c", source], draft)
            draft.replace(product)
    return product


def link(program, sources, include, flags, compiler="gcc"):
    run([compiler, *flags, "-pthread", *(compile_one(source, include, flags, compiler) for source in sources)], program)
    return program


def run(command, product):
    result = subprocess.run([*command, "-o", product], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@dataclass
class Reply:
    raw: str

    @property
    def text(self):
        return "\n".join(line[2:] for line in self.raw.split("\r\n") if line.startswith("| "))

    @property
    def kind(self):
        return re.findall(r"^\[(\w+)\]", self.raw, re.M)[-1]

    def __getitem__(self, key):
        return re.findall(rf"^\[.*? {key}=(\S+)", self.raw, re.M)[-1]


class Terminal:
    """Types at a program's console, with none of the monitor's help."""

    def __init__(self, process):
        self.process = process
        self.boot = self.reply()

    def send(self, data):
        self.process.stdin.write(data.encode() if isinstance(data, str) else data)

    def read_until(self, ending):
        received = bytearray()
        while not received.endswith(ending):
            byte = self.process.stdout.read(1)
            assert byte, (bytes(received[-300:]), self.process.stderr.read().decode())
            received += byte
        return received.decode()

    def reply(self):
        return Reply(self.read_until(b"\r\n> "))

    def ask(self, line):
        self.send(line + "\n")
        return self.reply()

    def finish(self):
        """What it wrote to standard error, once it has ended well."""
        errors = self.process.communicate()[1].decode()
        assert self.process.returncode == 0, errors
        return errors


@contextmanager
def started(*command, **settings):
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, env=environment) as process:
        hang = Timer(200, process.kill)
        hang.start()
        try:
            yield process
        finally:
            hang.cancel()
            process.kill()


@contextmanager
def terminal(*command, **settings):
    with started(*command, **settings) as process:
        yield Terminal(process)


def question_file(**shape):
    """Its random weights never answer well, so it always declines."""
    tokenizer = learn_characters(["what is it? a cat."], questions=True)
    checkpoint = random_checkpoint(tokenizer=tokenizer, **shape)
    checkpoint.dialogue = Dialogue(SEPARATOR, 0.99, "No idea.")
    return ModelFile.pack(round_to_nearest(checkpoint, 4))


def pc_text(file, prompt, **sampling):
    return printable("".join(Engine(file).generate(prompt, Sampling(**sampling))))


def any_model_headers(board="esp32"):
    """The include folders of a firmware that takes any model, so that one build serves many tests."""
    return [*include_folders(), FIRMWARE / "ports" / "idf" / "boards" / board]
