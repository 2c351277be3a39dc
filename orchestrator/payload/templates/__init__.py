"""Modules that are copied into wheels. They import nothing of ours, and must suit old Pythons."""

from pathlib import Path

TEMPLATES = Path(__file__).parent
