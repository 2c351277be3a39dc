"""The commands that only read wheels, besides `check`: `match` and `headers`."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.audit.check.macros import Headers, macro_findings, sources_with_flags
from orchestrator.audit.check.match import Match, library_stems, summarise, try_candidate
from orchestrator.base.findings import Finding, in_order
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.formats.wheels.read import peek_wheel, read_wheel, read_wheels
from orchestrator.formats.wheels.sets import WheelSet, with_partners


def match(extension_path: Path, candidate_paths: Sequence[Path], scratch: Path) -> Match:
    """Try the extension against each candidate. A pair is one candidate, and only one is in memory at a time."""
    extension = read_wheel(extension_path, scratch)
    outlines = WheelSet(peek_wheel(path) for path in with_partners(candidate_paths, "thin"))
    own_stems = library_stems(outlines)
    trials = []
    for wheel in outlines:
        if wheel.role == "native" and outlines.thins_of(wheel):
            continue  # it is tried with each of its thin wheels
        # The wheel that has the project's name comes first, and stands for the build.
        build = sorted([wheel, *outlines.natives_of(wheel)], key=is_pinned)
        trials.append(try_candidate(extension, read_wheels([member.path for member in build], scratch), own_stems))
    return summarise(extension, trials)


def macro_clashes(
    files: Sequence[Path], against: Sequence[Path], flags: Sequence[str], database: Path | None, scratch: Path
) -> list[Finding]:
    """Return the macros that the source files define differently from the headers of the wheels."""
    sources = sources_with_flags(files, flags, database)
    headers = Headers([peek_wheel(path) for path in with_partners(against, "native", "thin")], scratch)
    return in_order(finding for source in sources for finding in macro_findings(source, headers, scratch))
