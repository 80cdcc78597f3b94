"""Text, or someone else's weights, to a float checkpoint."""
