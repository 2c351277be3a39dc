"""The commands that only read wheels: `check`, `match` and `headers`."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.check.compile_commands import sources_with_flags
from orchestrator.check.macros import Headers, macro_findings
from orchestrator.check.match import Match, summarise, try_candidate
from orchestrator.findings import Finding, in_order
from orchestrator.wheels.read import peek_wheel, read_wheel, read_wheels
from orchestrator.wheels.sets import WheelSet, with_partners


def match(extension_path: Path, candidate_paths: Sequence[Path], scratch: Path) -> Match:
    """A thin candidate is tried together with its native wheel. Only one candidate is in memory at a time."""
    extension = read_wheel(extension_path, scratch)
    outlines = WheelSet(peek_wheel(path) for path in with_partners(candidate_paths, "thin"))
    candidates = []
    for wheel in outlines:
        partner = outlines.partner_of(wheel)
        if not (partner and wheel.role == "native"):
            paths = [item.path for item in (wheel, partner) if item]
            candidates.append(try_candidate(extension, read_wheels(paths, scratch)))
    return summarise(extension, candidates)


def macro_clashes(
    files: Sequence[Path], against: Sequence[Path], flags: Sequence[str], database: Path | None, scratch: Path
) -> list[Finding]:
    sources = sources_with_flags(files, flags, database)
    headers = Headers([peek_wheel(path) for path in with_partners(against, "native", "thin")], scratch)
    return in_order(
        dict.fromkeys(finding for source in sources for finding in macro_findings(source, headers, scratch))
    )
