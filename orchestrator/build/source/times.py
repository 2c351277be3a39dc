"""The modification times of a mirror's copies, by which build tools decide what is out of date."""

from collections.abc import Sequence
from pathlib import Path

# Python's tools hold a time in a float, which tells microseconds apart and nothing finer.
_STEP_NS = 1000


def present_times(source: Path, mirror: Path, paths: Sequence[str]) -> dict[str, int]:
    """Return a time for each of these new copies: the present, in the order of the originals' times.

    The present is later than all that was built before, so a tool sees an edit whatever the original's time.
    The order matters if the source holds results, such as an `a.o` that is older than its `a.c`.
    """
    if not paths:
        return {}
    # A file server has a clock of its own.
    present = (mirror / paths[0]).lstat().st_mtime_ns
    originals = {path: _time_of(source / path) for path in paths}
    ranks = {time: rank for rank, time in enumerate(sorted(set(originals.values())))}
    return {path: present + ranks[time] * _STEP_NS for path, time in originals.items()}


def _time_of(original: Path) -> int:
    return original.stat().st_mtime_ns if original.exists() else 0
