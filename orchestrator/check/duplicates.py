"""Findings about a library that one process may get twice."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.binaries.names import base_name, library_stem
from orchestrator.findings import Finding
from orchestrator.findings.sets import DUPLICATE_LIBRARY
from orchestrator.linkage.graph import Graph
from orchestrator.linkage.site import Node

_OPENMP = "OpenMP"
# Libraries with process-wide state: thread pools, registries, allocators.
_RUNTIMES = {
    _OPENMP: re.compile(r"gomp(-1)?|omp|iomp5(md)?|omp140|vcomp1\d0"),
    "protobuf": re.compile(r"protobuf(-lite)?"),
    "C++ runtime": re.compile(r"stdc\+\+(-6)?|c\+\+"),
    "TBB": re.compile(r"tbb\d*"),
}


class _LibraryCopy(NamedTuple):
    node: Node
    """The copy itself, or the binary that takes it from outside the set."""
    name: str
    description: str


def duplicate_findings(graph: Graph) -> Iterator[Finding]:
    copies: dict[str, dict[str, _LibraryCopy]] = defaultdict(dict)
    for node in graph.site.nodes:
        if node.is_library and not node.binary.is_forwarder:
            identity = _runtime_named(node.name) or node.binary.soname or node.path
            copies[identity][node.path] = _LibraryCopy(node, node.name, node.file)
    for copy in _outside_openmp(graph):
        copies[_OPENMP].setdefault(graph.site.key(copy.name), copy)
    for identity, found in copies.items():
        if len(found) > 1:
            last = list(found.values())[-1]
            places = ", ".join(copy.description for copy in found.values())
            message = f"{identity} is there {len(found)} times: {places}."
            hint = "Two loaded copies keep separate state. Bundle it once."
            yield last.node.finding(DUPLICATE_LIBRARY, message, hint, library=last.name)


def _runtime_named(name: str) -> str | None:
    stem = library_stem(name)
    return next((runtime for runtime, pattern in _RUNTIMES.items() if pattern.fullmatch(stem)), None)


def _outside_openmp(graph: Graph) -> Iterator[_LibraryCopy]:
    """Two OpenMP runtimes in one process deadlock or abort, wherever the second comes from."""
    for node, links in graph.links.items():
        # A program has a process of its own.
        if node.binary.executable or node.binary.is_forwarder:
            continue
        for name in (link.need.name for link in links if link.target is None):
            # A relative name that a wheel's file answers to is that same file, which is merely out of reach.
            is_outside = name.startswith("/") or not graph.site.named(name)
            if is_outside and _runtime_named(name) == _OPENMP:
                yield _LibraryCopy(node, base_name(name), f"{name} from outside these wheels (for {node.file})")
