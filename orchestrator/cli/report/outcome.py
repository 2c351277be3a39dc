"""The summary at the end of a command that makes or verifies wheels."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from orchestrator.base.findings import has_errors
from orchestrator.cli.report.libraries import bindings_text
from orchestrator.cli.report.output import findings_text, size_text, table
from orchestrator.split.finish.shipment import ObjectCount, Outcome


def outcome_text(outcome: Outcome, whole: bool) -> str:
    rows = [[wheel.role or "wheel", size_text(wheel.size).rjust(9), str(wheel.path)] for wheel in outcome.wheels]
    parts = [findings_text(outcome.findings, whole)]
    # The list of libraries would push an error off the screen.
    if whole or not has_errors(outcome.findings):
        parts.append(bindings_text(outcome.binaries, whole))
    if outcome.verified:
        parts += ["Verified:", *(f"  {line}" for line in outcome.verified)]
    if outcome.objects:
        parts += ["Objects:", *(f"  {line}" for line in object_lines(outcome.objects))]
    if rows:
        parts += ["Wheels:", table(rows, "  ")]
    return "\n".join(part for part in parts if part)


def object_lines(counts: Sequence[ObjectCount]) -> list[str]:
    has_variants = len({count.variant for count in counts}) > 1
    lines = []
    for count in counts:
        title = f"{count.variant}, {count.python}" if has_variants else count.python
        compiled = "all" if count.compiled is None else count.compiled
        reason = f", because {count.why_none_reused}" if count.why_none_reused else ""
        lines.append(f"{title}: compiled {compiled}, reused {count.reused}{reason}")
    return lines


def saving_text(outcome: Outcome) -> str:
    thins = {wheel.path.name for wheel in outcome.wheels if wheel.role == "thin"}
    if outcome.bytes_saved > 0 and len(thins) > 1:
        return f"Saved {size_text(outcome.bytes_saved)} against {len(thins)} unsplit wheels."
    if outcome.bytes_saved > 0 and not thins:
        return f"Saved {size_text(outcome.bytes_saved)} against a wheel for each Python."
    if outcome.bytes_saved < 0 and len(thins) > 1:
        return f"These are {size_text(-outcome.bytes_saved)} larger than {len(thins)} unsplit wheels."
    return ""


def release_next(out: Path, others: str = "") -> str:
    return f"Next: split-build release {shlex.quote(str(out))}{others} --out upload    # with your source package too"
