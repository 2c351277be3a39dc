"""Findings about libraries that do not resolve."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from packaging.utils import canonicalize_name

from orchestrator.audit.check.judging import Severities
from orchestrator.audit.linkage.arrangements import possible_starter
from orchestrator.audit.linkage.graph import Graph, How
from orchestrator.audit.linkage.outside import Presence, may_ship_libraries, outside_library
from orchestrator.audit.linkage.site import Node
from orchestrator.audit.linkage.system import is_host_library
from orchestrator.base.findings import Finding, Kind, Severity
from orchestrator.base.findings.linkage import HOST_LIBRARY, MISSING_LIBRARY, NOT_CHECKED, UNDECLARED_REQUIREMENT
from orchestrator.formats.binaries.model import PYTHON_LIBRARY, Need
from orchestrator.formats.binaries.names import base_name, is_hashed, library_stem
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import module_name
from orchestrator.formats.wheels.paths import folder_of, is_vendored
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.formats.wheels.platforms import SYSTEMS

_SUPPLIERS_NAMED = 4


class _Unmet(NamedTuple):
    """A need that the loader cannot meet."""

    node: Node
    need: Need
    root: Node


class _Cause(NamedTuple):
    kind: Kind
    detail: str
    """Goes on from "X needs Y,"."""
    hint: str
    severity: Severity | None = None
    """None if it depends on how much the binary matters."""


def library_findings(graph: Graph) -> Iterator[Finding]:
    yield from _AbsenceCause(graph).findings()
    yield from _undeclared_hosts(graph)


def _undeclared_hosts(graph: Graph) -> Iterator[Finding]:
    reported: set[tuple[Wheel, Wheel]] = set()
    for node, links in graph.links.items():
        for library in (link.target for link in links if link.is_arranged and link.target):
            host = graph.site.requirements.builds[library.wheel].named or library.wheel
            if (node.wheel, host) not in reported and not graph.site.requirements.is_declared(host, node.wheel):
                reported.add((node.wheel, host))
                message = (
                    f"{node.file} takes {library.name} from {host.name}, which {node.wheel.name} does not require."
                )
                yield node.finding(UNDECLARED_REQUIREMENT, message)


class _AbsenceCause:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._site = graph.site
        self._requirements = graph.site.requirements
        self._severities = Severities(graph)
        self._unusable_files = cache(self._index_unusable_files)
        self._foreign_libraries = cache(self._index_foreign_libraries)

    def findings(self) -> Iterator[Finding]:
        # One binary may be reached in several loads. The gravest of them counts.
        worst: dict[tuple[Node, Need], Finding] = {}
        for unmet in self._unmet_needs():
            known = worst.get((unmet.node, unmet.need))
            if known is None or known.severity != "error":
                finding = self._finding(unmet)
                if known is None or finding.severity == "error":
                    worst[unmet.node, unmet.need] = finding
        return iter(worst.values())

    def _unmet_needs(self) -> Iterator[_Unmet]:
        for load in self._graph.loads:
            for node, links in load.traced.items():
                for link in links:
                    if link.how is How.MISSING and not self._may_lead_nowhere(node, link.need):
                        yield _Unmet(node, link.need, load.root)

    def _may_lead_nowhere(self, node: Node, need: Need) -> bool:
        """Whether the need is that of one of our stubs, whose other end is not meant to be in this set."""
        if not node.binary.is_forwarder or node.wheel.manifest is None:
            return False
        # A stub that preloads for two prefixes repeats another binary's needs, which are judged there.
        if folder_of(node.file).endswith("_split_groups"):
            return True
        build = self._requirements.builds[node.wheel]
        if node.wheel is not build.named:
            return False
        # A native wheel serves every Python, so its forwarder may be for a library that only another's bindings have.
        return build.lacks_pinned or (node.wheel.role == "native" and not self._site.named(need.name))

    def _finding(self, unmet: _Unmet) -> Finding:
        node, need, root = unmet
        cause = self._cause(unmet)
        severity = cause.severity or cause.kind.severity
        if cause.severity is None and severity == "error":
            severity = "warning" if need.optional else self._severities.of(root)
        through = "" if root is node else f" (loaded by {root.file})"
        message = f"{node.file}{through} needs {need.name}, {cause.detail}."
        return node.finding(cause.kind, message, cause.hint, library=need.name, severity=severity)

    def _cause(self, unmet: _Unmet) -> _Cause:
        """Return the first explanation that fits, from the most specific to the least."""
        return (
            self._out_of_reach(unmet)
            or self._unusable(unmet)
            or _expected_of_the_machine(unmet.need.name)
            or self._other_build(unmet)
            or self._not_given(unmet)
            or _usually_installed(unmet.need.name)
            or self._left_to_starter(unmet)
            or _Cause(MISSING_LIBRARY, "which no wheel and no system supplies", "Bundle it, or require its wheel.")
        )

    def _out_of_reach(self, unmet: _Unmet) -> _Cause | None:
        """The library is in one of the wheels, and the loader does not get to it."""
        node, need, root = unmet
        relied_on = self._requirements.relied_on[node.wheel]
        may_be_elsewhere = is_host_library(need.name) or bool(self._possible_suppliers(unmet))
        present = [other for other in self._site.named(need.name) if other is not node]
        present = [other for other in present if not self._graph.leads_to_absent_wheel(other)]
        present.sort(key=lambda other: (not self._has_name(other, need), other.binary.is_forwarder))
        for library in present:
            # A file that merely has this SONAME, or that lies in an unrelated wheel, need not be the one meant.
            is_meant = library.wheel in relied_on and self._has_name(library, need)
            if is_meant:
                cause = self._perhaps_arranged(library, root) or self._left_to_the_user(library, root)
                return cause or self._unreachable(unmet, library)
            if not may_be_elsewhere:
                return self._unreachable(unmet, library)
        return None

    def _has_name(self, library: Node, need: Need) -> bool:
        return self._site.key(library.name) == self._site.key(base_name(need.name))

    def _perhaps_arranged(self, library: Node, root: Node) -> _Cause | None:
        arrangements = self._graph.arrangements
        place = f"{library.file} in {library.wheel.title}"
        is_windows = self._site.platform.system == "windows"
        if root.binary.executable:
            arranger = possible_starter(self._site, root)
        else:
            arranger = arrangements.possible_arranger(library, root)
        if arranger is None and is_windows and root.binary.extension and arrangements.path_setter(library, root):
            detail = f"and only PATH leads to {place}, which Python 3.8 and later do not search for a module's DLLs"
            return _Cause(MISSING_LIBRARY, detail, "Call os.add_dll_directory as well.", "warning")
        # A DLL has no search path of its own. What opens a plug-in decides where its needs are looked for.
        is_plugin = root.is_library and not arrangements.is_opened(root)
        if arranger is None and is_windows and is_plugin and not root.wheel.manifest:
            arranger = "the program that opens it"
        if arranger is None:
            return None
        detail = f"and no search path leads to {place}, but {arranger} may arrange the load"
        return _Cause(NOT_CHECKED, detail, "Run it to be sure; `split-build verify` imports the modules.")

    def _left_to_the_user(self, library: Node, root: Node) -> _Cause | None:
        """Another project's module would load the library, and nothing imports that module first."""
        arrangements = self._graph.arrangements
        loader = arrangements.module_loading(library, root)
        if loader is None or library.wheel in self._requirements.builds[root.wheel]:
            return None
        module = module_name(loader.original_path)
        detail = f"which is found only if {module} was imported before, and {root.wheel.name} does not see to that"
        # Unless its package imports it at once, it is for a program to import, in an order of its choice.
        severity: Severity | None = None if arrangements.startup.loads(root).is_certain else "warning"
        return _Cause(MISSING_LIBRARY, detail, f"Import {module} first, in the package's __init__.py.", severity)

    def _unreachable(self, unmet: _Unmet, library: Node) -> _Cause:
        node, need, _ = unmet
        place = f"{library.file} in {library.wheel.title}"
        if not self._has_name(library, need):
            hint = f"A search goes by file name, not by SONAME. Link {library.name} by its name, or load it first."
            return _Cause(MISSING_LIBRARY, f"but the file is named {place}", hint)
        folder = folder_of(library.path) or "."
        if library.wheel not in self._requirements.relied_on[node.wheel]:
            hint = f"Require {library.wheel.name}, and import it first; `split-build repair --against` does."
        elif node.binary.format == "pe":
            hint = f"Call os.add_dll_directory on {folder}."
        else:
            hint = f"Add a relative search path to {folder}."
        detail = f"but no search path leads to {place}"
        return _Cause(MISSING_LIBRARY, detail, hint, _severity_out_of_reach(unmet, library))

    def _unusable(self, unmet: _Unmet) -> _Cause | None:
        """The wheel has a file of that name, which is damaged or is for another platform."""
        file = self._unusable_files(unmet.node.wheel).get(self._site.key(base_name(unmet.need.name)))
        if file is None:
            return None
        fault = f"for {SYSTEMS[file.binary.format]} {file.binary.arch}" if file.binary else "damaged"
        return _Cause(MISSING_LIBRARY, f"but {file.path} is {fault}", f"Pack a sound build for {self._site.platform}.")

    def _index_unusable_files(self, wheel: Wheel) -> dict[str, WheelFile]:
        usable = {node.file for node in self._site.nodes_of[wheel]}
        files = [file for file in wheel.files.values() if (file.binary or file.damage) and file.path not in usable]
        return {self._site.key(base_name(file.path)): file for file in files}

    def _other_build(self, unmet: _Unmet) -> _Cause | None:
        """A required wheel has another version of the library, or others of its family, as c10 is to c10_cuda."""
        node, need, _ = unmet
        stem = library_stem(need.name)
        theirs = self._foreign_libraries(node.wheel)
        linked = {link.target for link in self._graph.links[node]} if theirs else set()
        relatives = [other for other in theirs.get(stem, ()) if other not in linked and not is_vendored(other.file)]
        for family in family_stems(stem):
            relatives += [other for other in theirs.get(family, ()) if other in linked]
        if not relatives:
            return None
        supplier = relatives[0].wheel
        reason = ": one for CUDA, and this is a CPU build" if "cuda" in stem else ""
        hint = f"{node.wheel.name} was built for another build of {supplier.name}{reason}."
        return _Cause(MISSING_LIBRARY, f"which {supplier.title} does not have", hint)

    def _index_foreign_libraries(self, wheel: Wheel) -> dict[str, list[Node]]:
        """Return the libraries of the other projects that the wheel requires, by stem."""
        libraries = defaultdict(list)
        for other in self._requirements.required[wheel]:
            if other not in self._requirements.builds[wheel]:
                for node in self._site.nodes_of[other]:
                    if node.is_library:
                        libraries[library_stem(node.name)].append(node)
        return libraries

    def _not_given(self, unmet: _Unmet) -> _Cause | None:
        suppliers = self._possible_suppliers(unmet)
        if not suppliers:
            return None
        detail = f"which may come from a requirement that was not given ({', '.join(suppliers[:_SUPPLIERS_NAMED])})"
        return _Cause(NOT_CHECKED, detail, "Give that wheel too.")

    def _left_to_starter(self, unmet: _Unmet) -> _Cause | None:
        """The code that starts a program may point it to the libraries of another product."""
        if not unmet.root.binary.executable or is_hashed(unmet.need.name):
            return None
        starter = possible_starter(self._site, unmet.root)
        if starter is None:
            return None
        return _Cause(NOT_CHECKED, f"which no wheel has, but {starter} may lead to it", "Run it to be sure.")

    def _possible_suppliers(self, unmet: _Unmet) -> list[str]:
        """Return the requirements that were not given, and that could hold the library."""
        wheel = unmet.node.wheel
        absent = [name for name in self._requirements.absent[wheel] if may_ship_libraries(name)]
        siblings = (
            wheel.manifest.native_names if wheel.manifest and (wheel.role == "thin" or wheel.manifest.parts) else []
        )
        natives = [name for name in siblings if canonicalize_name(name) not in self._requirements.given]
        if natives:
            return natives
        # Only the wheel that bundled a library has it under its hashed name.
        if is_hashed(unmet.need.name):
            return []
        if wheel.manifest and all(map(is_pinned, self._site.wheels)):
            return [*absent, wheel.manifest.project]  # its requirements are those of the wheel that pins it
        if absent or unmet.root.binary.executable or self._site.named(unmet.need.name):
            return absent
        return [step.imported for step in self._graph.arrangements.outside_imports(unmet.root) if step.is_certain]


