"""From a checkpoint and what was observed of it to balanced float layers, and those to a model rounded to nearest."""

from dataclasses import replace

import torch
from torch import Tensor

from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.quantized import Block, Matrix, Norm, QuantizedModel
from esptgpt.quantize.balancing import Layer, balance_hidden, balance_norm, centre_inputs, fit_cache
from esptgpt.quantize.observation import Observations
from esptgpt.quantize.rounding import nearest, peak_scales
from esptgpt.quantize.simulation import round_vectors
from esptgpt.quantize.widths import room_for_head

_MOST_TIED_KL = 0.004


def prepare(checkpoint: Checkpoint, seen: Observations, bits: int) -> tuple[QuantizedModel, dict[str, Layer]]:
    """The model, and by name the float layers behind its blocks' matrices. The tables and the head get 8 bits."""
    shape, weights = checkpoint.shape, checkpoint.weights
    layers: dict[str, Layer] = {}

    def norm(name: str) -> Norm:
        return Norm(weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    def layer(name: str, tensor: str | None = None) -> Layer:
        weight, bias = torch.tensor(weights[f"{tensor or name}.weight"]), weights.get(f"{name}.bias")
        observed = seen.examples[name], seen.means[name], seen.covariances.get(name), seen.fishers.get(name)
        return Layer(weight, None if bias is None else torch.tensor(bias), *observed)

    def block(prefix: str) -> Block:
        attention_norm, mlp_norm = norm(f"{prefix}.attention_norm"), norm(f"{prefix}.mlp_norm")
        own = {f"{prefix}.{name}": layer(f"{prefix}.{name}") for name in shape.block_matrices()}
        layers.update(own)
        qkv, out, up, down = own.values()
        for before, matrix in ((attention_norm, qkv), (mlp_norm, up)):
            centre_inputs(before, matrix)
            balance_norm(before, matrix, bits)
        balance_hidden(shape, up, down, bits)
        key_steps, value_steps = fit_cache(shape, qkv, out, seen.ranges[f"{prefix}.attention"])
        return Block(
            attention_norm=attention_norm,
            qkv=_round(qkv.weight, qkv.bias, bits),
            key_steps=key_steps.numpy(),
            value_steps=value_steps.numpy(),
            out=_round(out.weight, out.bias, bits),
            mlp_norm=mlp_norm,
            up=_round(up.weight, up.bias, bits),
            down=_round(down.weight, down.bias, bits),
            zero_share=(round_vectors(down.examples) == 0).float().mean().item(),
        )

    def table(name: str, bias: Tensor | None = None) -> Matrix:
        return _round(torch.tensor(weights[f"{name}.weight"]), bias, 8)

    final_norm, head = norm("final_norm"), layer("head", "embedding" if shape.tied else None)
    centre_inputs(final_norm, head)
    # A tied head cannot be balanced, as that would change the embedding. Where that costs much, it gets its own copy.
    tied = shape.tied and not (_rounding_kl(head) > _MOST_TIED_KL and room_for_head(checkpoint, bits))
    if not tied:
        balance_norm(final_norm, head, 8)
    model = QuantizedModel(
        shape=replace(shape, tied=tied),
        tokenizer=checkpoint.tokenizer,
        bits=bits,
        embedding=table("embedding", head.bias if tied else None),
        positions=table("positions") if shape.positions == "learned" else None,
        blocks=[block(f"blocks.{index}") for index in range(shape.layers)],
        final_norm=final_norm,
        head=None if tied else _round(head.weight, head.bias, 8),
        residual_peak=seen.residual_peak,
        source=checkpoint.fingerprint(),
        dialogue=checkpoint.dialogue,
        imported="imported_from" in checkpoint.notes,
    )
    return model, layers


def _round(weight: Tensor, bias: Tensor | None, bits: int) -> Matrix:
    scales = peak_scales(weight, bits)
    codes = nearest(weight / scales[:, None], bits)
    return Matrix(codes.char().numpy(), scales.numpy(), bits, None if bias is None else bias.numpy())


def _rounding_kl(head: Layer) -> float:
    inputs, rounded = head.examples[:: max(1, len(head.examples) // 128)], _round(head.weight, None, 8)
    bias = 0 if head.bias is None else head.bias
    exact = (inputs @ head.weight.T + bias).log_softmax(-1)
    logits = round_vectors(inputs) @ torch.tensor(rounded.codes).float().T * torch.tensor(rounded.scales) + bias
    return (exact.exp() * (exact - logits.log_softmax(-1))).sum(-1).mean().item()
