"""Findings about how the wheels of a set get along."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.binaries.names import library_stem
from orchestrator.findings import Finding
from orchestrator.linkage.graph import Graph
from orchestrator.linkage.site import Node
from orchestrator.verify.libraries import title
from orchestrator.wheels.model import Wheel

# Libraries with process-wide state: thread pools, registries, allocators.
_RUNTIMES = {
    "OpenMP": r"gomp|omp|iomp5(md)?|omp140|vcomp140",
    "protobuf": r"protobuf(-lite)?",
    "C++ runtime": r"stdc\+\+(-6)?|c\+\+",
    "TBB": r"tbb\d*",
}


def installable_together(one: Wheel, other: Wheel) -> bool:
    if one.platform and other.platform and not one.platform.overlaps(other.platform):
        return False
    pythons = [
        {python for python, abi in wheel.interpreters if abi != "abi3" and python[:2] != "py"} for wheel in (one, other)
    ]
    return not all(pythons) or not pythons[0].isdisjoint(pythons[1])


def environments(wheels: Sequence[Wheel]) -> list[list[Wheel]]:
    """Wheels of one name cannot be installed together, so each is judged with the others that suit it."""
    by_name: dict[str, list[Wheel]] = defaultdict(list)
    for wheel in wheels:
        by_name[wheel.key].append(wheel)
    found: list[list[Wheel]] = []
    for rivals in sorted(by_name.values(), key=len, reverse=True):
        for wheel in rivals:
            if any(wheel in group for group in found):
                continue
            group = [wheel]
            for others in by_name.values():
                if others is not rivals:
                    group.append(max(others, key=lambda other: _suitability(wheel, other)))
            found.append(sorted(group, key=wheels.index))
    return found


def _suitability(wheel: Wheel, other: Wheel) -> tuple[bool, bool, bool]:
    same_build = bool(wheel.manifest and other.manifest and wheel.manifest.build_id == other.manifest.build_id)
    return installable_together(wheel, other), wheel.version == other.version, same_build


def pair_findings(wheels: Sequence[Wheel]) -> Iterator[Finding]:
    for one, other in combinations(wheels, 2):
        if not installable_together(one, other):
            message = f"{one.label} and {other.label} are for different platforms or Pythons."
            hint = "Check each environment's wheels by themselves."
            yield Finding(code="wrong-tag", severity="error", wheel=one.label, message=message, hint=hint)
        for path in sorted(one.files.keys() & other.files.keys()):
            yield Finding(
                code="path-owned-twice",
                severity="error",
                wheel=one.label,
                file=path,
                message=f"{path} is in both {title(one)} and {title(other)}; uninstalling either deletes it.",
                hint="Give each path one owner; `split-build repair` does.",
            )
        yield from _wrong_native(one, other)
        yield from _wrong_native(other, one)


def _wrong_native(thin: Wheel, native: Wheel) -> Iterator[Finding]:
    wanted, given = thin.manifest, native.manifest
    if wanted and wanted.role == "thin" and canonicalize_name(wanted.native_name) == native.key:
        pins = [item for item in thin.metadata.requirements() if canonicalize_name(item.name) == native.key]
        pinned = all(pin.specifier.contains(native.version, prereleases=True) for pin in pins)
        if not pinned or not given or given.build_id != wanted.build_id:
            yield Finding(
                code="wrong-native-wheel",
                severity="error",
                wheel=thin.label,
                message=f"{title(thin)} was made for another build than {native.label}, and will refuse to import.",
                hint="Use the native wheel that was made with it.",
            )


def pin_findings(graph: Graph) -> Iterator[Finding]:
    site = graph.site
    linked = {(node.wheel, link.target.wheel) for node, links in graph.links.items() for link in links if link.target}
    for wheel in site.wheels:
        for requirement in site.requirements[wheel]:
            other = next((given for given in site.wheels if given.key == canonicalize_name(requirement.name)), None)
            if other is None or other is wheel:
                continue
            exact = any(
                spec.operator in ("==", "===")
                and "*" not in spec.version
                and ("+" in spec.version) == bool(Version(other.version).local)
                for spec in requirement.specifier
            )
            if not requirement.specifier.contains(other.version, prereleases=True):
                message = (
                    f"{title(wheel)} requires {requirement.name}{requirement.specifier}, and {other.version} was given."
                )
                hint = "Installers will refuse this set, or replace one of the two."
                yield Finding(code="pin-conflict", severity="warning", wheel=wheel.label, message=message, hint=hint)
            elif (wheel, other) in linked and not exact:
                message = f"{title(wheel)} links against {other.name}, and `{requirement}` admits other builds of it."
                hint = "Pin the exact version that it was built against; `split-build match` shows which ones resolve."
                yield Finding(code="loose-pin", severity="warning", wheel=wheel.label, message=message, hint=hint)


def program_findings(graph: Graph) -> Iterator[Finding]:
    for node, links in graph.links.items():
        needs_native = any(link.target and link.target.wheel.role == "native" for link in links)
        if node.binary.executable and node.wheel.role == "thin" and needs_native:
            yield Finding(
                code="one-prefix-only",
                severity="warning",
                wheel=node.wheel.label,
                file=node.file,
                message=f"the program {node.file} runs only when both wheels are in one prefix.",
                hint="Build it in the native phase, so that it goes with its libraries.",
            )


def duplicate_findings(graph: Graph) -> Iterator[Finding]:
    copies: dict[str, list[Node]] = defaultdict(list)
    for node in graph.site.nodes:
        if not node.binary.executable and not node.binary.extension:
            stem = library_stem(node.name)
            runtime = next((name for name, pattern in _RUNTIMES.items() if re.fullmatch(pattern, stem)), None)
            copies[runtime or node.binary.soname or node.path].append(node)
    for name, nodes in copies.items():
        if len({node.path for node in nodes}) > 1:
            yield Finding(
                code="duplicate-library",
                severity="warning",
                wheel=nodes[-1].wheel.label,
                file=nodes[-1].file,
                library=nodes[-1].name,
                message=f"{name} is there {len(nodes)} times: {', '.join(node.file for node in nodes)}.",
                hint="Two loaded copies keep separate state. Bundle it once.",
            )
