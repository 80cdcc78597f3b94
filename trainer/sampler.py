"""Sampling many texts at once from the float decoder."""

import copy

import torch
from torch import Tensor, nn
from torch.nn import functional

from esptgpt.core.shape import Shape
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.layers import rotary_turns


class _CachedAttention(nn.Module):
    """Attention for one new token, on the keys and values that it has kept of the earlier ones."""

    def __init__(self, shape: Shape, layer: int, like: Tensor, batch: int, length: int) -> None:
        super().__init__()
        self.scale = shape.score_scale
        self.window = shape.window(layer)
        self.keys = like.new_empty(batch, shape.kv_heads, length, shape.head_size)
        self.values = torch.empty_like(self.keys)
        self.time = 0

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        self.keys[:, :, self.time] = key[:, :, 0]
        self.values[:, :, self.time] = value[:, :, 0]
        self.time += 1
        seen = slice(max(0, self.time - self.window), self.time)
        # Heads that share their keys go in as several queries of one head.
        shared = query.reshape(*key.shape[:2], -1, key.shape[3])
        mixed = functional.scaled_dot_product_attention(
            shared, self.keys[:, :, seen], self.values[:, :, seen], scale=self.scale
        )
        return mixed.reshape(query.shape)


@torch.no_grad()
def sample(
    decoder: Decoder, prompts: Tensor, length: int, *, temperature: float = 1.0, seed: int = 0, stop: int | None = None
) -> Tensor:
    """Continue `prompts` [batch, time] to [batch, length], within the context. Temperature 0 is greedy.

    After `stop` comes the prompt's first token, so that one document follows another.
    """
    shape, table = decoder.shape, decoder.embedding.weight
    batch, given = prompts.shape
    tokens = functional.pad(prompts.to(table.device), (0, length - given))
    # The copies share the decoder's weights and leave its own modules as they are.
    shared = {id(weight): weight for weight in decoder.parameters()}
    blocks = copy.deepcopy(decoder.blocks, shared).eval()
    for layer, block in enumerate(blocks):
        block.attention = _CachedAttention(shape, layer, table, batch, length)
    turns = rotary_turns(length, shape.head_size, shape.rope_base, table.device)
    chances = torch.rand(length, batch, 1, generator=torch.Generator().manual_seed(seed)).to(table.device)

    for time in range(length - 1):
        x = decoder.embedding(tokens[:, time, None])
        if decoder.positions is not None:
            x = x + decoder.positions.weight[time]
        for block in blocks:
            x = block(x, turns[time] if decoder.positions is None else None)
        if time + 1 >= given:
            logits = functional.linear(decoder.final_norm(x[:, 0]), (decoder.head or decoder.embedding).weight)
            chosen = _choose(logits, temperature, chances[time])
            if stop is not None:
                chosen = chosen.where((tokens[:, time] != stop) | (tokens[:, 0] == stop), tokens[:, 0])
            tokens[:, time + 1] = chosen
    return tokens.cpu()


def _choose(logits: Tensor, temperature: float, chances: Tensor) -> Tensor:
    if not temperature:
        return logits.argmax(-1)
    # torch.multinomial draws a random number for every token of the vocabulary, which is several times slower.
    running = (logits.float() / temperature).softmax(-1).cumsum(-1)
    return torch.searchsorted(running, chances * running[:, -1:])[:, 0]
