"""A wheel set as one virtual site-packages, and each loader's search rules."""
