"""How grave a finding is, given what the user accepts and what the input had already."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from orchestrator.binaries.names import base_name, demangle
from orchestrator.findings import Finding, in_order, pypi
from orchestrator.findings.catalogue import kinds_in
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
        return cls(finding.code, base_name(finding.file or ""), base_name(finding.library or ""), finding.symbol)


def excuse_inherited(findings: Iterable[Finding], inherited: Iterable[Finding]) -> list[Finding]:
    """Turn the errors that the input had already into warnings: a split neither causes nor mends them."""
    # What PyPI refuses is an error only on request, and then the input is no excuse.
    known = {_FaultKey.of(finding) for finding in inherited if finding.code not in _PYPI_CODES}

    def excused(finding: Finding) -> Finding:
        if finding.severity != "error" or _FaultKey.of(finding) not in known:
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
