"""A nightly's manifest, and its Markdown summary for CI."""

import re

from orchestrator.base.findings.releases import NIGHTLY_SORTS_LOW, OLDER_THAN_KEPT, PARTLY_SPLIT
from orchestrator.base.findings.splitting import LEFT_WHOLE
from orchestrator.cli.report.libraries import mermaid
from orchestrator.cli.report.outcome import object_lines
from orchestrator.cli.report.output import fields_of, size_text
from orchestrator.publish.nightly.results import JobResult, NightlyReport

# These are about the run. Those about a wheel are many, and are left to the manifest.
_SHOWN_CODES = {kind.code for kind in (NIGHTLY_SORTS_LOW, OLDER_THAN_KEPT, PARTLY_SPLIT)}


def manifest_fields(report: NightlyReport) -> dict[str, object]:
    fields = fields_of(report)
    del fields["outcome"]
    outcome = report.outcome
    shown = ("bytes_saved", "objects", "verified", "findings")
    return fields | {name: getattr(outcome, name) for name in shown}


def summary_text(report: NightlyReport) -> str:
    """Return the summary as Markdown that also reads well on a terminal."""
    paragraphs = [f"## {_escaped(report.project)} nightly, {report.date}"]
    if report.commit:
        paragraphs.append(f"Commit `{report.commit}`.")
    paragraphs.append(_matrix(report))
    if report.outcome.objects:
        lines = [f"- {_escaped(line)}" for line in object_lines(report.outcome.objects)]
        paragraphs += ["Objects:", "\n".join(lines)]
    paragraphs.append(f"{_saving(report.outcome.bytes_saved)} Published {len(report.published)} new files.")
    for finding in report.outcome.findings:
        if finding.code in _SHOWN_CODES:
            paragraphs.append(f"Warning: {_escaped(finding.message)}")
        elif finding.code == LEFT_WHOLE.code:
            paragraphs.append(_escaped(finding.message))
    paragraphs += [_failure(job) for job in report.jobs if job.status == "failed"]
    return "\n\n".join(paragraphs) + "\n"


def summary_page(report: NightlyReport) -> str:
    """Return the summary with a diagram of the libraries, which GitHub draws."""
    if not report.outcome.binaries:
        return summary_text(report)
    return f"{summary_text(report)}\n### Libraries\n\n{mermaid(report.outcome.binaries)}\n"


def _saving(saved: int) -> str:
    if saved < 0:
        return f"These are {size_text(-saved)} larger than unsplit wheels."
    return f"Saved {size_text(saved)} against unsplit wheels."


def _matrix(report: NightlyReport) -> str:
    jobs = {(job.variant, job.python or job.phase): job for job in report.jobs}
    # Shorter tags go first, so that cp39 comes before cp310.
    pythons = sorted({job.python for job in report.jobs if job.python}, key=lambda tag: (len(tag), tag))
    columns = ["native", *pythons]
    heading = ["variant", "version", *columns]
    lines = [_table_row(heading), "|---" * len(heading) + "|"]
    for variant, version in report.versions.items():
        cells = [_cell(jobs.get((variant, column))) for column in columns]
        lines.append(_table_row([_escaped(variant), version, *cells]))
    return "\n".join(lines)


def _table_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(job: JobResult | None) -> str:
    if job is None:
        return "-"
    if job.status != "ok":
        return f"**{job.status}**"
    effort = "cached" if job.cache_hit else f"{job.seconds:.0f} s"
    return f"{size_text(job.size or 0)}, {effort}"


def _failure(job: JobResult) -> str:
    # An indented block cannot be closed by anything in the log.
    log = [f"    {line}" for line in (job.error or "").splitlines()]
    return "\n".join([f"### {_escaped(job.variant)}, {job.python or job.phase} failed", "", *log])


def _escaped(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&])", r"\\\1", text)
