"""A float checkpoint to a quantized model file."""
