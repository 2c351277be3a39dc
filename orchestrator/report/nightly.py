"""A nightly's manifest, and its Markdown summary for CI."""

import re

from orchestrator.nightly.run import JobResult, Night
from orchestrator.report.libraries import mermaid
from orchestrator.report.output import fields_of, size_text


def manifest_fields(night: Night) -> dict[str, object]:
    fields = fields_of(night)
    del fields["outcome"]
    outcome = night.outcome
    return fields | {"bytes_saved": outcome.bytes_saved, "verified": outcome.verified, "findings": outcome.findings}


def _plain(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|#&])", r"\\\1", text)


def _cell(job: JobResult | None) -> str:
    if job is None:
        return "-"
    if job.status != "ok":
        return f"**{job.status}**"
    return f"{size_text(job.size or 0)}, {'cached' if job.cache_hit else f'{job.seconds:.0f} s'}"


def summary_markdown(night: Night) -> str:
    jobs = {(job.variant, job.python or job.phase): job for job in night.jobs}
    pythons = sorted({job.python for job in night.jobs if job.python}, key=lambda tag: (len(tag), tag))
    columns = ["native", *pythons]
    saved = size_text(night.outcome.bytes_saved)
    lines = [f"## {_plain(night.project)} nightly, {night.date}", ""]
    lines += [f"Commit `{night.commit}`.", ""] if night.commit else []
    lines += [f"| variant | version | {' | '.join(columns)} |", "|---" * (len(columns) + 2) + "|"]
    for variant, version in night.versions.items():
        cells = " | ".join(_cell(jobs.get((variant, column))) for column in columns)
        lines.append(f"| {_plain(variant)} | {version} | {cells} |")
    lines += ["", f"Saved {saved} against unsplit wheels. Published {len(night.published)} new files."]
    for job in night.jobs:
        if job.status == "failed":
            # An indented block cannot be closed by anything in the log.
            log = [f"    {line}" for line in (job.error or "").splitlines()]
            lines += ["", f"### {_plain(job.variant)}, {job.python or job.phase} failed", "", *log]
    if night.outcome.binaries:
        lines += ["", "### Libraries", "", mermaid(night.outcome.binaries)]
    return "\n".join(lines) + "\n"
