"""The table of `match`."""

from orchestrator.check.match import Match, MatchRow
from orchestrator.report.findings import findings_text
from orchestrator.report.output import table

_HEADINGS = ["candidate", "resolves", "declared range", "detail"]
_DECLARED = {True: "admitted", False: "excluded", None: "-"}


def match_text(match: Match, whole: bool) -> str:
    """Return the verdicts and the suggested pin. With `whole`, list what each candidate lacks too."""
    findings = []
    if whole:
        for candidate in match.candidates:
            findings += candidate.findings
    findings += match.findings
    conclusion = f"Suggested pin: {match.pin}" if match.pin else "No candidate resolves. -v lists what is missing."
    parts = [table([_HEADINGS, *map(_row, match.candidates)]), findings_text(findings, whole), conclusion, match.caveat]
    return "\n".join(part for part in parts if part)


def _row(candidate: MatchRow) -> list[str]:
    return [candidate.wheel, "yes" if candidate.resolves else "no", _DECLARED[candidate.declared], candidate.reason]
