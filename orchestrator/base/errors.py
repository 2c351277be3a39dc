"""Errors that stop work. Each names its cause, and the fix in a hint."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

HintFitter = Callable[[str], str | None]
# Not a context variable, which the threads of a build would not see.
_hint_fitters: list[HintFitter] = []


@contextmanager
def hints_fitted_by(fitter: HintFitter) -> Iterator[None]:
    """While a command runs, word every hint for that command."""
    _hint_fitters.append(fitter)
    try:
        yield
    finally:
        _hint_fitters.pop()


def fitted(hint: str | None) -> str | None:
    return _hint_fitters[-1](hint) if hint and _hint_fitters else hint


class SplitBuildError(Exception):
    """Work cannot go on."""

    exit_status = 1

    def __init__(self, message: str, hint: str | None = None, log: Path | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = fitted(hint)
        self.log = log


class BuildError(SplitBuildError):
    """A build, a repair or a check failed."""


class InputError(SplitBuildError):
    """The command line, the recipe or an input file is wrong."""

    exit_status = 2


class BadWheelError(InputError):
    """A file is not a sound wheel."""

    def __init__(self, wheel: Path, problem: str, hint: str = "Download or build the wheel again.") -> None:
        super().__init__(f"{wheel.name}: {problem}", hint)
