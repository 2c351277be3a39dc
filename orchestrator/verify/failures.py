"""Finding the cause of a failure in all that a command printed."""

import re
from itertools import groupby

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_PYTHON_ERROR = re.compile(r"[\w.]+(Error|Exception)(:|$)")
_PYTEST_ERROR = re.compile(r"E( {3}|$)")
_PYTEST_SUMMARY = re.compile(r"(FAILED|ERROR) \S")
_MOST_LINES = 12


def real_error(output: str) -> str:
    """Return the last error that pytest explains, or else the last Python exception, or else the last line."""
    lines = [line for line in _COLOUR.sub("", output).splitlines() if line.strip()]
    return "\n".join(_from_pytest(lines) or _from_last_exception(lines))


def _from_pytest(lines: list[str]) -> list[str]:
    """pytest starts the lines of an error with `E`, and ends with a line for each test that failed."""
    errors = [list(block) for is_error, block in groupby(lines, _is_pytest_error) if is_error]
    explanation = [line[1:].strip() for line in errors[-1]] if errors else []
    failed_tests = [line for line in lines if _PYTEST_SUMMARY.match(line)]
    has_no_other_cause = not any(map(_PYTHON_ERROR.match, lines))
    if not explanation and not (failed_tests and has_no_other_cause):
        return []
    return [*list(filter(None, explanation))[:_MOST_LINES], *failed_tests[-_MOST_LINES:]]


def _is_pytest_error(line: str) -> bool:
    return bool(_PYTEST_ERROR.match(line))


def _from_last_exception(lines: list[str]) -> list[str]:
    starts = [index for index, line in enumerate(lines) if _PYTHON_ERROR.match(line)]
    if not starts:
        return lines[-1:]
    from_there = lines[starts[-1] :]
    # An exception long before the end may have been logged and survived.
    return from_there if len(from_there) <= _MOST_LINES else [*from_there[: _MOST_LINES - 2], "...", from_there[-1]]
