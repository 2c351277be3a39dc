"""Example machines, on which we can work out what an installer would do with a wheel's tags and requirements."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import Literal, NamedTuple

from packaging.markers import Marker
from packaging.tags import Tag, compatible_tags, cpython_tags, generic_tags
from packaging.utils import canonicalize_name

from orchestrator.formats.wheels.markers import marker_values
from orchestrator.formats.wheels.metadata import parse_requirement
from orchestrator.formats.wheels.model import PythonTag, Wheel
from orchestrator.formats.wheels.pins import Pin, pin_in
from orchestrator.formats.wheels.platforms import oldest_system, parse_platform

# Comparing the machines that two wheels' platform tags admit.


class _Admitted(NamedTuple):
    """The machines of one processor on which a platform tag installs."""

    system: str
    arch: str
    libc: Literal["glibc", "musl"] | None = None
    """None where the tag does not ask for one."""
    oldest: tuple[int, ...] = ()
    """The oldest C library or macOS."""

    def includes(self, other: "_Admitted") -> bool:
        if self.system == "any":
            return True
        same_kind = (self.system, self.arch) == (other.system, other.arch) and self.libc in (None, other.libc)
        return same_kind and self.oldest <= other.oldest

    def meets(self, other: "_Admitted") -> bool:
        # A new enough machine satisfies any two versions.
        ours, theirs = self._replace(oldest=()), other._replace(oldest=())
        return ours.includes(theirs) or theirs.includes(ours)


def installs_wherever(platform_tags: list[str], other_tags: list[str]) -> bool:
    """Whether every machine that accepts one of `other_tags` accepts one of `platform_tags` too."""
    ours = _admitted_by(platform_tags)

    def is_included(theirs: _Admitted) -> bool:
        return any(machines.includes(theirs) for machines in ours)

    return all(map(is_included, _admitted_by(other_tags)))


def share_a_machine(platform_tags: list[str], other_tags: list[str]) -> bool:
    """Whether some machine accepts one of each list of platform tags."""
    theirs = _admitted_by(other_tags)
    return any(ours.meets(other) for ours in _admitted_by(platform_tags) for other in theirs)


def _admitted_by(platform_tags: list[str]) -> list[_Admitted]:
    return [machines for tag in platform_tags for machines in _admitted_by_tag(tag)]


def _admitted_by_tag(tag: str) -> list[_Admitted]:
    platform = parse_platform(tag)
    if platform is None:
        return [_Admitted(tag, arch="")]
    # Installers accept a plain linux_* tag on every Linux, with glibc or musl of any age.
    if platform.system == "windows" or tag.startswith("linux_"):
        return [_Admitted(platform.system, platform.archs[0])]
    if platform.system == "linux":
        return [_Admitted("linux", platform.archs[0], "musl" if platform.musl else "glibc", oldest_system([tag]))]
    return [_Admitted("macos", arch, oldest=oldest_system([tag], arch)) for arch in platform.archs]


# Example machines, on which we can work out what an installer would do with a release.

Tags = frozenset[Tag]
"""The tags of one wheel: every combination of some Pythons, some ABIs and some platforms."""

_USUAL_MINOR = 12
_FIRST_FREE_THREADED = 13
_FIRST_AND_LAST_MICRO = (0, 99)
_USUAL_PLATFORMS = (
    "manylinux_2_40_x86_64",
    "manylinux_2_40_aarch64",
    "manylinux_2_40_s390x",
    "musllinux_1_2_x86_64",
    "macosx_15_0_arm64",
    "win_amd64",
)
_MINOR_IN_TEXT = re.compile(r"(?<![\d.])3\.(\d\d?)\b")


class Machine(NamedTuple):
    python: PythonTag
    """Its interpreter and that one's own ABI, such as cp313 and cp313t."""
    platform: str
    """The newest platform tag that it takes."""
    micro: int = 0

    def __str__(self) -> str:
        return f"{self.python.abi} on {self.platform}"

    @property
    def version(self) -> str:
        return f"3.{self.python.minor}.{self.micro}"

    @property
    def marker_values(self) -> dict[str, str]:
        return marker_values(Tag(*self.python, self.platform)) | {"python_full_version": self.version}

    def takes_tags(self, tags: Tags) -> bool:
        return _python_takes(self.python, tags) and _platform_takes(self.platform, tags)

    def takes(self, wheel: Wheel) -> bool:
        return self.takes_tags(wheel.tags) and wheel.metadata.admits_python(self.version)


