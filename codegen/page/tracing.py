"""Watching the float decoder read a prompt."""

from contextlib import ExitStack
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from esptgpt.trainer.decoder import Attention, Decoder


@dataclass(frozen=True)
class Trace:
    streams: list[Tensor]  # [time, width]: the embedding, then after each layer's attention and its feed-forward part.
    attention: list[Tensor]  # For each layer, [heads, reading token, token read].
    logits: Tensor  # [time, vocab]


@torch.no_grad()
def trace(decoder: Decoder, tokens: list[int]) -> Trace:
    streams: list[Tensor] = []
    attention: list[Tensor] = []

    def keep_stream(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        streams.append(inputs[0][0])

    def keep_attention(module: Attention, inputs: tuple[Tensor, Tensor, Tensor]) -> None:
        query, key, _ = inputs
        one_hot = torch.eye(len(tokens)).expand(*key.shape[:2], -1, -1)  # Mixing these values gives the weights.
        attention.append(module.forward(query, key, one_hot)[0])

    with ExitStack() as hooks:
        for name, module in decoder.named_modules():
            if name.endswith("norm"):
                hooks.enter_context(module.register_forward_pre_hook(keep_stream))
            elif isinstance(module, Attention):
                hooks.enter_context(module.register_forward_pre_hook(keep_attention))
        logits = decoder(torch.tensor([tokens]))[0]
    return Trace(streams, attention, logits)


@torch.no_grad()
def early_guesses(decoder: Decoder, stream: Tensor) -> tuple[Tensor, Tensor]:
    """The chance of the likeliest next tokens, and those tokens, if the model stopped at this stream."""
    logits = decoder.final_norm(stream) @ (decoder.head or decoder.embedding).weight.T
    return logits.softmax(-1).max(-1)


@torch.no_grad()
def neighbours(decoder: Decoder, tokens: list[int], count: int) -> tuple[Tensor, Tensor]:
    """The cosines of the other tokens whose embeddings point most nearly the same way, and those tokens."""
    directions = nn.functional.normalize(decoder.embedding.weight)
    cosines = directions[tokens] @ directions.T
    cosines[range(len(tokens)), tokens] = -torch.inf
    return cosines.topk(min(count, len(directions) - 1))
