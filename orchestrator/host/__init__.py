"""This machine: its interpreters, compilers and environments, and the cache."""
