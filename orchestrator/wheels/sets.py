"""Wheels that are judged together, and which of them belong to which."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Generic

from orchestrator.errors import BadWheelError
from orchestrator.wheels.links import LinkGraph
from orchestrator.wheels.manifest import Role
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.native import AnyWheel, NativeRef
from orchestrator.wheels.read import peek_wheel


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
        # The most numerous name goes first, so that each of its wheels leads a subset and few others need to.
        for rivals in sorted(by_name.values(), key=len, reverse=True):
            for wheel in rivals:
                if any(wheel in environment.wheels for environment in found):
                    continue
                chosen = [wheel]
                for others in by_name.values():
                    if others is not rivals:
                        chosen.append(max(others, key=lambda other: _suitability(wheel, other)))
                found.append(WheelSet(sorted(chosen, key=self.wheels.index)))
        return found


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