def _severity_out_of_reach(unmet: _Unmet, library: Node) -> Severity | None:
    """Return None if it depends only on how much the binary matters."""
    node, need, _ = unmet
    if library.wheel.role != "native" or not is_pinned(library.wheel):
        # The machine's own copy usually steps in for such a library.
        return "warning" if is_host_library(need.name) else None
    # We placed the libraries of this native wheel, so even a plug-in among them has to find its neighbours.
    is_neighbour = node.wheel is library.wheel and not node.binary.executable
    return "error" if is_neighbour and not need.optional else None


def family_stems(stem: str) -> list[str]:
    """`torch_cuda_linalg` gives `torch` and `torch_cuda`."""
    return [stem[:end] for end, character in enumerate(stem) if character in "_-"]


def _expected_of_the_machine(name: str) -> _Cause | None:
    if PYTHON_LIBRARY.search(name):
        hint = "Do not link an extension against libpython: many interpreters have none."
        return _Cause(MISSING_LIBRARY, "which only some builds of Python have", hint)
    known = outside_library(name)
    if known and known.presence is Presence.HOST:
        return _Cause(HOST_LIBRARY, "which the user's machine must supply", "Say so in the project's docs.")
    return None


def _usually_installed(name: str) -> _Cause | None:
    known = outside_library(name)
    if known is None or known.presence is not Presence.COMMON:
        return None
    detail = "which most systems have, but which the tag does not promise and a bare container lacks"
    return _Cause(MISSING_LIBRARY, detail, "Bundle it.", "warning")
