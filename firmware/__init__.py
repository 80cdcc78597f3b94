"""The C sources: engine, kernels, console and ports."""
