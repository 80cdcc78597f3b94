"""The float decoder with a cache, and sampling many texts at once from it."""

import copy
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from esptgpt.core.shape import Shape
from esptgpt.trainer.decoder import Decoder
from esptgpt.trainer.layers import attend, rotary_turns


class _CachedAttention(nn.Module):
    """Attention for a whole prompt, or for one new token on the keys and values that it has kept of earlier ones."""

    def __init__(self, shape: Shape, layer: int, like: Tensor, batch: int, length: int) -> None:
        super().__init__()
        self.scale = shape.score_scale
        self.window = shape.window(layer)
        self.keys = like.new_empty(batch, shape.kv_heads, length, shape.head_size)
        self.values = torch.empty_like(self.keys)
        self.time = 0

    def forward(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        start, self.time = self.time, self.time + query.shape[2]
        self.keys[:, :, start : self.time] = key
        self.values[:, :, start : self.time] = value
        if query.shape[2] > 1:
            assert start == 0
            return attend(query, key, value, self.scale, self.window)
        seen = slice(max(0, self.time - self.window), self.time)
        # Heads that share their keys go in as several queries of one head.
        shared = query.reshape(*key.shape[:2], -1, key.shape[3])
        mixed = functional.scaled_dot_product_attention(
            shared, self.keys[:, :, seen], self.values[:, :, seen], scale=self.scale
        )
        return mixed.reshape(query.shape)


class CachedDecoder:
    """Reads `batch` texts of up to `length` tokens: their prompts, then a token of each at a time."""

    def __init__(self, decoder: Decoder, batch: int, length: int) -> None:
        shape, table = decoder.shape, decoder.embedding.weight
        self.decoder = decoder
        # The copies share the decoder's weights and leave its own modules as they are.
        self.blocks = copy.deepcopy(decoder.blocks, {id(weight): weight for weight in decoder.parameters()}).eval()
        self.caches = [_CachedAttention(shape, layer, table, batch, length) for layer in range(shape.layers)]
        for block, cache in zip(self.blocks, self.caches, strict=True):
            block.attention = cache
        self.turns = rotary_turns(length, shape.head_size, shape.rope_base, table.device)

    @torch.no_grad()
    def read(self, tokens: Tensor, start: int) -> Tensor:
        """The logits [batch, vocab] after `tokens` [batch, time], which follow the first `start` that were read."""
        decoder, places = self.decoder, slice(start, start + tokens.shape[1])
        x = decoder.embedding(tokens)
        if decoder.positions is not None:
            x = x + decoder.positions.weight[places]
        for block, cache in zip(self.blocks, self.caches, strict=True):
            cache.time = start
            x = block(x, self.turns[places] if decoder.positions is None else None)
        return functional.linear(decoder.final_norm(x[:, -1]), (decoder.head or decoder.embedding).weight)


def sample(
    decoder: Decoder, prompts: Tensor, length: int, *, temperature: float = 1.0, seed: int = 0, stop: int | None = None
) -> Tensor:
    """Continue `prompts` [batch, time] to [batch, length], within the context. Temperature 0 is greedy.

    After `stop` comes the prompt's first token, so that one document follows another.
    """
    device = decoder.embedding.weight.device
    batch, given = prompts.shape
    tokens = functional.pad(prompts.to(device), (0, length - given))
    chances = torch.rand(length, batch, 1, generator=torch.Generator().manual_seed(seed)).to(device)
    cached = CachedDecoder(decoder, batch, length)
    for start, end in pairwise([0, *range(given, length)]):
        chosen = _choose(cached.read(tokens[:, start:end], start), temperature, chances[end - 1])
        if stop is not None:
            chosen = chosen.where((tokens[:, end - 1] != stop) | (tokens[:, 0] == stop), tokens[:, 0])
        tokens[:, end] = chosen
    return tokens.cpu()


def _choose(logits: Tensor, temperature: float, chances: Tensor) -> Tensor:
    if not temperature:
        return logits.argmax(-1)
    # torch.multinomial draws a random number for every token of the vocabulary, which is several times slower.
    running = (logits.float() / temperature).softmax(-1).cumsum(-1)
    return torch.searchsorted(running, chances * running[:, -1:])[:, 0]
