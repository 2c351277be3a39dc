"""Findings about symbols and symbol versions that do not resolve.

An import is *bound* if it names its library, as on Windows and usually on macOS. On Linux every import is *flat*:
any binary of the process may define it.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from orchestrator.binaries.model import Import
from orchestrator.binaries.names import demangle
from orchestrator.binaries.python_api import is_python_symbol
from orchestrator.check.causes import Suspects
from orchestrator.check.gravity import Gravity
from orchestrator.check.libraries import title
from orchestrator.findings import Finding, Severity
from orchestrator.findings.linkage import MISSING_SYMBOL, MISSING_VERSION, NOT_CHECKED
from orchestrator.linkage.graph import Graph, How, Load
from orchestrator.linkage.outside import may_ship_libraries, outside_library
from orchestrator.linkage.site import Node
from orchestrator.linkage.supply import Listed, SystemSupply
from orchestrator.linkage.system import is_host_library, is_system_library, looks_like_cxx_runtime

_LONGEST_FORWARD = 8


class _Process(NamedTuple):
    """Where the flat imports of one load are looked up."""

    binaries: list[Node]
    outside: set[str]
    """The needed libraries that no wheel supplies."""
    unknown: list[str]
    """Those of them whose symbols we can neither list nor guess."""


def symbol_findings(graph: Graph) -> Iterator[Finding]:
    return _Resolver(graph).findings()


class _Resolver:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._site = graph.site
        self._gravity = Gravity(graph)
        self._supply = {wheel: SystemSupply(wheel, graph.site.platform) for wheel in graph.site.wheels}
        self._suppliers = cache(self._suppliers_of)
        self._all_suspects = cache(lambda node: Suspects(list(self._suppliers(node).values())))
        self._one_suspect = cache(lambda library: Suspects([library]))

    def findings(self) -> Iterator[Finding]:
        # What a binary's own libraries lack may come from whatever loads it, so it is looked up again in each load.
        unsettled: dict[Node, list[Import]] = {}
        for load in self._graph.loads:
            for node in load.links:
                if node not in unsettled:
                    yield from self._version_findings(load, node)
                    yield from self._bound_findings(load, node)
                    unsettled[node] = self._beyond_own_libraries(node)
            waiting = [node for node in load.links if unsettled[node]]
            if not waiting:
                continue
            process = self._process_of(load)
            lacking = self._undefined({symbol for node in waiting for symbol in unsettled[node]}, process.binaries)
            lacking = self._not_made_global(lacking, load.root)
            for node in waiting:
                missing = [symbol for symbol in unsettled[node] if symbol in lacking]
                unsettled[node] = [symbol for symbol in unsettled[node] if symbol not in lacking]
                yield from self._flat_findings(load, node, missing, process)

    def _suppliers_of(self, node: Node) -> dict[str, Node]:
        """Return the wheels' library for each needed name.

        A library that is there but out of reach still counts, so that its symbols are not a second fault.
        """
        suppliers = {}
        for link in self._graph.links[node]:
            namesakes = self._site.named(link.need.name) if link.how is How.MISSING else []
            library = link.target or next((other for other in namesakes if other is not node), None)
            if library:
                suppliers[link.need.name] = self._graph.behind(library)
        return suppliers

    def _lacking_versions(self, node: Node) -> dict[str, Node]:
        """Return the symbol versions that the binary's libraries do not define, each with its library."""
        if not self._graph.loader.checks_versions:
            return {}
        suppliers = self._suppliers(node)
        needed = [need for need in node.binary.versions_needed if need.library in suppliers]
        return {
            version: suppliers[library]
            for library, version in needed
            if suppliers[library].binary.lacks_version(version)
        }

    def _version_findings(self, load: Load, node: Node) -> Iterator[Finding]:
        for version, supplier in self._lacking_versions(node).items():
            yield MISSING_VERSION.finding(
                f"{node.file} ({title(node.wheel)}) needs version {version} of {supplier.name}, "
                f"which {title(supplier.wheel)} does not define.",
                f"{node.wheel.name} was built against a newer {supplier.name}.",
                severity=self._gravity.of(load.root),
                wheel=node.wheel.label,
                file=node.file,
                library=supplier.name,
                symbol=next((symbol.name for symbol in node.binary.imports if symbol.version == version), None),
            )

    # Bound imports.

    def _bound_findings(self, load: Load, node: Node) -> Iterator[Finding]:
        if node.binary.format == "elf":
            return
        suppliers = self._suppliers(node)
        optional = {need.name for need in node.binary.needs if need.optional}
        for symbol in node.binary.imports:
            # Without a supplier it is the system's, or its library is reported itself.
            supplier = suppliers.get(symbol.library or "")
            if supplier and not symbol.weak and not self._has(supplier, symbol, _LONGEST_FORWARD):
                severity = "warning" if symbol.library in optional else self._gravity.of(load.root)
                yield _missing_symbol(node, symbol, self._one_suspect(supplier), severity)

    def _has(self, library: Node, symbol: Import, hops: int) -> bool:
        """Whether a library has the symbol: itself, by a PE forwarder, or by a Mach-O re-export."""
        if not hops:
            return False
        forward = library.binary.forwards.get(symbol.name)
        if forward:
            name = forward.library or ""
            targets = self._site.named(name)
            if targets:
                return self._has(targets[0], forward, hops - 1)
            return is_system_library(name, self._site.platform) or is_host_library(name)
        if library.binary.provides(symbol):
            return True
        reexported = [link.target for link in self._graph.links.get(library, ()) if link.need.reexported]
        return any(target is None or self._has(target, symbol, hops - 1) for target in reexported)

    # Flat imports.

    def _beyond_own_libraries(self, node: Node) -> list[Import]:
        """Return the flat imports that neither the libraries that it names, nor Python, nor the C library define."""
        if self._is_for_another_c_library(node):
            return []
        suppliers = self._suppliers(node)
        flat = [symbol for symbol in node.binary.imports if not symbol.weak and not symbol.library]
        if node.binary.format == "elf":
            # A versioned symbol of the system is judged by its version, against the wheel's tag.
            reported = self._lacking_versions(node)
            versioned = (symbol for symbol in node.binary.imports if symbol.library in suppliers)
            flat += [symbol for symbol in versioned if not symbol.weak and symbol.version not in reported]
        undefined = self._undefined(flat, suppliers.values())
        supply = self._supply[node.wheel]
        remaining = [symbol for symbol in flat if symbol in undefined]
        return [symbol for symbol in remaining if symbol.version or not supply.in_every_process(symbol.name)]

    def _is_for_another_c_library(self, node: Node) -> bool:
        """That is reported once, as a wrong tag."""
        return node.binary.c_library == ("glibc" if self._site.platform.musl else "musl")

    def _undefined(self, symbols: Iterable[Import], binaries: Iterable[Node]) -> set[Import]:
        """Return the symbols that none of the binaries defines."""
        undefined = set(symbols)
        users: dict[str, list[Import]] = {}
        for symbol in undefined:
            for spelling in self._graph.loader.spellings(symbol):
                users.setdefault(spelling, []).append(symbol)
        wanted = set(users)
        for node in binaries:
            # Stopping early spares listing the exports of libraries that are not asked for anything.
            if not undefined:
                break
            for spelling in wanted & node.binary.exports:
                undefined.difference_update(users[spelling])
        return undefined

    def _process_of(self, load: Load) -> _Process:
        suppliers = [library for node in load.links for library in self._suppliers(node).values()]
        binaries = self._graph.closure([*load.links, *suppliers])
        outside: set[str] = set()
        for node in binaries:
            outside.update(need.name for need in node.binary.needs if need.name not in self._suppliers(node))
        return _Process(binaries, outside, sorted(filter(self._is_unknown, outside)))

    def _is_unknown(self, library: str) -> bool:
        if self._site.platform.system == "macos":
            return not library.startswith(("/usr/lib/libSystem.", "/usr/lib/libc++."))
        return not is_system_library(library, self._site.platform) and outside_library(library) is None

    def _not_made_global(self, symbols: set[Import], root: Node) -> set[Import]:
        """Leave out what a library that is not linked defines, if Python code may have made that library global."""
        if not symbols or root.binary.executable:
            return symbols
        owners = self._site.requirements.relied_on[root.wheel]
        undefined = self._undefined(symbols, (node for owner in owners for node in self._site.nodes_of[owner]))
        # On macOS a library is global unless it is opened with RTLD_LOCAL.
        if undefined == symbols or root.binary.format == "macho":
            return undefined
        return undefined if any(self._site.sources[owner].loads_globally for owner in owners) else symbols

    def _flat_findings(self, load: Load, node: Node, missing: Sequence[Import], process: _Process) -> Iterator[Finding]:
        supply = self._supply[node.wheel]
        suspects = self._all_suspects(node)
        for symbol in missing:
            if symbol.library:
                supplier = self._suppliers(node)[symbol.library]
                yield _missing_symbol(node, symbol, self._one_suspect(supplier), self._gravity.of(load.root))
                continue
            if supply.through(process.outside, symbol.name):
                continue
            listed = supply.lookup(symbol.name)
            # It may be of a library that is reported itself. Red Hat's compilers even copy the newer functions of
            # the C++ runtime into the libraries that they link.
            if process.unknown and (listed or not suspects.seem_to_own(symbol.name, process.unknown)):
                continue
            if listed and supply.is_too_new(listed):
                yield _too_new(node, symbol, listed, self._gravity.of(load.root))
            elif listed:
                yield _not_linked(node, symbol, listed, self._gravity.of(load.root))
            else:
                yield self._from_requirement(node, symbol) or self._undefined_anywhere(load, node, symbol)

    def _undefined_anywhere(self, load: Load, node: Node, symbol: Import) -> Finding:
        is_runtime = symbol.name.startswith(("_ZSt", "_ZNSt", "_ZNKSt")) or is_python_symbol(symbol.name)
        suspects = self._all_suspects(node)
        if is_runtime and not suspects.seem_to_own(symbol.name, ()):
            suspects = Suspects([])
        return _missing_symbol(node, symbol, suspects, self._gravity.of(load.root))

    def _from_requirement(self, node: Node, symbol: Import) -> Finding | None:
        """A module that links no library at all may count on a required package having loaded one globally."""
        absent = [name for name in self._site.requirements.absent[node.wheel] if may_ship_libraries(name)]
        is_runtime = looks_like_cxx_runtime(symbol.name) or is_python_symbol(symbol.name)
        if not absent or is_runtime or node.binary.executable or self._suppliers(node):
            return None
        message = f"{_needs(node, symbol)}, which may come from a requirement that was not given ({absent[0]})."
        return NOT_CHECKED.finding(
            message, "Give that wheel too.", wheel=node.wheel.label, file=node.file, symbol=symbol.name
        )


