"""Wheels that are judged together, and which of them belong to which."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from packaging.utils import canonicalize_name

from orchestrator.errors import BadWheelError
from orchestrator.wheels.links import LinkGraph
from orchestrator.wheels.manifest import Role
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.native import AnyWheel, NativeRef
from orchestrator.wheels.pins import is_pinned_half, is_stand_in
from orchestrator.wheels.read import peek_wheel

_Member = TypeVar("_Member", bound=Wheel)


class WheelSet(Generic[AnyWheel]):
    """Any number of native wheels, thin wheels and others. A native wheel may be of an earlier version."""

    def __init__(self, wheels: Iterable[AnyWheel]) -> None:
        self.wheels: Sequence[AnyWheel] = list(dict.fromkeys(wheels))
        self.natives: Sequence[AnyWheel] = [wheel for wheel in self.wheels if wheel.role == "native"]
        self.thins: Sequence[AnyWheel] = [wheel for wheel in self.wheels if wheel.role == "thin"]

    def __iter__(self) -> Iterator[AnyWheel]:
        return iter(self.wheels)

    def __len__(self) -> int:
        return len(self.wheels)

    @property
    def project(self) -> str:
        """The project whose recipe applies: that of the first pair, or else the first wheel's."""
        for wheel in self.wheels:
            if wheel.manifest:
                return wheel.manifest.project
        return self.wheels[0].name

    def native_of(self, thin: Wheel) -> AnyWheel | None:
        """Return the native wheel that `thin` needs, if the set has it."""
        return next((native for native in self.natives if is_pair(thin, native)), None)

    def thins_of(self, native: Wheel) -> list[AnyWheel]:
        return [thin for thin in self.thins if is_pair(thin, native)]

    def partner_of(self, wheel: Wheel) -> AnyWheel | None:
        """Return the other half of a pair: a thin wheel's native wheel, or a native wheel's first thin wheel."""
        return self.native_of(wheel) or next(iter(self.thins_of(wheel)), None)

    @cached_property
    def links(self) -> LinkGraph:
        """Which binaries serve which, for a set that one environment can hold."""
        if len(self.wheels) == 1:
            return self.wheels[0].links
        return LinkGraph({path: binary for wheel in self.wheels for path, binary in wheel.binaries.items()})

    @cached_property
    def environments(self) -> "list[WheelSet[AnyWheel]]":
        """The subsets to judge. An environment holds one wheel of each name, and every wheel is in some subset."""
        by_name: dict[str, list[AnyWheel]] = defaultdict(list)
        for wheel in self.wheels:
            by_name[wheel.key].append(wheel)
        found: list[WheelSet[AnyWheel]] = []
        placed: set[AnyWheel] = set()
        # The most numerous name goes first, so that each of its wheels leads a subset and few others need to.
        # A wheel that is only another's pinned half waits to be chosen by that one.
        leaders = [wheel for rivals in sorted(by_name.values(), key=len, reverse=True) for wheel in rivals]
        for leader in sorted(leaders, key=lambda wheel: wheel.role == "native" and is_pinned_half(wheel)):
            if leader not in placed:
                chosen = _environment_of(leader, by_name.values())
                placed.update(chosen)
                found.append(WheelSet(wheel for wheel in self.wheels if wheel in chosen))
        return found


def _environment_of(leader: _Member, rivalries: Iterable[list[_Member]]) -> list[_Member]:
    """Return `leader`, and of each other name the wheel that suits it best."""
    chosen = [leader]
    for rivals in rivalries if not is_stand_in(leader) else ():
        candidates = [other for other in rivals if other.key != leader.key and _may_join(other, leader)]
        if candidates:
            chosen.append(max(candidates, key=lambda other: _suitability(leader, other)))
    return chosen


def _may_join(other: Wheel, leader: Wheel) -> bool:
    """In a release, one platform may be split and another whole. The whole wheel has no use for half a pair."""
    if is_stand_in(other):
        return False
    is_whole_beside_half = not leader.manifest and is_pinned_half(other) and _project_of(other) == leader.key
    return not is_whole_beside_half or leader.installs_beside(other)


def _project_of(wheel: Wheel) -> str:
    return canonicalize_name(wheel.manifest.project) if wheel.manifest else wheel.key


def is_pair(thin: Wheel, native: Wheel) -> bool:
    """Whether `native` is the very native wheel that `thin` needs."""
    needed = NativeRef.needed_by(thin)
    return needed is not None and needed.is_met_by(native) and thin.installs_beside(native)


def _suitability(wheel: Wheel, other: Wheel) -> tuple[bool, ...]:
    """A sort key: the most important fact comes first."""
    are_partners = is_pair(wheel, other) or is_pair(other, wheel)
    return wheel.installs_beside(other), are_partners, wheel.version == other.version


def with_partners(paths: Sequence[Path], *roles: Role) -> list[Path]:
    """Add the partner of each wheel that has one of `roles`, if it was not given and lies in the same folder."""
    given = WheelSet(peek_wheel(path) for path in paths)
    found = list(paths)
    for wheel in given:
        if wheel.role in roles and not given.partner_of(wheel):
            partner = _partner_in_folder(wheel, wheel.path.parent)
            if partner:
                found.append(partner)
    return list(dict.fromkeys(found))


def _partner_in_folder(wheel: Wheel, folder: Path) -> Path | None:
    needed = NativeRef.needed_by(wheel)
    version = needed.version if needed else wheel.version
    for neighbour in sorted(folder.glob(f"*-{version}-*.whl")):
        with suppress(BadWheelError):
            if WheelSet([peek_wheel(neighbour)]).partner_of(wheel):
                return neighbour
    return None
