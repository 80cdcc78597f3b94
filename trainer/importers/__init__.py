"""Other projects' model files to a float checkpoint."""
