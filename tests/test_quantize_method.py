"""The quantizer's stages, and its simulation beside the C engine."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from random_models import CLASSIC, random_checkpoint

from esptgpt.core.boards import Board
from esptgpt.core.engine import Engine
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import plan_file
from esptgpt.core.quantized import CODE_RANGE
from esptgpt.core.samples import Sample, Samples, sliding_windows
from esptgpt.quantize.calibration import calibration_text
from esptgpt.quantize.distillation import distil
from esptgpt.quantize.method import quantize_checkpoint
from esptgpt.quantize.rounding import Curvature, compensate, nearest, peak_scales, predicted_kl, search_scales
from esptgpt.quantize.scoring import score
from esptgpt.quantize.simulation import Simulation, named_parts
from esptgpt.quantize.widths import widen
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.sampler import sample

SHAPES = {
    "default": {"tied": False},
    "classic": CLASSIC,
    "llama": {"activation": "swiglu", "hidden": 44, "head_size": 6, "vocab": 97},
    "neo": {**CLASSIC, "activation": "gelu_tanh", "windows": (0, 8), "attention_scale": 1.0},
    "biased rotary": {"biases": True, "activation": "relu", "tied": False},
    "bigram": {"layers": 0},
}


def random_samples(seed=0, vocab=96):
    tokens = np.random.default_rng(seed).integers(vocab, size=4000, dtype=np.uint16)
    return Samples(Sample(tokens), Sample(tokens))


def engine_kl(reference, model):
    windows = list(sliding_windows(random_samples(seed=1).training.tokens[:500], model.shape.context))
    return score(windows, reference, ModelFile.pack(model)).kl


def kl_after_rounding(checkpoint, bits=8, samples=None, **options):
    model = quantize_checkpoint(checkpoint, bits, samples or random_samples(), **options)
    return engine_kl(Decoder.from_checkpoint(checkpoint), model)


@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_keeps_its_function_at_8_bits(name):
    assert kl_after_rounding(random_checkpoint(**SHAPES[name])) < 1e-3


def simulation_error(simulated, file):
    """Beside the spread of the engine's logits."""
    tokens = random_samples(seed=1).training.tokens[:32]
    engine = torch.tensor(Engine(file).logits(tokens))
    return (Simulation(simulated)(torch.tensor(tokens.astype(int))[None])[0] - engine).std(1).median() / engine.std()


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("name", SHAPES)
def test_the_simulation_follows_the_engine(name, bits):
    model = quantize_checkpoint(random_checkpoint(**SHAPES[name]), bits, random_samples())
    file = ModelFile.pack(model)
    # One code that rounds the other way changes all that follow, so they differ by about INT8's own noise.
    assert simulation_error(model, file) < 0.04
    assert simulation_error(file.unpack(), file) < 0.04


@pytest.mark.parametrize(
    ("coarse", "bits"), [("inputs", 4), ("values", 4), ("keys", 4), ("saturated keys", 4), ("saturated keys", 8)]
)
def test_the_simulation_rounds_where_the_engine_does(coarse, bits):
    """Each rounding in turn is made so coarse that it stands out from that noise."""
    fine = quantize_checkpoint(random_checkpoint(layers=1), bits, random_samples())
    fine.blocks[0].mlp_norm.gain[0] = fine.blocks[0].up.codes[:, 0] = 0
    model = copy.deepcopy(fine)
    (block,) = model.blocks
    if coarse == "inputs":
        block.mlp_norm.gain[0] = 100
    elif coarse == "values":
        block.value_steps *= 40
        block.out.scales *= 40
    else:
        block.key_steps *= 40 if coarse == "keys" else 0.15
    file = ModelFile.pack(model)
    assert simulation_error(model, file) < simulation_error(fine, file) / 2


@pytest.mark.parametrize("name", ["default", "classic", "llama"])
def test_outlying_channels_are_tamed(name):
    checkpoint = random_checkpoint(**SHAPES[name])
    weights = checkpoint.weights
    for norm, matrix in (("attention_norm", "qkv"), ("mlp_norm", "up")):
        for part in [part for part in ("weight", "bias") if f"blocks.0.{norm}.{part}" in weights]:
            weights[f"blocks.0.{norm}.{part}"][3] *= 200
        weights[f"blocks.0.{matrix}.weight"][:, 3] /= 200
    assert kl_after_rounding(checkpoint) < 1e-3


def test_a_tied_head_with_outlying_inputs_gets_its_own_copy():
    checkpoint = random_checkpoint()
    assert quantize_checkpoint(checkpoint, 8, random_samples()).shape.tied
    checkpoint.weights["final_norm.weight"][3] *= 200
    checkpoint.weights["embedding.weight"][:, 3] /= 200
    assert not quantize_checkpoint(checkpoint, 8, random_samples()).shape.tied
    assert kl_after_rounding(checkpoint) < 1e-3


def test_channels_that_calibration_never_excites_still_work():
    tokens = np.tile(np.array([5, 6], np.uint16), 200)
    assert kl_after_rounding(random_checkpoint(), samples=Samples(Sample(tokens), Sample(tokens))) < 5e-3


