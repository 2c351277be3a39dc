"""Judging wheels without running them."""
