"""Processes, files, secrets and URLs."""
