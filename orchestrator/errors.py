"""Errors that stop work. Each names its cause, and the fix in a hint."""

from pathlib import Path


class SplitBuildError(Exception):
    """Work cannot go on."""

    exit_status = 1

    def __init__(self, message: str, hint: str | None = None, log: Path | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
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
