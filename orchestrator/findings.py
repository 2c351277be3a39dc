"""What checks return."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from orchestrator.errors import BuildError

Severity = Literal["error", "warning", "note"]

CODES = """
abi-mismatch absolute-search-path bad-record command-failed damaged-binary duplicate-library host-library
import-failed loose-pin macro-redefined misaligned-segment missing-library missing-symbol missing-version
not-checked not-executable one-prefix-only path-owned-twice pin-conflict pypi-archive pypi-license-file
pypi-local-version pypi-platform pypi-size python-in-native stale-signature wrong-library-loaded
wrong-native-wheel wrong-tag
""".split()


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


class FindingsError(BuildError):
    """A step stopped because its checks found errors."""

    def __init__(self, message: str, findings: Iterable[Finding]) -> None:
        super().__init__(message)
        self.findings = list(findings)


def has_errors(findings: Iterable[Finding]) -> bool:
    return any(finding.severity == "error" for finding in findings)


def stop_on_errors(findings: list[Finding], message: str) -> None:
    if has_errors(findings):
        raise FindingsError(message, findings)
