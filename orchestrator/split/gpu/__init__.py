"""CUDA code: reading it, judging it, and pruning it for one architecture."""
