"""Findings about symbols and symbol versions that do not resolve.

An import is *bound* if it names its library, as on Windows and usually on macOS. On Linux every import is *flat*:
any binary of the process may define it.
"""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from orchestrator.audit.check.causes import Suspects
from orchestrator.audit.check.judging import Severities
from orchestrator.audit.linkage.graph import Graph, How, Load
from orchestrator.audit.linkage.outside import may_ship_libraries, outside_library
from orchestrator.audit.linkage.site import Node
from orchestrator.audit.linkage.supply import Listed, SystemSupply
from orchestrator.audit.linkage.system import is_host_library, is_system_library, looks_like_cxx_runtime
from orchestrator.audit.pycode.answer import NO, Answer, any_of
from orchestrator.base.findings import Finding, Severity
from orchestrator.base.findings.linkage import MISSING_SYMBOL, MISSING_VERSION, NOT_CHECKED
from orchestrator.formats.binaries.model import Import
from orchestrator.formats.binaries.names import demangle, library_stem
from orchestrator.formats.binaries.python_api import is_python_symbol

_LONGEST_FORWARD = 8


class _Process(NamedTuple):
    """Where the flat imports of one load are looked up."""

    binaries: list[Node]
    stems: set[str]
    """Those of the libraries among them."""
    known: list[str]
    """The libraries from outside the wheels whose symbols we can list or guess."""
    unknown: list[str]
    """The stems of the other libraries from outside, sorted."""
    lacks_a_part: bool
    """Whether one of its libraries is in a pinned wheel that was not given."""


def symbol_findings(graph: Graph) -> Iterator[Finding]:
    return _Resolver(graph).findings()


