"""Every static check on a wheel set. Nothing runs, so any platform can be checked from any host."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from orchestrator.binaries.names import base_name, demangle
from orchestrator.check.contents import content_findings
from orchestrator.check.duplicates import duplicate_findings
from orchestrator.check.dyld import dyld_findings
from orchestrator.check.libraries import library_findings
from orchestrator.check.opening import opening_findings
from orchestrator.check.symbols import symbol_findings
from orchestrator.check.together import pair_findings, pin_findings, program_findings, rival_findings
from orchestrator.findings import Finding, in_order, pypi
from orchestrator.findings.catalogue import kinds_in
from orchestrator.linkage.graph import Graph, How
from orchestrator.linkage.site import sites_of
from orchestrator.recipe.model import Accept
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.sets import WheelSet

_PYPI_CODES = frozenset(kind.code for kind in kinds_in(pypi))
_GRAPH_CHECKS = (
    library_findings,
    symbol_findings,
    opening_findings,
    dyld_findings,
    pin_findings,
    program_findings,
    duplicate_findings,
)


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
    """Run every check. `together` is `check_together`'s result, if the caller got that while writing the wheels."""
    together = together or check_together(wheels)
    findings = [finding for wheel in wheels for finding in content_findings(wheel)]
    findings += together.findings
    return Checked(in_order(judge(finding, accept, for_pypi) for finding in findings), together.binaries)


def check_together(wheels: WheelSet[Wheel]) -> Checked:
    """Run the checks that need no archive: those of linkage, and of how the wheels get along."""
    findings = list(rival_findings(wheels.natives))
    binaries: dict[tuple[str, str], Linked] = {}
    for environment in wheels.environments:
        findings += pair_findings(environment.wheels)
        for site in sites_of(environment.wheels):
            graph = Graph(site)
            for check in _GRAPH_CHECKS:
                findings += check(graph)
            for linked in _linked(graph):
                binaries[linked.wheel, linked.path] = linked
    return Checked(findings, list(binaries.values()))


class _Fault(NamedTuple):
    """What stays the same about a finding when its file moves to another wheel."""

    code: str
    file_name: str
    library_name: str
    symbol: str | None

    @classmethod
    def of(cls, finding: Finding) -> "_Fault":
        return cls(finding.code, base_name(finding.file or ""), base_name(finding.library or ""), finding.symbol)


def excuse_inherited(findings: Iterable[Finding], inherited: Iterable[Finding]) -> list[Finding]:
    """Turn the errors that the input had already into warnings: a split neither causes nor mends them."""
    # What PyPI refuses is an error only on request, and then the input is no excuse.
    known = {_Fault.of(finding) for finding in inherited if finding.code not in _PYPI_CODES}

    def excused(finding: Finding) -> Finding:
        if finding.severity != "error" or _Fault.of(finding) not in known:
            return finding
        return replace(finding, severity="warning", message=f"{finding.message} The input has this fault too.")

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
    if finding.file:
        fields += [finding.file, base_name(finding.file)]
    if finding.symbol:
        fields += [finding.symbol, demangle(finding.symbol)]
    return any(fnmatchcase(field, rule.pattern) for field in fields if field)


def _linked(graph: Graph) -> Iterator[Linked]:
    # A forwarder is drawn where a binary goes through it, and is otherwise mere plumbing.
    roots = {load.root for load in graph.loads if not load.root.binary.is_forwarder}
    for node, links in graph.links.items():
        needs = [Resolved(link.need.name, link.how, link.target.path if link.target else None) for link in links]
        yield Linked(node.wheel.label, node.path, node in roots, node.binary.uses_python, needs)
