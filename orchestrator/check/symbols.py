"""Findings about symbols and symbol versions that do not resolve."""

from collections.abc import Iterator
from functools import cache

from orchestrator.binaries.model import PYTHON_SYMBOL, Import
from orchestrator.binaries.names import demangle, library_stem, symbol_family
from orchestrator.check.causes import Causes
from orchestrator.check.libraries import gravity, title
from orchestrator.findings import Finding, Severity
from orchestrator.linkage.graph import Graph, Load
from orchestrator.linkage.site import Node
from orchestrator.linkage.system import is_c_runtime, is_c_runtime_symbol, is_host_library, is_system_library

_LONGEST_FORWARD = 8


def symbol_findings(graph: Graph) -> Iterator[Finding]:
    return _Resolver(graph).findings()


class _Resolver:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.site = graph.site
        self.causes = Causes()
        self.families = cache(lambda node: set(map(symbol_family, node.binary.exports)))

    def findings(self) -> Iterator[Finding]:
        # Symbols that a binary's own libraries lack may come from whatever loads it, so each load counts.
        open_symbols: dict[Node, list[Import]] = {}
        for load in self.graph.loads:
            for node in load.links:
                if node not in open_symbols:
                    open_symbols[node] = []
                    yield from self._first_visit(load, node, open_symbols[node])
                if open_symbols[node]:
                    yield from self._from_process(load, node, open_symbols[node])

    def _suppliers(self, load: Load, node: Node) -> dict[str, Node | None]:
        """A library that is there but unreachable still counts: its symbols are not a second fault."""
        return {
            link.need.name: link.target
            or (next(iter(self.site.named(link.need.name)), None) if link.how == "missing" else None)
            for link in load.links[node]
        }

    def _first_visit(self, load: Load, node: Node, left: list[Import]) -> Iterator[Finding]:
        suppliers = self._suppliers(load, node)
        direct = [supplier for supplier in suppliers.values() if supplier]
        lacking = set()
        for library, version in node.binary.versions_needed:
            supplier = suppliers.get(library)
            if supplier and supplier.binary.lacks_version(version):
                lacking.add(version)
                yield self._missing_version(load, node, supplier, version)
        for symbol in node.binary.imports:
            if symbol.weak or symbol.version in lacking:
                continue
            supplier = suppliers.get(symbol.library or "")
            if symbol.library and not supplier:
                continue  # the system's, or of a library that is reported itself
            if supplier and node.binary.format != "elf":
                if not self._exports(supplier, symbol, _LONGEST_FORWARD):
                    yield self._missing_symbol(load, node, symbol, [supplier])
            elif not PYTHON_SYMBOL.match(symbol.name) and not any(n.binary.provides(symbol) for n in direct):
                left.append(symbol)

    def _exports(self, library: Node, symbol: Import, hops: int) -> bool:
        """Whether a named library has the symbol: itself, by a PE forwarder, or by a Mach-O re-export."""
        if not hops:
            return False
        if forward := library.binary.forwards.get(symbol.name):
            name = forward.library or ""
            if targets := self.site.named(name):
                return self._exports(targets[0], forward, hops - 1)
            return is_system_library(name, self.site.platform) or is_host_library(name)
        return library.binary.provides(symbol) or any(
            link.target is None or self._exports(link.target, symbol, hops - 1)
            for link in self.graph.links.get(library, ())
            if link.need.reexported
        )

    def _from_process(self, load: Load, node: Node, left: list[Import]) -> Iterator[Finding]:
        scope = self.graph.closure(load.root)
        suppliers = self._suppliers(load, node)
        direct = [supplier for supplier in suppliers.values() if supplier]
        scope += [other for supplier in direct if supplier not in scope for other in self.graph.closure(supplier)]
        for symbol in list(left):
            if not symbol.version and is_c_runtime_symbol(symbol.name):
                left.remove(symbol)
            elif not any(other.binary.provides(symbol) for other in scope):
                left.remove(symbol)
                if not self._may_be_unseen(node, symbol, suppliers) and not self._is_global(load, symbol):
                    named = suppliers.get(symbol.library or "")
                    yield self._missing_symbol(load, node, symbol, [named] if named else direct)

    def _may_be_unseen(self, node: Node, symbol: Import, suppliers: dict[str, Node | None]) -> bool:
        """Whether a library whose symbols we cannot list may have it. Then the name decides whose it is."""
        unseen = [name for name, supplier in suppliers.items() if supplier is None and not is_c_runtime(name)]
        links = (link for other in self.graph.closure(node) for link in self.graph.links.get(other, ()))
        unseen += [link.need.name for link in links if link.how == "missing" and not self.site.named(link.need.name)]
        # A flat Mach-O lookup may end in any system library.
        if symbol.version or not (unseen or node.binary.format == "macho"):
            return False
        family, direct = symbol_family(symbol.name), list(filter(None, suppliers.values()))
        if any(library_stem(other.name) == family.lower() for other in direct):
            return False
        is_named_after_it = any(library_stem(name).startswith(family.lower()) for name in unseen)
        return is_named_after_it or not any(family in self.families(other) for other in direct)

    def _is_global(self, load: Load, symbol: Import) -> bool:
        """Whether a library that is not linked has the symbol, and may have been made global."""
        root = load.root
        if root.binary.executable:
            return False
        owners = [root.wheel, *self.site.required[root.wheel]]
        if not any(node.wheel in owners and node.binary.provides(symbol) for node in self.site.nodes):
            return False
        return root.binary.format == "macho" or any(self.site.sources[owner].loads_globally for owner in owners)

    def _missing_version(self, load: Load, node: Node, supplier: Node, version: str) -> Finding:
        return Finding(
            code="missing-version",
            severity=gravity(self.site, load),
            wheel=node.wheel.label,
            file=node.file,
            library=supplier.name,
            symbol=next((symbol.name for symbol in node.binary.imports if symbol.version == version), None),
            message=f"{node.file} ({title(node.wheel)}) needs version {version} of {supplier.name}, "
            f"which {title(supplier.wheel)} does not define.",
            hint=f"{node.wheel.name} was built against a newer {supplier.name}.",
        )

    def _missing_symbol(self, load: Load, node: Node, symbol: Import, candidates: list[Node]) -> Finding:
        supplier = self.causes.likeliest_supplier(symbol.name, candidates)
        code, hint = self.causes.explain(node, symbol.name, supplier)
        delayed = any(need.optional and need.name == symbol.library for need in node.binary.needs)
        severity: Severity = "warning" if delayed else gravity(self.site, load)
        lack = f"{supplier.name} ({title(supplier.wheel)}) does not have" if supplier else "no library has"
        return Finding(
            code=code,
            severity=severity,
            wheel=node.wheel.label,
            file=node.file,
            library=supplier.name if supplier else None,
            symbol=symbol.name,
            message=f"{node.file} ({title(node.wheel)}) needs {demangle(symbol.name)}, which {lack}.",
            hint=hint,
        )
