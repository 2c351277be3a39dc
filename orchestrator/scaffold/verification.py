"""The part of a first recipe that runs the project's own tests."""

import re
import shlex
from pathlib import Path

from orchestrator.recipe.loading import pyproject_table
from orchestrator.scaffold.draft import Draft

_TEST_NAMES = ("test", "tests", "testing")
_PYTEST = ["{python}", "-m", "pytest"]


def describe_tests(draft: Draft, source: Path) -> None:
    """Take the command and its dependencies from cibuildwheel's settings, or else from the usual names."""
    cibuildwheel = pyproject_table(source, "tool", "cibuildwheel")
    command = _translated(cibuildwheel.get("test-command")) or _pytest_command(source)
    if not command:
        draft.ask("verify", "which command runs the project's tests? Without one, its modules are only imported.")
        draft.suggest("verify", "commands", [[*_PYTEST, "{source}/tests"]])
        return
    draft.set("verify", "commands", [command], "The project's own tests, run against the installed pair.")
    declared_extras = pyproject_table(source, "project", "optional-dependencies")
    declared_groups = pyproject_table(source, "dependency-groups")
    extras = _names(cibuildwheel.get("test-extras")) or [name for name in _TEST_NAMES if name in declared_extras]
    groups = _names(cibuildwheel.get("test-groups")) or [name for name in _TEST_NAMES if name in declared_groups]
    # cibuildwheel hands these to pip, so they may hold its options and files too.
    requires = [word for word in _names(cibuildwheel.get("test-requires")) if re.match(r"\w(?!.*(/|\.txt$))", word)]
    declared = [*map(declared_extras.get, extras), *map(declared_groups.get, groups), requires]
    if "pytest" in command and "pytest" not in str(declared):
        requires.append("pytest")
    for key, names in (("extras", extras), ("dependency-groups", groups), ("requires", requires)):
        if names:
            draft.set("verify", key, names)


def _names(setting: object) -> list[str]:
    """cibuildwheel takes a list, or one string of words."""
    if isinstance(setting, list):
        return [str(item) for item in setting]
    return [word.strip("'\",") for word in str(setting or "").split()]


def _translated(command: object) -> list[str] | None:
    """Return cibuildwheel's test command as arguments. None if it needs a shell or runs in copied folders."""
    if not isinstance(command, str) or re.search(r"[;&|<>$*`]", command):
        return None
    try:
        words = shlex.split(re.sub(r"\{(project|package)\}", "{source}", command))
    except ValueError:
        return None
    if not any("{source}" in word or word == "--pyargs" for word in words):
        return None
    if words[0] == "pytest":
        return [*_PYTEST, *words[1:]]
    return ["{python}", *words[1:]] if words[0] in ("python", "python3") else None


def _pytest_command(source: Path) -> list[str] | None:
    folders = [name for name in _TEST_NAMES if any((source / name).glob("**/test_*.py"))]
    files = sorted(path.name for glob in ("test.py", "tests.py", "test_*.py") for path in source.glob(glob))
    places = [f"{{source}}/{name}" for name in folders or files]
    return [*_PYTEST, *places] if places else None
