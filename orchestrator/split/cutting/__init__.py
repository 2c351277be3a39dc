"""From finished wheels to a wheel set."""
