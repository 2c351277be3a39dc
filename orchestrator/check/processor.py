"""Findings about binaries that are marked for a newer x86-64 processor than the wheel's tag promises."""

from collections.abc import Iterator

from orchestrator.check.severity import Severities
from orchestrator.findings import Finding
from orchestrator.findings.contents import WRONG_TAG
from orchestrator.linkage.graph import Graph
from orchestrator.linkage.site import Node

_BASELINE = 1
_NEARLY_EVERYWHERE = 2
"""Processors have had x86-64-v2 since about 2009, and some distributions mark all that they compile with it."""


def processor_findings(graph: Graph) -> Iterator[Finding]:
    severities = Severities(graph)
    for node in filter(_needs_more_than_promised, graph.site.nodes):
        level = f"x86-64-v{node.binary.x86_level}"
        roots = [load.root for load in graph.loads if node in load.links]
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
