"""Turning divided files into a pair of wheels that loads."""
