"""What a list of requirements asks for on one machine, however its markers are spelled."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from packaging.markers import Marker
from packaging.utils import canonicalize_name

from orchestrator.wheels.machines import Machine
from orchestrator.wheels.metadata import parse_requirement
from orchestrator.wheels.pins import Pin, pin_in

_TOKEN = re.compile(r"""  "[^"]*" | '[^']*' | [()] | [^\s()"']+  """, re.VERBOSE)
_VARIABLE = re.compile(r"(?!(and|or|in|not)$)[a-z_.]+")
_KNOWN_FROM_TAGS = frozenset({"sys_platform", "platform_machine", "implementation_name", "python_version"})
"""The variables of the markers that we write."""


class Demand(NamedTuple):
    name: str
    requirement: str
    """Without its marker."""
    conditions: frozenset[str] = frozenset()
    """The parts of its marker that the machine does not settle, such as an extra."""


def demands_on(machine: Machine, lines: Iterable[str]) -> set[Demand]:
    """Return what these Requires-Dist lines ask for on `machine`."""
    demands = set()
    for line in lines:
        demand, settled = _divided(line)
        if all(_holds(condition, machine) for condition in settled):
            demands.add(demand)
    return demands


def pins_on(machine: Machine, lines: Iterable[str]) -> set[Pin]:
    """Return the exact versions that these lines ask for on `machine`, with some extra or with none."""
    demands = demands_on(machine, lines)
    pins = (_pin_of(demand) for demand in demands if all(text.startswith("extra ==") for text in demand.conditions))
    return set(filter(None, pins))


@cache
def _pin_of(demand: Demand) -> Pin | None:
    requirement = parse_requirement(demand.requirement)
    return pin_in(requirement) if requirement else None


@cache
def _holds(condition: str, machine: Machine) -> bool:
    return Marker(condition).evaluate(machine.marker_values)


@cache
def _divided(line: str) -> tuple[Demand, list[str]]:
    """Return the demand, and the conditions for it that a machine settles."""
    requirement = parse_requirement(line)
    if requirement is None:
        return Demand("", line), []
    conditions = list(_conditions(_TOKEN.findall(str(requirement.marker or ""))))
    settled = [tokens for tokens in conditions if _variables_in(tokens) <= _KNOWN_FROM_TAGS]
    others = frozenset(" ".join(tokens) for tokens in conditions if tokens not in settled)
    requirement.name, requirement.marker = canonicalize_name(requirement.name), None
    return Demand(requirement.name, str(requirement), others), [" ".join(tokens) for tokens in settled]


def _variables_in(tokens: list[str]) -> set[str]:
    return {token for token in tokens if _VARIABLE.fullmatch(token)}


def _conditions(tokens: list[str]) -> Iterator[list[str]]:
    """Yield the parts of a marker that must all hold."""
    parts: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        if depth == 0 and token == "or":
            yield tokens
            return
        depth += {"(": 1, ")": -1}.get(token, 0)
        if depth == 0 and token == "and":
            parts.append([])
        else:
            parts[-1].append(token)
    for part in filter(None, parts):
        yield from _conditions(part[1:-1]) if part[0] == "(" else [part]
