from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from random_models import CLASSIC, random_checkpoint, random_file, round_to_nearest, shapes

from esptgpt.core.boards import Board, Region
from esptgpt.core.engine import Engine
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import plan_file
from esptgpt.core.sampling import Sampling
from esptgpt.trainer.decoder import Decoder

ENDLESS = Sampling(tokens=150, temperature=3, seed=5)


def tokens_for(shape):
    return np.random.default_rng(0).integers(shape.vocab, size=shape.context)


def float_logits(checkpoint, tokens):
    return Decoder.from_checkpoint(checkpoint)(torch.tensor(tokens)[None])[0].detach().numpy()


def with_little_memory(file, spare, **options):
    """An engine that has its buffers and `spare` bytes more, and reads the other weights in place."""
    pool = replace(plan_file(file, Board("esp32s3", 16, 8)), two_cores=False).pool_bytes
    return Engine(file, regions=[Region("pool", "heap", pool + spare)], **options)


@given(shapes())
def test_any_shape_follows_the_float_decoder(options):
    checkpoint = random_checkpoint(**options)
    tokens = tokens_for(checkpoint.shape)
    expected = float_logits(checkpoint, tokens)
    logits = Engine(ModelFile.pack(round_to_nearest(checkpoint, 8))).logits(tokens)
    assert np.abs(logits - expected).mean() < 0.06 * expected.std()


@given(shapes(), st.sampled_from([4, 8]), st.integers(2000, 12000))
def test_kernels_cores_and_placement_change_no_bit(options, bits, spare):
    file = random_file(bits, **options)
    tokens, portable = tokens_for(file.shape), Engine(file)
    portable.use_portable_kernels()
    scattered = [Region("words", "word", spare // 3), Region("a", "heap", 2 * spare), Region("b", "psram", 1 << 20)]
    for engine in (Engine(file), Engine(file, two_cores=True, regions=scattered), with_little_memory(file, spare)):
        assert np.array_equal(engine.logits(tokens), portable.logits(tokens))


@pytest.mark.parametrize("bits", [4, 8])
def test_skipping_zero_activations_changes_no_bit(bits):
    dense, sparse = (random_file(bits, zero_share=share, hidden=300, width=150) for share in (0.0, 0.9))
    tokens = tokens_for(dense.shape)
    assert np.array_equal(Engine(sparse, two_cores=True).logits(tokens), Engine(dense).logits(tokens))

    read = [with_little_memory(file, 0) for file in (dense, sparse)]
    for engine in read:
        engine.logits(tokens)
        "".join(engine.generate("", ENDLESS))
    assert read[1].info.flash_bytes < 0.9 * read[0].info.flash_bytes


@pytest.mark.parametrize("options", [{}, CLASSIC, {"windows": (3, 0)}], ids=["rotary", "learned", "windowed"])
def test_a_prompt_read_in_batches_gives_the_same_text_for_a_quarter_of_the_bytes(options):
    file = random_file(**options | {"width": 256, "hidden": 1024, "context": 80})
    reader, writer, prompt = with_little_memory(file, 70_000), with_little_memory(file, 70_000), "To be or not" * 20
    "".join(reader.generate(prompt[:64], Sampling(tokens=1)))
    "".join(writer.generate("", Sampling(tokens=64)))
    assert 0 < reader.info.flash_bytes <= writer.info.flash_bytes / 4
    assert "".join(reader.generate(prompt, ENDLESS)) == "".join(Engine(file).generate(prompt, ENDLESS))


def test_the_ring_cache_attends_to_the_latest_window_however_far_in():
    checkpoint = random_checkpoint(layers=1, context=16)  # With one layer, a slid window equals a fresh one.
    engine = Engine(ModelFile.pack(round_to_nearest(checkpoint, 8)))
    tokens = np.random.default_rng(0).integers(96, size=100_003)
    assert np.abs(engine.logits(tokens)[-1] - float_logits(checkpoint, tokens[-16:])[-1]).mean() < 0.04


def test_learned_positions_start_again_from_the_later_half():
    file = random_file(**CLASSIC | {"context": 8})
    window = [file.tokenizer.start, *file.tokenizer.encode("abc")]
    text = "".join(Engine(file).generate("abc", Sampling(tokens=30, temperature=0)))
    for token in file.tokenizer.encode(text):
        window = window[4:] if len(window) > 8 else window
        assert Engine(file).logits(window)[-1].argmax() == token
        window.append(token)


def test_more_goes_on_as_one_long_text_would():
    engine, greedy = Engine(random_file(tied=False)), Sampling(temperature=0, repeat_penalty=5)
    whole = "".join(engine.generate("Hi", replace(greedy, tokens=90)))
    parts = [*engine.generate("Hi", replace(greedy, tokens=40)), *engine.more(replace(greedy, tokens=50))]
    assert "".join(parts) == whole


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_the_residual_stream_may_have_any_size(scale):
    checkpoint = random_checkpoint(tied=False, norm_epsilon=1e-5 * scale**2)
    for name, weight in checkpoint.weights.items():
        weight *= scale if name.split(".")[-2] in ("embedding", "out", "down") else 1
    model = replace(round_to_nearest(checkpoint, 8), residual_peak=16 * scale)
    tokens = tokens_for(model.shape)
    assert np.abs(Engine(ModelFile.pack(model)).logits(tokens) - float_logits(checkpoint, tokens)).mean() < 0.05


def test_tokens_outside_the_model_are_refused():
    engine = Engine(random_file(**CLASSIC))
    for tokens in ([96], [-1], [0] * 33):
        with pytest.raises(ValueError):
            engine.logits(tokens)
