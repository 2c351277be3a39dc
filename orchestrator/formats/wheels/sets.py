"""Wheels that are judged together, and which of them belong to which."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic

from packaging.utils import canonicalize_name

from orchestrator.base.errors import BadWheelError
from orchestrator.formats.wheels.links import LinkGraph
from orchestrator.formats.wheels.manifest import Role
from orchestrator.formats.wheels.model import AnyWheel, GivenWheel, StoredWheel, Wheel
from orchestrator.formats.wheels.names import superseded_names
from orchestrator.formats.wheels.native import NativeRef
from orchestrator.formats.wheels.pins import is_pinned, is_stand_in
from orchestrator.formats.wheels.read import peek_wheel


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

    def natives_of(self, thin: Wheel) -> list[AnyWheel]:
        """Return the native wheels that `thin` needs, as far as the set has them: the first of each name."""
        return list({native.key: native for native in reversed(self.natives) if is_pair(thin, native)}.values())

    def thins_of(self, native: Wheel) -> list[AnyWheel]:
        return [thin for thin in self.thins if is_pair(thin, native)]

    def partners_of(self, wheel: Wheel) -> list[AnyWheel]:
        """Return what completes `wheel`: a thin wheel's native wheels, or a native wheel's first thin wheel."""
        return self.natives_of(wheel) or self.thins_of(wheel)[:1]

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
        # A wheel that is only pinned by another waits to be chosen by that one.
        leaders = [wheel for rivals in sorted(by_name.values(), key=len, reverse=True) for wheel in rivals]
        for leader in sorted(leaders, key=lambda wheel: wheel.role == "native" and is_pinned(wheel)):
            if leader not in placed:
                chosen = _environment_of(leader, by_name.values())
                placed.update(chosen)
                found.append(WheelSet(wheel for wheel in self.wheels if wheel in chosen))
        return found


def _environment_of(leader: GivenWheel, rivalries: Iterable[list[GivenWheel]]) -> list[GivenWheel]:
    """Return `leader`, and of each other name the wheel that suits it best."""
    chosen = [leader]
    for rivals in rivalries if not is_stand_in(leader) else ():
        candidates = [other for other in rivals if other.key != leader.key and _may_join(other, leader)]
        if candidates:
            chosen.append(max(candidates, key=lambda other: _suitability(leader, other)))
    return chosen


def _may_join(other: Wheel, leader: Wheel) -> bool:
    """In a release, one platform may be split and another whole. The whole wheel has no use for a pinned one."""
    if is_stand_in(other):
        return False
    is_whole_beside_pinned = not leader.manifest and is_pinned(other) and other.project == leader.key
    return not is_whole_beside_pinned or leader.installs_beside(other)


def is_pair(thin: Wheel, native: Wheel) -> bool:
    """Whether `native` is the very build of a native wheel that `thin` needs."""
    return any(needed.is_met_by(native) for needed in NativeRef.all_needed_by(thin)) and thin.installs_beside(native)


def superseded(wheels: Sequence[GivenWheel]) -> list[GivenWheel]:
    names = superseded_names([wheel.filename for wheel in wheels])
    return [wheel for wheel in wheels if wheel.filename in names]


def _suitability(wheel: Wheel, other: Wheel) -> tuple[bool, ...]:
    """A sort key: the most important fact comes first."""
    are_partners = is_pair(wheel, other) or is_pair(other, wheel)
    # A release may have copies of a shared wheel for different Pythons, and pruned variants of any native wheel.
    share_a_tag = not wheel.interpreters.isdisjoint(other.interpreters)
    return wheel.installs_beside(other), are_partners, wheel.version == other.version, share_a_tag, not other.variant


def with_partners(paths: Sequence[Path], *roles: Role) -> list[Path]:
    """Add the partners of each wheel that has one of `roles`, if none was given and they lie in the same folder."""
    given = WheelSet(peek_wheel(path) for path in paths)
    found = list(paths)
    for wheel in given:
        if wheel.role in roles and not given.partners_of(wheel):
            found += [partner.path for partner in WheelSet(_neighbours(wheel)).partners_of(wheel)]
    return list(dict.fromkeys(found))


def _neighbours(wheel: StoredWheel) -> Iterator[StoredWheel]:
    """Yield the wheels in its folder that have the version of its partners."""
    for version in {needed.version for needed in NativeRef.all_needed_by(wheel)} or {wheel.version}:
        for path in sorted(wheel.path.parent.glob(f"*-{version}-*.whl")):
            with suppress(BadWheelError):
                yield peek_wheel(path)


# The wheels of one build: the one that has the project's name, and those that it pins.
#
# Only the manifest knows the layout. Code below the layouts asks this type instead.


@dataclass(frozen=True)
class BuildWheels(Generic[AnyWheel]):
    """Together they hold one project's files. A whole wheel is a build that pins nothing."""

    named: AnyWheel | None
    """The wheel that users ask for. None if it was not given."""
    pinned: Sequence[AnyWheel]
    """Those that were given of the wheels with a new name. An installer may put each in a prefix of its own."""

    @staticmethod
    def around(wheel: GivenWheel, given: Sequence[GivenWheel] = ()) -> "BuildWheels[GivenWheel]":
        """Return `wheel` with those of `given` that belong to it by name. Their build ids are not compared."""
        named = next((other for other in given if _pins(other, wheel)), None) if is_pinned(wheel) else wheel
        if named is None:
            return BuildWheels(
                None, list(dict.fromkeys([wheel, *(other for other in given if _are_parts(wheel, other))]))
            )
        return BuildWheels(named, [other for other in given if _pins(named, other)])

    def __iter__(self) -> Iterator[AnyWheel]:
        return iter([self.named, *self.pinned] if self.named else self.pinned)

    @property
    def lacks_pinned(self) -> bool:
        """Whether the named wheel pins one that was not given."""
        return self.named is not None and len({wheel.key for wheel in self.pinned}) < len(self.named.pinned_names)

    def original_path(self, path: str) -> str:
        """Return where a binary or a module was before the cut. Python code still knows it by that path."""
        return self._original_paths.get(path, path)

    @cached_property
    def _original_paths(self) -> dict[str, str]:
        return {new: old for wheel in self if wheel.manifest for old, new in wheel.manifest.moved.items()}


def _are_parts(one: Wheel, other: Wheel) -> bool:
    return (
        one.manifest is not None
        and bool(one.manifest.parts)
        and other.key in map(canonicalize_name, one.manifest.native_names)
    )


def _pins(named: Wheel, other: Wheel) -> bool:
    """An extension that was repaired against a native wheel pins it too, but is another project."""
    if named.manifest is None or other.manifest is None or is_pinned(named):
        return False
    return other.key in named.pinned_names and other.project == named.key
