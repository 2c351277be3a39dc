"""The static package index."""
