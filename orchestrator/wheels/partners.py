"""The other half of a pair."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.errors import BadWheelError
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.read import peek_wheel


def partner_of(wheel: Wheel, others: Iterable[Wheel]) -> Wheel | None:
    ours = wheel.manifest
    for other in others:
        theirs = other.manifest
        if ours and theirs and ours.role != theirs.role and ours.build_id == theirs.build_id:
            same_project = canonicalize_name(ours.project) == canonicalize_name(theirs.project)
            if same_project and wheel.version == other.version:
                return other
    return None


def with_partners(paths: Sequence[Path], *roles: str) -> list[Path]:
    """Add the partner of each wheel that has one of `roles`, if it was not given and lies in the same folder."""
    given = [peek_wheel(path) for path in paths]
    found = list(paths)
    for path, wheel in zip(paths, given, strict=True):
        if wheel.role in roles and not partner_of(wheel, given):
            for neighbour in sorted(path.parent.glob(f"*-{wheel.version}-*.whl")):
                with suppress(BadWheelError):
                    if partner_of(wheel, [peek_wheel(neighbour)]):
                        found.append(neighbour)
                        break
    return list(dict.fromkeys(found))
