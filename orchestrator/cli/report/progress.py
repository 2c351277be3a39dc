"""Progress on standard error: a live line on a terminal, plain lines elsewhere."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from orchestrator.base.progress import Progress
from orchestrator.cli.report.output import tell

# Ninja starts a line with [3/40], and CMake's Makefiles with [ 7%].
_COUNTER = re.compile(r"\[(?P<done>\d+)/(?P<total>\d+)\]|\[ *(?P<percent>\d+)%\]")
_PLAIN_INTERVAL = 30


@dataclass
class _RunningStep:
    title: str
    started: float
    reported: float
    row: Any = None


class Console(Progress):
    """Steps may run in several threads at once."""

    def __init__(self, verbose: bool, quiet: bool) -> None:
        self._verbose, self._quiet = verbose, quiet
        self._is_live = sys.stderr.isatty() and not (verbose or quiet or os.environ.get("CI"))
        self._steps: dict[int, list[_RunningStep]] = {}
        self._bars: Any = None
        self._lock = threading.RLock()

    @property
    def _stack(self) -> list[_RunningStep]:
        return self._steps.setdefault(threading.get_ident(), [])

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        step = _RunningStep(title, time.monotonic(), time.monotonic())
        self._stack.append(step)
        result = "failed"
        try:
            yield
            result = "done"
        except KeyboardInterrupt:
            result = "interrupted"
            raise
        finally:
            self._stack.pop()
            self._hide(step)
            if not self._quiet:
                tell(f"{title}: {result} in {_duration(time.monotonic() - step.started)}")

    def say(self, text: str) -> None:
        if not self._quiet:
            tell(f"{self._stack[-1].title}: {text}" if self._stack else text)

    def warn(self, text: str) -> None:
        tell(f"warning: {text}")

    def output(self, line: str) -> None:
        if self._verbose:
            tell(line)
        elif self._stack and not self._quiet:
            step, counter = self._stack[-1], _COUNTER.match(line)
            if self._is_live:
                self._draw(step, counter)
            elif counter and time.monotonic() - step.reported > _PLAIN_INTERVAL:
                step.reported = time.monotonic()
                tell(f"{step.title}: {counter[0]} after {_duration(step.reported - step.started)}")

    def _draw(self, step: _RunningStep, counter: re.Match[str] | None) -> None:
        with self._lock:
            if self._bars is None:
                # Imported only once a command prints, so that a run with nothing to do never pays for it.
                from rich import console, progress

                title = progress.TextColumn("{task.description}", markup=False)
                columns = (title, progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
                self._bars = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)
                self._bars.start()
            if step.row is None:
                step.row = self._bars.add_task(step.title, total=None)
            if counter:
                done, total = int(counter["done"] or counter["percent"]), int(counter["total"] or 100)
                self._bars.update(step.row, completed=done, total=total, refresh=done == total)

    def _hide(self, step: _RunningStep) -> None:
        with self._lock:
            if step.row is not None:
                self._bars.remove_task(step.row)
                if not self._bars.tasks:
                    self._bars.stop()
                    self._bars = None


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 120 else f"{int(seconds) // 60} min {int(seconds) % 60} s"