@cache
def _python_takes(python: PythonTag, tags: Tags) -> bool:
    return any(PythonTag(tag.interpreter, tag.abi) in _taken_by(python) for tag in tags)


@cache
def _taken_by(python: PythonTag) -> set[PythonTag]:
    version = (3, python.minor)
    if python.python.startswith("cp"):
        own = cpython_tags(version, [python.abi], ["any"])
    else:
        own = generic_tags(python.python, [python.abi], ["any"])
    return {PythonTag(tag.interpreter, tag.abi) for tag in (*own, *compatible_tags(version, python.python, ["any"]))}


@cache
def _platform_takes(platform: str, tags: Tags) -> bool:
    return installs_wherever(sorted({tag.platform for tag in tags}), [platform])


def machines_for(wheels: Sequence[Wheel]) -> list[Machine]:
    """Return every kind of machine that these wheels could treat differently, by their tags or their metadata."""
    fields = [line for wheel in wheels for line in wheel.metadata.get_all("Requires-Python")]
    markers = [line.partition(";")[2] for wheel in wheels for line in wheel.metadata.get_all("Requires-Dist")]
    minors = {int(minor) for text in {*fields, *markers} for minor in _MINOR_IN_TEXT.findall(text)}
    machines = machines_around([wheel.tags for wheel in wheels], minors)
    return [machine._replace(micro=micro) for machine in machines for micro in _FIRST_AND_LAST_MICRO]


def machines_around(tag_sets: Iterable[Tags], more_minors: Collection[int] = ()) -> list[Machine]:
    """Return the machines that these tags name, and their neighbours.

    Those have the next Python or the last, free threading, an older system, musl, or another processor.
    """
    tags = {tag for tag_set in tag_sets for tag in tag_set}
    pythons = _pythons_around({PythonTag(tag.interpreter, tag.abi) for tag in tags}, more_minors)
    platforms = {platform for tag in tags for platform in _platforms_around(tag.platform)}.union(_USUAL_PLATFORMS)
    return [Machine(python, platform) for python, platform in product(sorted(pythons), sorted(platforms))]


def _pythons_around(named: Collection[PythonTag], more_minors: Collection[int]) -> set[PythonTag]:
    minors = {tag.minor for tag in named if tag.minor}.union(more_minors) or {_USUAL_MINOR}
    pythons = {tag for tag in named if tag.minor and tag.has_own_abi and tag.is_possible}
    for minor in range(max(1, min(minors) - 1), max(*minors, _FIRST_FREE_THREADED) + 2):
        pythons.add(PythonTag(f"cp3{minor}", f"cp3{minor}"))
        if minor >= _FIRST_FREE_THREADED:
            pythons.add(PythonTag(f"cp3{minor}", f"cp3{minor}t"))
    return pythons | {PythonTag(f"pp3{max(minors)}", f"pypy3{max(minors)}_pp73")}


def _platforms_around(tag: str) -> Iterator[str]:
    platform = parse_platform(tag)
    if platform is None or platform.system == "windows":
        yield from [] if tag == "any" else [tag]
        return
    for arch in platform.archs:
        if platform.system == "linux":
            yield from (f"manylinux_2_40_{arch}", f"musllinux_1_2_{arch}")
        if not tag.startswith("linux_"):
            family = "macosx" if platform.system == "macos" else "musllinux" if platform.musl else "manylinux"
            spelled = "arm64" if (family, arch) == ("macosx", "aarch64") else arch
            major, minor = oldest_system([tag], arch)
            older = (major, minor - 1) if minor else (major - 1, 0)
            yield from (f"{family}_{version[0]}_{version[1]}_{spelled}" for version in ((major, minor), older))


# What a list of requirements asks for on one machine, however its markers are spelled.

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
