"""Compiling bindings once more, with default visibility, on cores that the build leaves idle."""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import cycle

from ..settings import CallRecord, Settings

_SECONDS_BETWEEN_TRIES = 0.05


class Recompiler:
    def __init__(self, settings: Settings, compile_again: Callable[[CallRecord, str], bool]) -> None:
        """`compile_again` compiles a call's source to the given path, and says whether it could."""
        self._folder, self._compile_again = settings.folder, compile_again
        self._notes = f"{settings.links}/recompiled"
        """Has an entry for each source that a build of this run has needed again."""

    def start(self, record: CallRecord, output: str) -> int:
        """Return the process that compiles it. Its exit status is 0 if it could."""
        os.makedirs(f"{self._notes}/{os.path.basename(record.source)}", exist_ok=True)
        if child := os.fork():
            return child
        has_compiled = False
        try:
            self._wait_for_a_core()
            has_compiled = self._compile_again(record, output)
        finally:
            os._exit(0 if has_compiled else 1)

    def can_start_early(self, record: CallRecord) -> bool:
        """Whether an earlier Python needed this source again, and so few others that each can have two cores."""
        needed = os.listdir(self._notes) if os.path.isdir(self._notes) else []
        return os.path.basename(record.source) in needed and 2 * len(needed) <= _core_count()

    def _wait_for_a_core(self) -> None:
        """Each core is a file, which this process keeps locked until it ends. All links of one build share them."""
        paths = [f"{self._folder}/core-{number}" for number in range(_core_count())]
        for core in cycle([os.open(path, os.O_CREAT | os.O_RDWR, 0o600) for path in paths]):
            with suppress(BlockingIOError):
                fcntl.flock(core, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(_SECONDS_BETWEEN_TRIES)


def _core_count() -> int:
    limit = os.environ.get("MAX_JOBS") or os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "")
    return max(int(limit), 1) if limit.isdecimal() else len(os.sched_getaffinity(0))
