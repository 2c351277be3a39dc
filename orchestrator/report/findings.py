"""Findings for a terminal. Long lists are grouped here, and whole in JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from orchestrator.errors import fitted
from orchestrator.findings import SEVERITIES, Finding, Severity

_MOST_SHOWN: dict[Severity, int] = {"error": 10, "warning": 3, "note": 2}


class _Heading(NamedTuple):
    """What the findings of one group have in common."""

    severity: Severity
    code: str
    wheel: str | None
    file: str | None

    @classmethod
    def of(cls, finding: Finding) -> "_Heading":
        # One binary can lack hundreds of symbols, which must not crowd out the next binary's.
        is_by_file = finding.severity == "error" and finding.symbol is not None
        return cls(finding.severity, finding.code, finding.wheel, finding.file if is_by_file else None)

    def __str__(self) -> str:
        place = f" in {self.wheel}" if self.wheel else ""
        return f"{self.severity}: {self.code}{place}"


def findings_text(findings: Sequence[Finding], whole: bool = False) -> str:
    """Group the findings under headings. Unless `whole`, show only the first few of each group."""
    groups: dict[_Heading, list[Finding]] = defaultdict(list)
    for finding in findings:
        groups[_Heading.of(finding)].append(finding)
    lines = []
    for heading, group in groups.items():
        lines.append(str(heading))
        lines += _group_lines(group, len(group) if whole else _MOST_SHOWN[heading.severity])
    return "\n".join(lines)


def _group_lines(group: Sequence[Finding], limit: int) -> Iterator[str]:
    shown = group[:limit]
    for finding in shown:
        yield "  " + finding.message.replace("\n", "\n  ")
    if len(group) > limit:
        yield f"  ... and {len(group) - limit} more (-v or --json lists all)"
    hints = (fitted(finding.hint) for finding in shown)
    for hint in dict.fromkeys(filter(None, hints)):
        yield f"  hint: {hint}"


def tally(findings: Sequence[Finding]) -> str:
    """Return a line such as "1 error, 0 warnings, 2 notes"."""
    counts = Counter(finding.severity for finding in findings)
    return ", ".join(_counted(counts[severity], severity) for severity in SEVERITIES)


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