@pytest.mark.parametrize("name", ["default", "classic"])
def test_matrices_of_zeros_survive_every_stage(name):
    checkpoint = random_checkpoint(**SHAPES[name])
    for zeroed in ("0.out", "0.down", "1.qkv", "1.up"):
        checkpoint.weights[f"blocks.{zeroed}.weight"][:] = 0
    assert kl_after_rounding(checkpoint, seconds=600, distillation=False) < 1e-3


def test_no_bias_is_added_and_no_zero_of_relu_is_lost():
    model = quantize_checkpoint(
        random_checkpoint(activation="relu"), 4, random_samples(), seconds=600, distillation=False
    )
    assert all(part.bias is None for part in named_parts(model).values())
    assert all(0.4 < block.zero_share < 0.6 for block in model.blocks)


def test_each_stage_improves_on_the_last(monkeypatch):
    checkpoint, samples = random_checkpoint(tied=False), random_samples()
    checkpoint.weights["head.weight"] *= 3
    decoder = Decoder.from_checkpoint(checkpoint).requires_grad_(False)
    rounded = quantize_checkpoint(checkpoint, 4, samples)
    compensated = quantize_checkpoint(checkpoint, 4, samples, seconds=600, distillation=False)
    assert engine_kl(decoder, compensated) < 0.85 * engine_kl(decoder, rounded)

    student, ticks = Simulation(rounded), iter(range(1000))
    lessons = calibration_text(decoder, checkpoint.tokenizer, samples).batches(512)
    with monkeypatch.context() as patch:  # A tick a step, whatever the machine's load.
        patch.setattr("esptgpt.quantize.distillation.monotonic", lambda: next(ticks))
        assert distil(student, decoder, lessons, 201, lambda share: None) == 200
    assert engine_kl(decoder, student.quantized()) < 0.85 * engine_kl(decoder, rounded)


@given(st.integers(1, 12), st.integers(1, 12), st.sampled_from([4, 8]), st.integers(0, 99))
def test_compensation_equals_rounding_one_weight_at_a_time(rows, columns, bits, seed):
    torch.manual_seed(seed)
    steps = torch.randn(rows, columns) * CODE_RANGE[bits][1] / 2
    # With unit diagonals that fall slightly, the order is the natural one.
    inputs, outputs = (torch.randn(size, 40).corrcoef().view(size, size) for size in (columns, rows))
    inputs, outputs = (each - torch.diag(torch.arange(len(each)) * 1e-5) for each in (inputs, outputs))
    moved = compensate(steps, torch.ones(rows), bits, Curvature(inputs, outputs))

    hessian = torch.kron(*((each + 0.0101 * torch.eye(len(each))).double() for each in (outputs, inputs)))
    errors = (nearest(moved, bits) - steps).flatten().double()
    for index in range(rows * columns):  # The best value for a weight, given the codes of those before it.
        best = -torch.linalg.solve(hessian[index:, index:], hessian[index:, :index] @ errors[:index])[0]
        assert (moved - steps).flatten()[index] == pytest.approx(best.item(), abs=0.02)


def test_searched_scales_beat_the_peak():
    torch.manual_seed(0)
    weight, plain = torch.randn(64, 256), Curvature(torch.eye(256), torch.eye(64))
    costs = [
        predicted_kl(nearest(weight / scales[:, None], 4) * scales[:, None] - weight, plain)
        for scales in (search_scales(weight, 4, torch.ones(256)), peak_scales(weight, 4))
    ]
    assert costs[0] < 0.85 * costs[1]


def test_a_costly_matrix_is_widened_only_if_it_stays_in_sram():
    model = quantize_checkpoint(random_checkpoint(width=128, hidden=256, layers=4), 4, random_samples())
    matrices = {name: part for name, part in named_parts(model).items() if name.endswith(("qkv", "out", "up", "down"))}
    costs = dict.fromkeys(matrices, 1e-4) | {"blocks.1.qkv": 0.01}
    file = ModelFile.pack(model)
    tightest = max(kb for kb in range(200) if plan_file(file, Board("esp32c3", reserve_kb=kb)).in_sram)
    widen(model, matrices, costs, Board("esp32c3", reserve_kb=tightest))
    assert all(matrix.bits == 4 for matrix in matrices.values())
    widen(model, matrices, costs, Board("esp32c3"))
    assert [name for name, matrix in matrices.items() if matrix.bits == 8] == ["blocks.1.qkv"]


@pytest.mark.parametrize("name", SHAPES)
def test_the_sampler_agrees_with_the_decoder(name):
    decoder = Decoder.from_checkpoint(random_checkpoint(**SHAPES[name]))
    tokens = sample(decoder, torch.tensor([[1, 2, 3], [4, 5, 6]]), 32, temperature=0)
    assert torch.equal(decoder(tokens).argmax(-1)[:, 2:-1], tokens[:, 3:])


def test_the_sampler_draws_by_probability_and_starts_again_after_a_stop():
    decoder = Decoder.from_checkpoint(random_checkpoint())
    tokens = sample(decoder, torch.zeros(4000, 1, dtype=torch.int64), 3, stop=7)
    chances = decoder(tokens[:1, :1])[0, 0].softmax(-1)
    assert (tokens[:, 1].bincount(minlength=96) / 4000 - chances).abs().max() < 0.02
    assert tokens[tokens[:, 1] == 7, 2].unique().tolist() == [0]
