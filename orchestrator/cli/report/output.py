"""Writing to the two standard streams. Secrets are masked on the way out."""

import io
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import msgspec

from orchestrator.base.errors import SplitBuildError, fitted
from orchestrator.base.findings import SEVERITIES, Finding, Severity
from orchestrator.base.secrets import masker, without_url_credentials
from orchestrator.formats.binaries.names import common_name

JSON_SCHEMA = 1
# These hold what a build printed or was given. All other fields are names and paths, which programs rely on.
_FREE_TEXT_FIELDS = {"message", "hint", "error", "value", "changes"}


class Json(str):
    """A JSON document whose secrets are masked already. Masking its text could change its own words."""


def prepare_streams() -> None:
    """A file name or a compiler's message must not crash a console that cannot show it."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def show(text: str) -> None:
    if text:
        print(text if isinstance(text, Json) else masker()(text), flush=True)


def tell(text: str) -> None:
    sys.stderr.write(masker()(text) + "\n")
    sys.stderr.flush()


def to_json(**fields: object) -> Json:
    document = msgspec.to_builtins({"schema": JSON_SCHEMA, **fields}, enc_hook=_plain)
    return Json(json.dumps(_as_shown(document, "", masker()), indent=2))


def _as_shown(value: object, field: str, mask: Callable[[str], str]) -> object:
    if field == "hint" and isinstance(value, str):
        value = fitted(value)
    if isinstance(value, dict):
        return {name: _as_shown(item, name, mask) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_shown(item, field, mask) for item in value]
    if isinstance(value, str):
        return mask(value) if field in _FREE_TEXT_FIELDS else without_url_credentials(value)
    return value


def fields_of(record: object) -> dict[str, object]:
    return dict(msgspec.to_builtins(record, enc_hook=_plain))


def _plain(value: object) -> str:
    if isinstance(value, Path):
        return str(value)
    raise NotImplementedError(type(value))


def error_text(error: SplitBuildError) -> str:
    lines = [f"error: {error.message}"]
    if error.hint:
        lines.append(f"hint: {error.hint}")
    if error.log:
        lines.append(f"log: {error.log}")
    return "\n".join(lines)


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if abs(size) < 1000:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.2f} GB"


def table(rows: list[list[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


# Findings for a terminal. Long lists are grouped here, and whole in JSON.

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
    for finding in findings if whole else _one_for_each_cause(findings):
        groups[_Heading.of(finding)].append(finding)
    lines = []
    for heading, group in groups.items():
        lines.append(str(heading))
        lines += _group_lines(group, len(group) if whole else _MOST_SHOWN[heading.severity])
    return "\n".join(lines)


def _one_for_each_cause(findings: Sequence[Finding]) -> Iterator[Finding]:
    """A release has the same fault in the wheel of each Python, and often in many files of each."""
    by_cause: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for finding in findings:
        text = common_name(finding.message.replace(finding.wheel or "\0", ""))
        cause = (finding.symbol, common_name(finding.library or "")) if finding.symbol or finding.library else (text,)
        by_cause[finding.severity, finding.code, *cause].append(finding)
    for first, *others in by_cause.values():
        wheels = len({finding.wheel for finding in (first, *others)})
        count = f" It is one of {len(others) + 1} such, in {_counted(wheels, 'wheel')} (-v lists all)."
        yield replace(first, message=first.message + count) if others else first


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
