"""The recipe's own commands, which often run the project's tests: what they need, running them, and why they failed."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name

from orchestrator.audit.verify.imports import own_names
from orchestrator.audit.verify.targets import InstallTarget
from orchestrator.base.errors import InputError
from orchestrator.base.process import CommandError
from orchestrator.formats.wheels.links import breadth_first
from orchestrator.formats.wheels.metadata import parse_requirement
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.host.environments import other_requirements
from orchestrator.payload.probes import PROBES
from orchestrator.recipe.globs import expand
from orchestrator.recipe.loading import read_toml
from orchestrator.recipe.model import Verify, Words

# Finding the cause of a failure in all that a command printed.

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


# The recipe's own commands, which often run the project's tests from its source folder.


def reads_source(settings: Verify) -> bool:
    """Whether the result depends on the source folder, and not on the wheels alone."""
    words = (word for command in settings.commands for word in command)
    return bool(settings.dependency_groups) or any("{source}" in word for word in words)


def run_commands(
    settings: Verify, target: InstallTarget, homes: Mapping[Wheel, Path], source: Path | None
) -> Iterator[str]:
    """Run every command, and yield why each one failed. `homes` has the site-packages of each installed wheel."""
    env = target.env
    values = {"python": target.python[-1]}
    if source and reads_source(settings):
        values["source"] = str(source.absolute())
        env = _sparing_the_source(env, target.folder)
        _prefer_installed(target, homes)
    for command in settings.commands:
        start = target.log.path.stat().st_size
        try:
            target.log.run(_expanded(command, target, values), target.folder, env)
        except CommandError as error:
            # The error holds only the last lines, and a test runner ends with a summary.
            logged = target.log.path.read_bytes()[start:].decode(errors="replace")
            output = logged.partition("\n")[2] if error.output else ""
            yield real_error(output) or f"exit status {error.status}"


def _expanded(command: Words, target: InstallTarget, values: Mapping[str, str]) -> list[str]:
    words = []
    for word in command:
        if word == "{python}":
            # A runner is several words.
            words += target.python
        else:
            words.append(expand(word, values))
    return words


def _sparing_the_source(env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Python and pytest would leave their caches in the user's checkout."""
    cache_option = shlex.join(["-o", f"cache_dir={folder / 'pytest-cache'}"])
    return {
        **env,
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_ADDOPTS": f"{env.get('PYTEST_ADDOPTS', '')} {cache_option}",
        # Tests that lie inside the package get imported from the installed copy, which pytest would refuse.
        "PY_IGNORE_IMPORTMISMATCH": "1",
    }


def _prefer_installed(target: InstallTarget, homes: Mapping[Wheel, Path]) -> None:
    """Have every Python of the target take the wheels' packages from where they were installed."""
    folder_of = {}
    for wheel, home in homes.items():
        # What a pinned wheel has in the project's packages is found through those.
        names = {wheel.manifest.package} if wheel.manifest and is_pinned(wheel) else own_names(wheel)
        for name in names:
            folder = home.joinpath(*name.split(".")[:-1])
            folder_of[name] = os.path.relpath(folder, target.site)
    (target.site / "split-build-installed.json").write_text(json.dumps(folder_of), encoding="utf-8")
    target.run_at_start(PROBES / "installed_first.py")


# What the recipe's commands need installed: requirements, extras of the project, and dependency groups.

_EXTRA_CLAUSE = re.compile(r'extra == "([^"]*)"|"([^"]*)" == extra')
# Markers have no constants.
_TRUE = 'python_version >= "0"'
_FALSE = 'python_version < "0"'


def command_requirements(settings: Verify, project: Wheel, wheels: Sequence[Wheel], source: Path | None) -> list[str]:
    """Return requirement lines, less any on `wheels`. Raise InputError for an unknown extra or group."""
    lines = list(settings.requires)
    if settings.dependency_groups and source:
        lines += group_requirements(source / "pyproject.toml", settings.dependency_groups)
    extras = list(settings.extras)
    for requirement in filter(None, map(parse_requirement, lines)):
        if canonicalize_name(requirement.name) == project.key:
            extras += requirement.extras
    return other_requirements([*lines, *extra_requirements(project, extras)], wheels)


def extra_requirements(wheel: Wheel, extras: Sequence[str]) -> list[str]:
    """Return what these extras add, with markers that no longer mention an extra.

    An installer could expand `name[extra]`, but it might then take `name` from an index, where it may be a stranger's.
    """
    declared = {canonicalize_name(extra) for extra in wheel.metadata.get_all("Provides-Extra")}
    wanted = [canonicalize_name(extra) for extra in extras]
    for extra in wanted:
        if extra not in declared:
            hint = f"Its extras are: {', '.join(sorted(declared)) or 'none'}. Correct the recipe's [verify]."
            raise InputError(f"{wheel.name} has no extra {extra!r}.", hint)

    def included(extra: NormalizedName) -> list[NormalizedName]:
        """An extra may require the project itself, with other extras."""
        own = [item for item in _added_by(wheel, extra) if canonicalize_name(item.name) == wheel.key]
        return [canonicalize_name(name) for item in own for name in item.extras]

    added = [item for extra in breadth_first(wanted, included) for item in _added_by(wheel, extra)]
    return [str(item) for item in added if canonicalize_name(item.name) != wheel.key]


def _added_by(wheel: Wheel, extra: str) -> list[Requirement]:
    def settle(clause: re.Match[str]) -> str:
        return _TRUE if canonicalize_name(clause[1] or clause[2] or "") == extra else _FALSE

    added = []
    for requirement in wheel.metadata.requirements():
        marker = str(requirement.marker or "")
        if any(settle(clause) == _TRUE for clause in _EXTRA_CLAUSE.finditer(marker)):
            requirement.marker = Marker(_EXTRA_CLAUSE.sub(settle, marker))
            added.append(requirement)
    return added


def group_requirements(pyproject: Path, names: Sequence[str]) -> list[str]:
    """Return the requirements of these dependency groups (PEP 735), and of the groups that they include."""
    table = read_toml(pyproject).get("dependency-groups", {}) if pyproject.is_file() else {}
    groups = {canonicalize_name(name): items for name, items in table.items()}
    lines = []
    waiting = list(names)
    done = set()
    while waiting:
        name = canonicalize_name(waiting.pop())
        if name in done:
            continue
        done.add(name)
        if not isinstance(groups.get(name), list):
            hint = f"Its groups are: {', '.join(groups) or 'none'}. Correct `verify.dependency-groups`."
            raise InputError(f"{pyproject} has no dependency group {name!r}.", hint)
        for item in groups[name]:
            if isinstance(item, Mapping) and "include-group" in item:
                waiting.append(str(item["include-group"]))
            elif isinstance(item, str) and parse_requirement(item):
                lines.append(item)
            else:
                raise InputError(f"{pyproject}: {item!r} in the group {name!r} is no requirement.", "Correct it.")
    return lines
