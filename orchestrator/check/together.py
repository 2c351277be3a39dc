"""Findings about how the wheels of a set get along."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.binaries.names import library_stem
from orchestrator.check.libraries import title
from orchestrator.findings import Finding
from orchestrator.findings.sets import WRONG_NATIVE_WHEEL
from orchestrator.linkage.graph import Graph
from orchestrator.linkage.site import Node
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.native import NativeRef

# Libraries with process-wide state: thread pools, registries, allocators.
_RUNTIMES = {
    "OpenMP": r"gomp|omp|iomp5(md)?|omp140|vcomp140",
    "protobuf": r"protobuf(-lite)?",
    "C++ runtime": r"stdc\+\+(-6)?|c\+\+",
    "TBB": r"tbb\d*",
}


def pair_findings(wheels: Sequence[Wheel]) -> Iterator[Finding]:
    for one, other in combinations(wheels, 2):
        if not one.installs_beside(other):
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
    needed = NativeRef.needed_by(thin)
    if needed and needed.names(native) and not needed.is_met_by(native):
        message = f"{title(thin)} was made for another build than {native.label}, and will refuse to import."
        yield WRONG_NATIVE_WHEEL.finding(message, "Use the native wheel that was made with it.", wheel=thin.label)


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
