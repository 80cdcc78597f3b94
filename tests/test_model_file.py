import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_models import model_folder, random_checkpoint, random_file, round_to_nearest, shapes

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder
from esptgpt.core.model_file import ModelFile

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def resealed(data):
    return data[:12] + zlib.crc32(data[16:]).to_bytes(4, "little") + data[16:]


def read(data):
    Path("file").write_bytes(data)
    return ModelFile.read(Path("file"))


@given(shapes(), st.sampled_from([4, 8]))
def test_a_file_gives_back_its_codes_and_a_model_that_computes_the_same(options, bits):
    model = replace(round_to_nearest(random_checkpoint(**options), bits), notes={"by": "é"})
    file = read(ModelFile.pack(model).data)
    back = file.unpack()

    assert (back.shape, back.tokenizer, back.source, back.notes) == (
        model.shape,
        model.tokenizer,
        model.source,
        model.notes,
    )
    for block, original in zip(back.blocks, model.blocks, strict=True):
        for name in model.shape.block_matrices():
            assert np.array_equal(getattr(block, name).codes, getattr(original, name).codes)
    logits, again = (Engine(each).logits([1, 2]) for each in (file, ModelFile.pack(back)))
    assert np.abs(again - logits).mean() < 0.02


@given(st.floats(0, 1, exclude_max=True), st.integers(0, 7))
def test_any_flipped_bit_is_noticed(place, bit):
    data = bytearray(random_file(layers=1).data)
    data[int(place * len(data))] ^= 1 << bit
    with pytest.raises(EsptgptError):
        Engine(read(data))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: data[:5], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data + b"\n", "checksum"),
        (lambda data: LFS_POINTER, "Git LFS pointer"),
        (lambda data: b"GGUF" + data[4:], "not an esptgpt model"),
        (lambda data: data[:8] + b"\2" + data[9:], "format 2, newer"),
        (lambda data: resealed(data[:40] + b"\xff" * 4 + data[44:]), "do not agree"),
        (lambda data: resealed(data.replace(b'"width":32', b'"width":64')), "do not agree"),
        (lambda data: resealed(data.replace(b'"shape"', b'"shap?"')), "description"),
    ],
)
def test_a_wrong_file_is_named_for_what_it_is(damage, message):
    with pytest.raises(EsptgptError, match=message):
        Engine(read(damage(random_file().data)))


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda data: b"", "is empty"), (lambda data: data[:-9], "cut short"), (lambda data: LFS_POINTER, "Git LFS")],
)
def test_so_is_a_wrong_checkpoint(damage, message):
    path = model_folder("model", None).checkpoint_path
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(EsptgptError, match=message):
        Checkpoint.load(path)


def test_a_flipped_bit_in_a_checkpoint_is_noticed():
    path = model_folder("model", None).checkpoint_path
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    with pytest.raises(EsptgptError, match="damaged"):
        Checkpoint.load(path)


def test_half_precision_keeps_a_checkpoint_s_identity():
    checkpoint = random_checkpoint()
    checkpoint.save(Path("half"), np.float16)
    loaded = Checkpoint.load(Path("half"))
    loaded.save(Path("again"), np.float16)
    assert Path("again").read_bytes().count(loaded.fingerprint().encode()) == 1
    assert np.abs(loaded.weights["embedding.weight"] - checkpoint.weights["embedding.weight"]).max() < 1e-3


def test_a_file_made_from_other_weights_is_never_used():
    folder = model_folder("model")
    random_checkpoint(seed=1).save(folder.checkpoint_path)
    with pytest.raises(EsptgptError, match="earlier weights"):
        folder.quantized()


def test_the_folder_is_the_option_else_the_variable_else_model(monkeypatch):
    assert ModelFolder.find().path == Path("model")
    monkeypatch.setenv("GPT_MODEL_PATH", "elsewhere")
    assert [ModelFolder.find(name).path for name in (None, "given")] == [Path("elsewhere"), Path("given")]
