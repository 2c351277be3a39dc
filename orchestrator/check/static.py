"""Every static check on a wheel set. Nothing runs, so any platform can be checked from any host."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from orchestrator.binaries.names import base_name, demangle
from orchestrator.check.contents import content_findings
from orchestrator.check.libraries import library_findings
from orchestrator.check.symbols import symbol_findings
from orchestrator.check.together import duplicate_findings, pair_findings, pin_findings, program_findings
from orchestrator.findings import Finding, in_order, pypi
from orchestrator.findings.catalogue import kinds_in
from orchestrator.linkage.graph import Graph, How
from orchestrator.linkage.site import sites_of
from orchestrator.recipe.model import Accept
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.sets import WheelSet

_PYPI_CODES = frozenset(kind.code for kind in kinds_in(pypi))
LINKAGE_CODES = frozenset({"missing-library", "missing-symbol", "missing-version", "abi-mismatch"})


@dataclass(frozen=True)
class Resolved:
    """One needed library, and where it is found under site-packages."""

    name: str
    how: How
    path: str | None


@dataclass(frozen=True)
class Linked:
    """One binary and its needs."""

    wheel: str
    path: str
    root: bool
    """It is opened by Python or by the user, not as another binary's need."""
    bindings: bool
    needs: list[Resolved]


@dataclass(frozen=True)
class Checked:
    findings: list[Finding]
    binaries: list[Linked]


def check_wheels(
    wheels: WheelSet[StoredWheel],
    accept: Sequence[Accept] = (),
    for_pypi: bool = False,
    together: Checked | None = None,
) -> Checked:
    """`together` is `check_together`'s result, if the caller got that while the wheels were being written."""
    together = together or check_together(wheels)
    findings = [*(finding for wheel in wheels for finding in content_findings(wheel)), *together.findings]
    return Checked(in_order(judge(finding, accept, for_pypi) for finding in dict.fromkeys(findings)), together.binaries)


def check_together(wheels: WheelSet[Wheel]) -> Checked:
    findings: list[Finding] = []
    binaries: dict[tuple[str, str], Linked] = {}
    for group in wheels.environments:
        findings += pair_findings(group.wheels)
        for site in sites_of(group.wheels):
            graph = Graph(site)
            for check in (library_findings, symbol_findings, pin_findings, program_findings, duplicate_findings):
                findings += check(graph)
            binaries |= {(linked.wheel, linked.path): linked for linked in _linked(graph)}
    return Checked(findings, list(binaries.values()))


def excuse_inherited(findings: Iterable[Finding], inherited: Iterable[Finding]) -> list[Finding]:
    """Errors that the input had already become warnings: a split neither causes nor mends them."""

    def identity(finding: Finding) -> tuple[str | None, ...]:
        return finding.code, base_name(finding.file or ""), base_name(finding.library or ""), finding.symbol

    # What PyPI refuses is an error only on request, and then the input is no excuse.
    known = {identity(finding) for finding in inherited if finding.code not in _PYPI_CODES}
    return in_order(
        replace(finding, severity="warning", message=f"{finding.message} The input has this fault too.")
        if finding.severity == "error" and identity(finding) in known
        else finding
        for finding in findings
    )


def judge(finding: Finding, accept: Sequence[Accept], for_pypi: bool = False) -> Finding:
    fields = [finding.file, base_name(finding.file or ""), finding.library, finding.symbol, finding.wheel]
    for rule in accept:
        if rule.code == finding.code:
            shown = finding.symbol and demangle(finding.symbol)
            if any(field and fnmatchcase(field, rule.pattern) for field in (*fields, shown)):
                return replace(finding, severity="note", message=f"Accepted: {finding.message}")
    return replace(finding, severity="error") if for_pypi and finding.code in _PYPI_CODES else finding


def _linked(graph: Graph) -> Iterable[Linked]:
    roots = {load.root for load in graph.loads}
    for node, links in graph.links.items():
        needs = [Resolved(link.need.name, link.how, link.target.path if link.target else None) for link in links]
        yield Linked(node.wheel.label, node.path, node in roots, node.binary.uses_python, needs)
