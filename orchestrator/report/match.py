"""The table of `match`."""

from typing import TYPE_CHECKING

from orchestrator.report.findings import findings_text
from orchestrator.report.output import table

if TYPE_CHECKING:
    from orchestrator.check.match import Match


def match_text(match: "Match", whole: bool) -> str:
    declared = {True: "admitted", False: "excluded", None: "-"}
    rows = [["candidate", "resolves", "declared range", "detail"]]
    rows += [[c.wheel, "yes" if c.resolves else "no", declared[c.declared], c.reason] for c in match.candidates]
    details = [finding for candidate in match.candidates for finding in candidate.findings] if whole else []
    pin = f"Suggested pin: {match.pin}" if match.pin else "No candidate resolves. -v lists what is missing."
    return "\n".join(filter(None, [table(rows), findings_text([*details, *match.findings], whole), pin, match.caveat]))
