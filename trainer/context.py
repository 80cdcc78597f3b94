"""Shortening a checkpoint's context."""

from dataclasses import replace

from esptgpt.core.checkpoint import Checkpoint


def shorten(checkpoint: Checkpoint, context: int | None) -> Checkpoint:
    """Of learned positions it keeps the first."""
    shape = replace(checkpoint.shape, context=checkpoint.shape.checked_context(context))
    weights = {name: checkpoint.weights[name][: size[0]] for name, size in shape.tensors().items()}
    return replace(checkpoint, shape=shape, weights=weights)
