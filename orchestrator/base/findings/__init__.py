"""What checks return. The modules beside this one declare every kind of finding, by topic."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from orchestrator.base.errors import BuildError

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One fault in a wheel set, or one thing that could not be checked."""

    code: str
    severity: Severity
    wheel: str | None = None
    file: str | None = None
    library: str | None = None
    symbol: str | None = None
    message: str
    hint: str | None = None
    former_file: str | None = None
    """The path that `file` had before a cut gave it another name."""


@dataclass(frozen=True)
class Kind:
    """A kind of finding. The manual's page of findings is generated from these."""

    code: str
    severity: Severity
    """What it usually is. `meaning` says when a check gives another."""
    meaning: str
    """What happened, in Markdown."""
    hint: str | None = None
    """What to do, for a finding that has no hint of its own."""

    def finding(
        self,
        message: str,
        hint: str | None = None,
        *,
        wheel: str | None = None,
        file: str | None = None,
        library: str | None = None,
        symbol: str | None = None,
        severity: Severity | None = None,
    ) -> Finding:
        return Finding(
            code=self.code,
            severity=severity or self.severity,
            wheel=wheel,
            file=file,
            library=library,
            symbol=symbol,
            message=message,
            hint=hint or self.hint,
        )


class FindingsError(BuildError):
    """A step stopped because its checks found errors."""

    def __init__(self, message: str, findings: Iterable[Finding]) -> None:
        super().__init__(message)
        self.findings = list(findings)


def errors_in(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "error"]


def has_errors(findings: Iterable[Finding]) -> bool:
    return bool(errors_in(findings))


def stop_on_errors(findings: list[Finding], message: str) -> None:
    """Raise FindingsError with `message` if any finding is an error."""
    if has_errors(findings):
        raise FindingsError(message, findings)


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """Return the findings without repeats, errors first."""
    return sorted(dict.fromkeys(findings), key=lambda finding: SEVERITIES.index(finding.severity))
