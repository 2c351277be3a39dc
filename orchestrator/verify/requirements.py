"""What the recipe's commands need installed: requirements, extras of the project, and dependency groups."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import NormalizedName, canonicalize_name

from orchestrator.errors import InputError
from orchestrator.recipe.loading import read_toml
from orchestrator.recipe.model import Verify
from orchestrator.toolchain.environments import other_requirements
from orchestrator.wheels.links import breadth_first
from orchestrator.wheels.metadata import parse_requirement
from orchestrator.wheels.model import Wheel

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
