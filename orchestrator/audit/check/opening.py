"""Findings about what goes wrong in a running process, though every need resolves."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from orchestrator.audit.check.judging import Severities
from orchestrator.audit.linkage.arrangements import possible_preloader
from orchestrator.audit.linkage.graph import Graph, Load, first_loads
from orchestrator.audit.linkage.site import Node
from orchestrator.base.findings import Finding, Severity
from orchestrator.base.findings.contents import WRONG_TAG
from orchestrator.base.findings.linkage import EXECUTABLE_STACK, NOT_CHECKED, NOT_LOADABLE, STATIC_TLS
from orchestrator.base.findings.sets import DUPLICATE_LIBRARY
from orchestrator.formats.binaries.model import Import
from orchestrator.formats.binaries.names import base_name, library_stem

SPARE_STATIC_TLS = 1664
"""The bytes that glibc keeps spare for all the libraries that a process opens: TLS_STATIC_SURPLUS."""
_STATIC_TLS_ALIGNMENT = 64
"""The spare area is aligned to this, and so may be larger by less than this."""


def opening_findings(graph: Graph) -> Iterator[Finding]:
    if graph.site.platform.system != "linux":
        return
    # None of this limits a program, or the libraries that it starts with.
    loads = [load for load in graph.loads if not load.root.binary.executable]
    doubtful = set(filter(_may_be_refused, graph.site.nodes))
    loads = [load for load in loads if load.has_any(doubtful)]
    preloaders = {load: _preloader(graph, load.root) for load in loads}
    yield from (_preloaded(load.root, preloader) for load, preloader in preloaders.items() if preloader)
    loads = [load for load in loads if not preloaders[load]]
    severities = Severities(graph)
    if graph.site.platform.musl:
        yield from _static_tls_under_musl(loads, severities)
    else:
        yield from _executable_stacks(loads)
        yield from _unopenable(loads, severities)
        yield from _static_tls_under_glibc(loads, severities)


def _may_be_refused(node: Node) -> bool:
    storage = node.binary.thread_storage
    return (
        node.binary.executable_stack or node.binary.forbids_dlopen or storage.is_static or bool(storage.static_imports)
    )


def _preloader(graph: Graph, root: Node) -> str | None:
    """Return the code that may hand `root` to new processes, unless an import is seen to open it too."""
    preloader = possible_preloader(graph.site, root) if root.is_library else None
    return preloader if preloader and not graph.arrangements.startup.loads(root).is_possible else None


def _preloaded(library: Node, preloader: str) -> Finding:
    message = f"{library.file} may not load into a running process, but {preloader} seems to pass it in LD_PRELOAD."
    return library.finding(NOT_CHECKED, message, "Loaded at the start of a process, it is sound.")


def _executable_stacks(loads: list[Load]) -> Iterator[Finding]:
    for node in first_loads(loads):
        if node.binary.executable_stack:
            message = f"{node.file} asks for an executable stack, so glibc 2.41 and later refuse to open it."
            hint = "Link it with -Wl,-z,noexecstack, or run `patchelf --clear-execstack` on it."
            yield node.finding(EXECUTABLE_STACK, message, hint)


def _unopenable(loads: list[Load], severities: Severities) -> Iterator[Finding]:
    for node, load in first_loads(loads).items():
        if node.binary.forbids_dlopen:
            message = f"{node.file} was linked with `-z nodlopen`, so a running process cannot open it."
            yield node.finding(NOT_LOADABLE, message, "Link it without that.", severity=severities.of(load.root))


def _static_blocks(load: Load) -> list[Node]:
    """Return the binaries of a load whose thread-local variables must lie in the static area."""
    imports = [symbol for node in load.binaries() for symbol in _static_imports(node)]
    with_storage = [node for node in load.binaries() if node.binary.thread_storage.size]
    return [
        node for node in with_storage if node.binary.thread_storage.is_static or any(map(node.binary.provides, imports))
    ]


def _static_imports(node: Node) -> list[Import]:
    names = node.binary.thread_storage.static_imports
    return [symbol for symbol in node.binary.imports if symbol.name in names] if names else []


def _static_tls_under_musl(loads: list[Load], severities: Severities) -> Iterator[Finding]:
    for load in loads:
        for node in _static_blocks(load):
            message = f"{node.file} has initial-exec thread storage, for which musl keeps no room after start-up."
            yield _static_tls(node, message, severities.of(load.root))


def _static_tls_under_glibc(loads: list[Load], severities: Severities) -> Iterator[Finding]:
    fitting: dict[Node, None] = {}
    for load in loads:
        blocks = _static_blocks(load)
        overaligned = [node for node in blocks if node.binary.thread_storage.alignment > _STATIC_TLS_ALIGNMENT]
        if overaligned:
            node = overaligned[0]
            alignment = node.binary.thread_storage.alignment
            message = f"{node.file} aligns its initial-exec thread storage to {alignment} bytes, which glibc cannot."
            yield _static_tls(node, message, severities.of(load.root))
        elif _total(blocks) >= SPARE_STATIC_TLS + _STATIC_TLS_ALIGNMENT:
            yield _static_tls(_largest(blocks), _excess(blocks, ""), severities.of(load.root))
        else:
            fitting.update(dict.fromkeys(blocks))
    # Each of these loads alone, but they all draw on the one spare area.
    blocks = list(fitting)
    if _total(blocks) > SPARE_STATIC_TLS:
        yield _static_tls(_largest(blocks), _excess(blocks, " if all are loaded into one process"), "warning")


def _size(node: Node) -> int:
    storage = node.binary.thread_storage
    return storage.size + -storage.size % storage.alignment


def _total(blocks: list[Node]) -> int:
    return sum(map(_size, blocks))


def _largest(blocks: list[Node]) -> Node:
    return max(blocks, key=_size)


def _excess(blocks: list[Node], condition: str) -> str:
    largest = _largest(blocks)
    who = f"{largest.file} needs" if len(blocks) == 1 else f"{largest.file} and {len(blocks) - 1} more need"
    return (
        f"{who} {_total(blocks)} bytes of initial-exec thread storage{condition}, "
        f"and glibc keeps {SPARE_STATIC_TLS} spare."
    )


def _static_tls(node: Node, message: str, severity: Severity) -> Finding:
    hint = "Compile it with -ftls-model=global-dynamic, and without the initial-exec attribute."
    return node.finding(STATIC_TLS, message, hint, severity=severity)


# Findings about binaries that are marked for a newer x86-64 processor than the wheel's tag promises.

_BASELINE = 1
_NEARLY_EVERYWHERE = 2
"""Processors have had x86-64-v2 since about 2009, and some distributions mark all that they compile with it."""


def processor_findings(graph: Graph) -> Iterator[Finding]:
    severities = Severities(graph)
    for node in filter(_needs_more_than_promised, graph.site.nodes):
        level = f"x86-64-v{node.binary.x86_level}"
        roots = [load.root for load in graph.loads if load.has_any({node})]
        # A project may ship a module for each level, and import the one that fits.
        is_needed = any(severities.of(root) == "error" and _is_always_used(graph, root) for root in roots)
        yield node.finding(
            WRONG_TAG,
            f"{node.file} is marked as needing {level}, and the tag admits older processors, on which it cannot load.",
            "Compile it with -march=x86-64, on a system whose own libraries are compiled so.",
            severity="error" if is_needed and node.binary.x86_level > _NEARLY_EVERYWHERE else "warning",
        )


def _needs_more_than_promised(node: Node) -> bool:
    # The loader looks in such a folder only on a processor of that level.
    if node.binary.x86_level <= _BASELINE or f"/glibc-hwcaps/x86-64-v{node.binary.x86_level}/" in node.file:
        return False
    return any(tag.startswith(("manylinux", "musllinux")) for tag in node.wheel.platform_tags)


def _is_always_used(graph: Graph, root: Node) -> bool:
    build = graph.site.requirements.builds[root.wheel]
    is_alone = not any(node is not root and node.binary.extension for one in build for node in graph.site.nodes_of[one])
    return (root.binary.extension and is_alone) or graph.arrangements.startup.loads(root).is_certain


# Findings about a library that one process may get twice.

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
