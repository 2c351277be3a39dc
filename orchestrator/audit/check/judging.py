"""How grave a finding is, given what will not load, what the user accepts and what the input had already."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache
from typing import NamedTuple

from orchestrator.audit.linkage.graph import Graph
from orchestrator.audit.linkage.site import Node
from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.findings import Finding, Severity, in_order, pypi
from orchestrator.base.findings.catalogue import kinds_in
from orchestrator.formats.binaries.model import RENAMED_SUFFIX
from orchestrator.formats.binaries.names import base_name, demangle
from orchestrator.formats.wheels.links import opens_libraries
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folder_of, is_test_path, is_vendored
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.recipe.model import Accept

_PYPI_CODES = frozenset(kind.code for kind in kinds_in(pypi))


class _FaultKey(NamedTuple):
    """What stays the same about a finding when its file moves to another wheel."""

    code: str
    file_name: str
    library_name: str
    symbol: str | None

    @classmethod
    def of(cls, finding: Finding) -> "_FaultKey":
        file = finding.former_file or finding.file or ""
        return cls(finding.code, base_name(file), base_name(finding.library or ""), finding.symbol)


def with_former_names(findings: Iterable[Finding], wheels: Iterable[Wheel]) -> Iterator[Finding]:
    """Relocated bindings are renamed. Users, their recipes and the input's findings know them by their old names."""
    moved = [wheel.manifest.moved for wheel in wheels if wheel.manifest and wheel.role == "thin" and is_pinned(wheel)]
    former = {new: old for paths in moved for old, new in paths.items()}
    libraries = {base_name(new): base_name(old) for new, old in former.items() if new.endswith(RENAMED_SUFFIX)}
    for finding in findings:
        library = libraries.get(finding.library or "", finding.library)
        yield replace(finding, former_file=former.get(finding.file or ""), library=library)


def excuse_inherited(findings: Iterable[Finding], inherited: Iterable[Finding]) -> list[Finding]:
    """Turn the errors that the input had already into warnings: a split neither causes nor mends them."""
    # What PyPI refuses is an error only on request, and then the input is no excuse.
    known = {_FaultKey.of(finding) for finding in inherited if finding.code not in _PYPI_CODES}

    def excused(finding: Finding) -> Finding:
        if finding.severity != "error" or _FaultKey.of(finding) not in known:
            return finding
        message = f"{finding.message} The input has this fault too."
        accepting = f"If it is harmless, `release` and `publish` need `--accept {finding.code}`."
        hint = f"{finding.hint} {accepting}" if finding.hint else accepting
        return replace(finding, severity="warning", message=message, hint=hint)

    return in_order(map(excused, findings))


def judge(finding: Finding, accept: Sequence[Accept], for_pypi: bool = False) -> Finding:
    """Give a finding the severity that the user asked for."""
    if any(_accepts(rule, finding) for rule in accept):
        return replace(finding, severity="note", message=f"Accepted: {finding.message}")
    if for_pypi and finding.code in _PYPI_CODES:
        return replace(finding, severity="error")
    return finding


def _accepts(rule: Accept, finding: Finding) -> bool:
    if rule.code != finding.code:
        return False
    fields = [finding.wheel, finding.library]
    for file in filter(None, (finding.file, finding.former_file)):
        fields += [file, base_name(file)]
    if finding.symbol:
        fields += [finding.symbol, demangle(finding.symbol)]
    return any(fnmatchcase(field, rule.pattern) for field in fields if field)


# How grave it is that a binary will not load.


class Severities:
    """A fault is an error unless it lies in something that the project may never load."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        site = graph.site
        self._with_modules = {node.wheel for node in site.nodes if node.binary.extension}
        self._opener_folders = cache(self._find_opener_folders)
        needs = [need for node in site.nodes for need in node.binary.needs]
        self._delay_loaded = {site.key(need.name) for need in needs if not graph.loader.loads_now(need)}

    def of(self, root: Node) -> Severity:
        """Return the severity of a fault that stops `root` from being opened or started."""
        return "warning" if self._is_optional(root) else "error"

    def _is_optional(self, root: Node) -> bool:
        if root.binary.executable:
            return is_test_path(root.file) and not self._is_named_by_code(root)
        if root.binary.extension:
            return self._is_copy_of_standard_module(root)
        if self._graph.site.key(root.name) in self._delay_loaded:
            return True
        if root.binary.uses_python or root.binary.is_forwarder or self._graph.arrangements.is_opened(root):
            return False
        # Nothing links or is seen to open it. Beside modules that is a plug-in; without them it is the product.
        return self._serves_modules(root.wheel) or self._has_possible_opener(root)

    def _is_named_by_code(self, program: Node) -> bool:
        """Whether code other than the project's tests spells the name, and so may run it."""
        build = self._graph.site.requirements.builds[program.wheel]
        runners = (module for wheel in build for module in code_of(wheel).candidates(program.name))
        return any(module.spells(program.name, any_case=False).is_certain for module in runners)

    def _has_possible_opener(self, library: Node) -> bool:
        """Whether it lies in a folder apart, below or beside a binary of the project that opens libraries."""
        folder = folder_of(library.file)
        openers = self._opener_folders(library.wheel)
        return bool(openers) and folder not in openers and not any(other.startswith(f"{folder}/") for other in openers)

    def _find_opener_folders(self, wheel: Wheel) -> set[str]:
        own = [path for path in wheel.binaries if not is_vendored(path)]
        in_use = [path for path in own if wheel.links.users[path] or wheel.binaries[path].executable]
        return {folder_of(path) for path in in_use if opens_libraries(wheel.binaries[path])}

    def _serves_modules(self, wheel: Wheel) -> bool:
        build = self._graph.site.requirements.builds[wheel]
        # What a native wheel pins is its bindings.
        return not self._with_modules.isdisjoint(build) or (wheel.role == "native" and build.lacks_pinned)

    def _is_copy_of_standard_module(self, module: Node) -> bool:
        """A tool that freezes applications ships such copies as data, in a folder that is no package."""
        folder = folder_of(module.original_path)
        if not folder or module.name.partition(".")[0] not in sys.stdlib_module_names:
            return False
        build = self._graph.site.requirements.builds[module.wheel]
        return not any(f"{folder}/__init__.py" in wheel.files for wheel in build)
