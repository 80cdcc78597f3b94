"""Ready-made models and example text."""
