"""Everything that the page shows, as the JSON that its scripts read."""

import base64
from collections.abc import Callable
from dataclasses import asdict
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from esptgpt.codegen.page.spelling import merging, token_label
from esptgpt.codegen.page.tracing import Trace, early_guesses, neighbours, trace
from esptgpt.core.checkpoint import Checkpoint
from esptgpt.core.engine import Engine
from esptgpt.core.errors import EsptgptError
from esptgpt.core.folder import ModelFolder
from esptgpt.core.model_file import ModelFile
from esptgpt.core.plan import Plan
from esptgpt.core.planning import plan_figures
from esptgpt.core.sampling import Sampling
from esptgpt.quantize.generation import open_engine
from esptgpt.quantize.simulation import Simulation, layer_errors
from esptgpt.trainer.decoder import Decoder

MOST_TOKENS = 128  # Attention grows with the square of this.
MOST_CHANNELS = 128
CANDIDATES = 8
OWN_PROMPT = Sampling(tokens=14, seed=1)
CONTINUATION = Sampling(tokens=24, temperature=0)

Json = dict[str, Any]
Label = Callable[[int], str]


@torch.no_grad()
def page_contents(
    folder: ModelFolder, checkpoint: Checkpoint, file: ModelFile | None, plan: Plan, prompt: str | None
) -> Json:
    tokenizer, context = checkpoint.tokenizer, (file or checkpoint).shape.context
    engines = {"float": open_engine(folder, 32, context), **({"quantized": Engine(file)} if file else {})}
    most = min(context, MOST_TOKENS) - (2 if checkpoint.dialogue else 1)
    text = _own_prompt(checkpoint, engines["float"], most) if prompt is None else prompt
    typed = tokenizer.encode(tokenizer.fold(text)).tolist()
    if len(typed) > most:
        raise EsptgptError(
            f"The prompt is {len(typed):,} tokens long, and this model's page shows {most} at most.", "Shorten it."
        )
    tokens = [tokenizer.start, *typed, *([checkpoint.dialogue.separator] if checkpoint.dialogue else [])]

    decoder, label = Decoder.from_checkpoint(checkpoint), cache(partial(token_label, checkpoint))
    seen = trace(decoder, tokens)
    rounded_logits = torch.from_numpy(engines["quantized"].logits(tokens)) if file else None
    training = checkpoint.notes.get("training")
    return {
        "name": folder.path.resolve().name,
        "shape": asdict(checkpoint.shape) | {"context": context, "parameters": checkpoint.shape.parameters},
        "answers_questions": bool(checkpoint.dialogue),
        "prompt": text,
        "own_prompt": prompt is None,
        "read_as": tokenizer.decode(typed),
        "merging": merging(tokenizer, typed),
        "tokens": [{"id": token, "label": label(token, first=not at)} for at, token in enumerate(tokens)],
        "embeddings": _embeddings(decoder, tokens, label),
        "attention": [[_attention(head) for head in layer] for layer in seen.attention],
        "stream": _stream(decoder, seen, label),
        "predictions": _predictions(tokens, seen.logits, rounded_logits, label),
        "continuations": {name: _continuation(engine, text) for name, engine in engines.items()},
        "training": training and {name: training[name] for name in ("history", "bigram_nats_per_byte")},
        "quantization": file and _quantization(file, decoder, tokens),
        "memory": plan_figures(plan),
    }


def _own_prompt(checkpoint: Checkpoint, engine: Engine, most: int) -> str:
    """Never taken from the samples of the user's text, since pages get passed on."""
    tokenizer = checkpoint.tokenizer
    text = "Hello" if checkpoint.dialogue else "".join(engine.generate("", OWN_PROMPT))
    while len(tokenizer.encode(tokenizer.fold(text))) > most:
        text = text[:-1]
    return text


def _embeddings(decoder: Decoder, tokens: list[int], label: Label) -> list[Json]:
    cosines, nearest = neighbours(decoder, tokens, CANDIDATES)
    return [
        {
            "vector": _vector(vector),
            "neighbours": [{"label": label(token), "cosine": cosine} for token, cosine in zip(*near, strict=True)],
        }
        for vector, *near in zip(decoder.embedding.weight[tokens], nearest.tolist(), _short(cosines), strict=True)
    ]


def _attention(weights: Tensor) -> str:
    """The lower triangle, row by row, a byte each. Square roots keep the faint weights apart."""
    rows, columns = torch.tril_indices(*weights.shape)
    return _base64((weights[rows, columns].sqrt() * 255).round().byte())


def _stream(decoder: Decoder, seen: Trace, label: Label) -> list[list[Json]]:
    """By stage, then by token."""
    stages = []
    for stream in seen.streams:
        chances, guesses = early_guesses(decoder, stream)
        columns = zip(stream, _short(stream.norm(dim=-1)), guesses.tolist(), _short(chances), strict=True)
        stages.append(
            [
                {"vector": _vector(vector), "length": length, "guess": label(guess), "chance": chance}
                for vector, length, guess, chance in columns
            ]
        )
    return stages


def _predictions(tokens: list[int], logits: Tensor, rounded_logits: Tensor | None, label: Label) -> list[Json]:
    """At each token, the candidates that either model likes best, and the one that does follow."""
    exact = logits.log_softmax(-1)
    rounded = exact if rounded_logits is None else rounded_logits.log_softmax(-1)
    divergences = _short((exact.exp() * (exact - rounded)).sum(-1).clamp(min=0))
    favourites = torch.maximum(exact, rounded).topk(min(CANDIDATES, exact.shape[1])).indices.tolist()
    predictions = []
    for at, favourite in enumerate(favourites):
        follows = tokens[at + 1 : at + 2]
        shown = sorted({*favourite, *follows}, key=lambda token: -exact[at, token].item())
        chances = zip(shown, _short(exact[at, shown].exp()), _short(rounded[at, shown].exp()), strict=True)
        candidates = [
            {"label": label(token), "float": before, "quantized": after, "follows": token in follows}
            for token, before, after in chances
        ]
        predictions.append({"candidates": candidates, "kl": divergences[at]})
    return predictions


def _continuation(engine: Engine, prompt: str) -> Json:
    text = "".join(engine.generate(prompt, CONTINUATION))
    return {"text": text, "confidence": engine.info.confidence / 1000}


def _quantization(file: ModelFile, decoder: Decoder, tokens: list[int]) -> Json:
    recorded = "layer_errors" in file.notes
    errors = (
        file.notes["layer_errors"]
        if recorded
        else layer_errors(Simulation(file.unpack()), decoder, torch.tensor([tokens]))
    )
    figures = {name: file.notes.get(name) for name in ("kl", "top1")}
    return {"bits": file.bits, "bytes": file.size, "layer_errors": errors, "on_prompt": not recorded, **figures}


def _vector(values: Tensor) -> str:
    """Signed bytes, full at three times the root mean square, so that one huge channel does not blank the others."""
    full = 3 * values.square().mean().sqrt().clamp(min=1e-20)
    return _base64((values[:MOST_CHANNELS] / full * 127).round().clamp(-127, 127).char())


def _base64(values: Tensor) -> str:
    return base64.b64encode(values.numpy().tobytes()).decode()


def _short(values: Tensor) -> list[Any]:
    return values.double().round(decimals=4).tolist()
