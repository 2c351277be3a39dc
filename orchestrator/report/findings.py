"""Findings for a terminal. Long lists are grouped here, and whole in JSON."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from orchestrator.findings import Finding

_SHOWN = {"error": 10, "warning": 3, "note": 2}


def findings_text(findings: Sequence[Finding], whole: bool = False) -> str:
    groups: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        place = finding.file if finding.severity == "error" and finding.symbol else None
        groups[finding.severity, finding.code, finding.wheel, place].append(finding)
    lines = []
    for group in groups.values():
        first = group[0]
        shown = group if whole else group[: _SHOWN[first.severity]]
        lines.append(f"{first.severity}: {first.code}" + (f" in {first.wheel}" if first.wheel else ""))
        lines += ["  " + finding.message.replace("\n", "\n  ") for finding in shown]
        if len(shown) < len(group):
            lines.append(f"  ... and {len(group) - len(shown)} more (-v or --json lists all)")
        lines += [f"  hint: {hint}" for hint in dict.fromkeys(finding.hint for finding in shown) if hint]
    return "\n".join(lines)


def tally(findings: Sequence[Finding]) -> str:
    counts = Counter[str](finding.severity for finding in findings)
    return ", ".join(f"{counts[kind]} {kind}{'s' * (counts[kind] != 1)}" for kind in _SHOWN)
