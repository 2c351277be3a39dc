"""Example machines, on which we can work out what an installer would do with a release."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from packaging.tags import Tag, compatible_tags, cpython_tags, generic_tags

from orchestrator.wheels.coverage import installs_wherever
from orchestrator.wheels.markers import marker_values
from orchestrator.wheels.model import PythonTag, Wheel
from orchestrator.wheels.platforms import oldest_system, parse_platform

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