class _Resolver:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._site = graph.site
        self._severities = Severities(graph)
        self._supply = {wheel: SystemSupply(wheel, graph.site.platform) for wheel in graph.site.wheels}
        self._suppliers = cache(self._suppliers_of)
        self._all_suspects = cache(lambda node: Suspects(list(self._suppliers(node).values())))
        self._one_suspect = cache(lambda library: Suspects([library]))

    def findings(self) -> Iterator[Finding]:
        # What a binary's own libraries lack may come from whatever loads it, so it is looked up again in each load.
        unsettled: dict[Node, list[Import]] = {}
        waiting: set[Node] = set()
        for load in self._graph.loads:
            for node in load.traced:
                if node not in unsettled:
                    yield from self._version_findings(load, node)
                    yield from self._bound_findings(load, node)
                    unsettled[node] = self._beyond_own_libraries(node)
                    if unsettled[node]:
                        waiting.add(node)
            if load.has_any(waiting):
                yield from self._flat_findings(load, unsettled)

    def _flat_findings(self, load: Load, unsettled: dict[Node, list[Import]]) -> Iterator[Finding]:
        """Look the unsettled imports up in the whole process. Those that it lacks are settled by being judged."""
        waiting = [node for node in load.binaries() if unsettled[node]]
        if not waiting:
            return
        process = self._process_of(load)
        lacking = self._undefined((symbol for node in waiting for symbol in unsettled[node]), process.binaries)
        for node in waiting:
            missing = [symbol for symbol in unsettled[node] if symbol in lacking]
            unsettled[node] = [symbol for symbol in unsettled[node] if symbol not in lacking]
            for symbol in missing:
                if self._may_be_outside(node, symbol, process):
                    continue
                made_global = self._is_made_global(symbol, load.root, process)
                if not made_global.is_possible:
                    yield self._flat_finding(node, symbol, self._severities.of(load.root))
                elif not made_global.is_certain:
                    message = f"{_needs(node, symbol)}, from a library that {made_global.module} may load globally."
                    yield node.finding(NOT_CHECKED, message, "Run it to be sure.", symbol=symbol.name)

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
            yield node.finding(
                MISSING_VERSION,
                f"{node.file} ({node.wheel.title}) needs version {version} of {supplier.name}, "
                f"which {supplier.wheel.title} does not define.",
                f"{node.wheel.name} was built against a newer {supplier.name}.",
                severity=self._severities.of(load.root),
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
                severity = "warning" if symbol.library in optional else self._severities.of(load.root)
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
            flat += self._versioned_imports(node)
        undefined = self._undefined(flat, suppliers.values())
        supply = self._supply[node.wheel]
        remaining = [symbol for symbol in flat if symbol in undefined]
        return [symbol for symbol in remaining if symbol.version or not supply.in_every_process(symbol.name)]

    def _versioned_imports(self, node: Node) -> Iterator[Import]:
        """Yield those that may be missing. The system's others are judged by their version, against the tag."""
        suppliers = self._suppliers(node)
        supply = self._supply[node.wheel]
        reported = self._lacking_versions(node)
        for symbol in node.binary.imports:
            if not symbol.version or symbol.weak or symbol.version in reported:
                continue
            if symbol.library in suppliers or supply.has_no_such(symbol):
                yield symbol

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
        suppliers = [library for node in load.binaries() for library in self._suppliers(node).values()]
        binaries = self._graph.closure([*load.binaries(), *suppliers])
        outside: set[str] = set()
        for node in binaries:
            outside.update(need.name for need in node.binary.needs if need.name not in self._suppliers(node))
        if not load.root.binary.executable:
            outside.update(self._supply[load.root.wheel].loaded_by_python)
        unknown = {name for name in outside if self._is_unknown(name)}
        stems = {library_stem(node.name) for node in binaries if not node.binary.extension}
        lacks_a_part = any(map(self._graph.leads_to_absent_wheel, binaries))
        return _Process(binaries, stems, sorted(outside - unknown), sorted(map(library_stem, unknown)), lacks_a_part)

    def _is_unknown(self, library: str) -> bool:
        if self._site.platform.system == "macos":
            return not library.startswith(("/usr/lib/libSystem.", "/usr/lib/libc++."))
        return not is_system_library(library, self._site.platform) and outside_library(library) is None

    def _is_made_global(self, symbol: Import, root: Node, process: _Process) -> Answer:
        """Whether a library that is not linked defines the symbol, and Python code makes it global."""
        if root.binary.executable:
            return NO

        def defines(node: Node) -> bool:
            # Another copy of a library that is in the process already is not loaded as well.
            is_other = library_stem(node.name) not in process.stems
            return is_other and not node.binary.exports.isdisjoint(self._graph.loader.spellings(symbol))

        owners = self._site.requirements.relied_on[root.wheel]
        definer = next(filter(defines, (node for owner in owners for node in self._site.nodes_of[owner])), None)
        if definer is None:
            return NO
        answer = self._graph.arrangements.makes_global(defines, root)
        # On macOS any module that is imported makes its symbols global, and a function is looked up only when called.
        return any_of([answer, Answer("unknown", definer.file)]) if root.binary.format == "macho" else answer

    def _may_be_outside(self, node: Node, symbol: Import, process: _Process) -> bool:
        """Whether a library that is in no wheel has the symbol, or could have it."""
        if process.lacks_a_part:
            return True
        if symbol.library:
            return False
        supply = self._supply[node.wheel]
        if supply.through(process.known, symbol.name):
            return True
        # An unknown library is reported itself. It may even have a symbol of the system's: Red Hat's compilers copy
        # the newer functions of the C++ runtime into the libraries that they link.
        if not process.unknown:
            return False
        return bool(supply.lookup(symbol.name)) or not self._all_suspects(node).seem_to_own(
            symbol.name, process.unknown
        )

    def _flat_finding(self, node: Node, symbol: Import, severity: Severity) -> Finding:
        if symbol.library:
            supplier = self._suppliers(node).get(symbol.library)
            return _missing_symbol(node, symbol, self._one_suspect(supplier) if supplier else Suspects([]), severity)
        supply = self._supply[node.wheel]
        listed = supply.lookup(symbol.name)
        if listed:
            return _system_symbol(node, symbol, listed, supply.is_too_new(listed), severity)
        suspects = self._all_suspects(node)
        if _is_of_a_runtime(symbol) and not suspects.seem_to_own(symbol.name, ()):
            suspects = Suspects([])
        return self._from_requirement(node, symbol) or _missing_symbol(node, symbol, suspects, severity)

    def _from_requirement(self, node: Node, symbol: Import) -> Finding | None:
        """A module that links no library at all may count on a required package having loaded one globally."""
        absent = [name for name in self._site.requirements.absent[node.wheel] if may_ship_libraries(name)]
        if not absent or _is_of_a_runtime(symbol) or node.binary.executable or self._suppliers(node):
            return None
        message = f"{_needs(node, symbol)}, which may come from a requirement that was not given ({absent[0]})."
        return node.finding(NOT_CHECKED, message, "Give that wheel too.", symbol=symbol.name)


def _is_of_a_runtime(symbol: Import) -> bool:
    return looks_like_cxx_runtime(symbol.name) or is_python_symbol(symbol.name)


def _needs(node: Node, symbol: Import) -> str:
    return f"{node.file} ({node.wheel.title}) needs {demangle(symbol.name)}"


def _missing_symbol(node: Node, symbol: Import, suspects: Suspects, severity: Severity) -> Finding:
    kind, supplier, hint = suspects.explain(node, symbol.name)
    lack = f"{supplier.name} ({supplier.wheel.title}) does not have" if supplier else "no library has"
    message = f"{_needs(node, symbol)}, which {lack}."
    library = supplier.name if supplier else None
    return node.finding(kind, message, hint, severity=severity, library=library, symbol=symbol.name)


def _system_symbol(node: Node, symbol: Import, listed: Listed, is_too_new: bool, severity: Severity) -> Finding:
    """Some version of a system library has the symbol."""
    if is_too_new:
        lack = f"{listed.library} has only since {listed.since}; the tag admits older ones"
        hint = "Build with the headers and libraries of the oldest system that the tag names, or use a newer tag."
    else:
        lack = f"is in {listed.library}, and nothing that it loads links that library"
        hint = f"Link it against {listed.library}. For C++, link with the C++ compiler."
    message = f"{_needs(node, symbol)}, which {lack}."
    return node.finding(MISSING_SYMBOL, message, hint, severity=severity, library=listed.library, symbol=symbol.name)
