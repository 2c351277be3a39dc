"""Scripts that we start in other interpreters. They import nothing of ours, and must suit old Pythons."""

from pathlib import Path

PROBES = Path(__file__).parent
