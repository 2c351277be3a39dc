"""How grave a finding is, given what the user accepts and what the input had already."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from orchestrator.binaries.model import RENAMED_SUFFIX
from orchestrator.binaries.names import base_name, demangle
from orchestrator.findings import Finding, in_order, pypi
from orchestrator.findings.catalogue import kinds_in
from orchestrator.recipe.model import Accept
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.pins import is_pinned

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
