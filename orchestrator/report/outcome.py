"""The summary at the end of a command that makes or verifies wheels."""

from orchestrator.finish.outcome import Outcome
from orchestrator.report.findings import findings_text
from orchestrator.report.libraries import bindings_text
from orchestrator.report.output import size_text, table


def outcome_text(outcome: Outcome, whole: bool) -> str:
    rows = [[wheel.role or "wheel", size_text(wheel.size).rjust(9), str(wheel.path)] for wheel in outcome.wheels]
    parts = [
        findings_text(outcome.findings, whole),
        bindings_text(outcome.binaries, whole),
        "\n".join(["Verified:", *(f"  {line}" for line in outcome.verified)]) if outcome.verified else "",
        f"Wheels:\n{table(rows, '  ')}" if rows else "",
    ]
    thins = sum(wheel.role == "thin" for wheel in outcome.wheels)
    if outcome.bytes_saved > 0 and thins > 1:
        parts.append(f"Saved {size_text(outcome.bytes_saved)} against {thins} unsplit wheels.")
    return "\n".join(filter(None, parts))
