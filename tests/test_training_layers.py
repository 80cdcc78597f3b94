"""The hand-written operations and optimizer, against PyTorch's own."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from esptgpt.core.shape import Shape
from esptgpt.trainer.corpus import Draw
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.layers import RmsNorm, SquaredRelu, add_with_dropout, attend
from esptgpt.trainer.optimizer import Optimizer, orthogonalize
from esptgpt.trainer.options import TrainOptions
from esptgpt.trainer.recipe import Workload, choose_recipe

SHAPE = Shape(vocab=20, context=12, layers=2, width=16, heads=4, kv_heads=2, head_size=4, hidden=24, tied=False)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x, gain: RmsNorm.apply(x, gain, 1e-2), lambda x, gain: functional.rms_norm(x, [7], gain, 1e-2)),
        (lambda x, gain: SquaredRelu.apply(x * gain), lambda x, gain: (x * gain).relu().square()),
    ],
)
def test_values_and_gradients_match_autograd(ours, theirs):
    inputs = torch.randn(3, 5, 7, requires_grad=True), torch.randn(7, requires_grad=True)
    gradient = torch.randn(3, 5, 7)
    torch.testing.assert_close(ours(*inputs), theirs(*inputs))
    torch.testing.assert_close(*(torch.autograd.grad(f(*inputs), inputs, gradient) for f in (ours, theirs)))


@pytest.mark.parametrize("window", [3, 9])
def test_bfloat16_attention_matches_the_fused_kernel(window):
    inputs = [torch.randn(2, heads, 9, 8).bfloat16() for heads in (6, 2, 2)]
    expected = attend(*(x.float() for x in inputs), 0.3, window)
    torch.testing.assert_close(attend(*inputs, 0.3, window).float(), expected, atol=0.03, rtol=0.03)


@pytest.mark.parametrize("half", [False, True])
def test_no_position_sees_a_later_one(half):
    decoder, tokens = Decoder(SHAPE), torch.randint(19, (2, 12))
    changed = torch.cat([tokens[:, :7], tokens[:, 7:] + 1], dim=1)
    with torch.autocast("cpu", enabled=half):
        before, after = decoder(tokens), decoder(changed)
    assert torch.equal(before[:, :7], after[:, :7])
    assert not torch.equal(before[:, 7], after[:, 7])


def test_dropout_drops_its_share_and_keeps_the_mean():
    result = add_with_dropout(torch.zeros(333, 301), torch.ones(333, 301), 0.25)
    assert (result == 0).float().mean() == pytest.approx(0.25, abs=0.01)
    assert result.mean() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("size", [(3, 16, 48), (3, 48, 16)])
def test_orthogonalizing_evens_out_singular_values(size):
    matrices = torch.randn(size) * torch.tensor([1e-4, 1, 100])[:, None, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalize(matrices) - left @ right, 2).max() < 0.2


def test_adamw_with_clipping_matches_torch():
    ours, theirs = Decoder(SHAPE), Decoder(SHAPE)
    theirs.load_state_dict(ours.state_dict())
    recipe = choose_recipe(TrainOptions(optimizer="adamw"), SHAPE, Workload("text", 1000, 12, 1e9, 1), None)
    optimizer = Optimizer(ours, replace(recipe, learning_rate=0.01, weight_decay=0.3, clip=0.5), torch.float32)
    groups = [
        {"params": [p for p in theirs.parameters() if p.dim() == dimensions], "weight_decay": decay}
        for dimensions, decay in ((1, 0), (2, 0.3))
    ]
    reference = torch.optim.AdamW(groups, 0.01, (0.9, 0.99), eps=1e-10)
    for step in range(1, 5):
        for mine, other in zip(ours.parameters(), theirs.parameters(), strict=True):
            other.grad = torch.randn_like(other) * step
            mine.grad = other.grad.clone()
        optimizer.step(step, 1)
        torch.nn.utils.clip_grad_norm_(theirs.parameters(), 0.5)
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize("size", [1, 2, 12, 97])
def test_every_epoch_visits_every_item_once(size):
    visits = [visit for number in range(size) for visit in Draw(5, number, 3, 8, 0).order(size)]
    assert sorted(visits) == [(epoch, item) for epoch in range(3) for item in range(size)]
