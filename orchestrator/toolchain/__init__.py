"""Interpreters, compilers and virtual environments."""
