"""Building, flashing, monitoring and emulating boards."""
