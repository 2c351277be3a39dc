"""Every static check on a wheel set. Nothing runs, so any platform can be checked from any host."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.audit.check.contents import content_findings
from orchestrator.audit.check.dyld import dyld_findings
from orchestrator.audit.check.interpreters import environments_of
from orchestrator.audit.check.judging import judge, with_former_names
from orchestrator.audit.check.libraries import library_findings
from orchestrator.audit.check.opening import duplicate_findings, opening_findings, processor_findings
from orchestrator.audit.check.symbols import symbol_findings
from orchestrator.audit.check.together import pair_findings, pin_findings, program_findings, rival_findings
from orchestrator.audit.linkage.graph import Graph, Linked, Resolved
from orchestrator.audit.linkage.site import sites_of
from orchestrator.base.findings import Finding, in_order
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.recipe.model import Accept

_GRAPH_CHECKS = (
    library_findings,
    symbol_findings,
    opening_findings,
    processor_findings,
    dyld_findings,
    pin_findings,
    program_findings,
    duplicate_findings,
)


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
    findings = list(with_former_names([*findings, *together.findings], wheels))
    return Checked(in_order(judge(finding, accept, for_pypi) for finding in findings), together.binaries)


def check_together(wheels: WheelSet[Wheel]) -> Checked:
    """Run the checks that need no archive: those of linkage, and of how the wheels get along."""
    findings = list(rival_findings(wheels.natives))
    binaries: dict[tuple[str, str], Linked] = {}
    for environment in environments_of(wheels):
        findings += pair_findings(environment.wheels)
        for site in sites_of(environment.wheels):
            graph = Graph(site)
            for check in _GRAPH_CHECKS:
                findings += check(graph)
            for linked in _linked(graph):
                binaries[linked.wheel, linked.path] = linked
    return Checked(findings, list(binaries.values()))


def _linked(graph: Graph) -> Iterator[Linked]:
    # A forwarder is drawn where a binary goes through it, and is otherwise mere plumbing.
    roots = {load.root for load in graph.loads if not load.root.binary.is_forwarder}
    for node, links in graph.links.items():
        needs = [Resolved(link.need.name, link.how, link.target.path if link.target else None) for link in links]
        yield Linked(node.wheel.label, node.path, node in roots, node.binary.uses_python, needs)