def _needs(node: Node, symbol: Import) -> str:
    return f"{node.file} ({title(node.wheel)}) needs {demangle(symbol.name)}"


def _missing_symbol(node: Node, symbol: Import, suspects: Suspects, severity: Severity) -> Finding:
    kind, supplier, hint = suspects.explain(node, symbol.name)
    lack = f"{supplier.name} ({title(supplier.wheel)}) does not have" if supplier else "no library has"
    return kind.finding(
        f"{_needs(node, symbol)}, which {lack}.",
        hint,
        severity=severity,
        wheel=node.wheel.label,
        file=node.file,
        library=supplier.name if supplier else None,
        symbol=symbol.name,
    )


def _too_new(node: Node, symbol: Import, listed: Listed, severity: Severity) -> Finding:
    message = (
        f"{_needs(node, symbol)}, which {listed.library} has only since {listed.since}; the tag admits older ones."
    )
    hint = "Build with the headers and libraries of the oldest system that the tag names, or use a newer tag."
    return _system_symbol(node, symbol, listed, message, hint, severity)


def _not_linked(node: Node, symbol: Import, listed: Listed, severity: Severity) -> Finding:
    message = f"{_needs(node, symbol)}, which is in {listed.library}, and nothing that it loads links that library."
    hint = f"Link it against {listed.library}. For C++, link with the C++ compiler."
    return _system_symbol(node, symbol, listed, message, hint, severity)


def _system_symbol(node: Node, symbol: Import, listed: Listed, message: str, hint: str, severity: Severity) -> Finding:
    return MISSING_SYMBOL.finding(
        message,
        hint,
        severity=severity,
        wheel=node.wheel.label,
        file=node.file,
        library=listed.library,
        symbol=symbol.name,
    )
