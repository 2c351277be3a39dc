"""The commands that only read wheels: `check`, `match` and `headers`."""

from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.findings import Finding
from orchestrator.verify.compile_commands import sources_with_flags
from orchestrator.verify.macros import Headers, macro_findings
from orchestrator.verify.match import Match, summarise, try_candidate
from orchestrator.verify.static import in_order
from orchestrator.verify.together import installable_together
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.read import peek_wheel, read_wheel, read_wheels


def match(extension_path: Path, candidate_paths: Sequence[Path], scratch: Path) -> Match:
    """A thin candidate is tried together with its native wheel. Only one candidate is in memory at a time."""
    extension = read_wheel(extension_path, scratch)
    outlines = {path: peek_wheel(path) for path in candidate_paths}
    partners = {path: _partner(wheel, outlines) for path, wheel in outlines.items()}
    candidates = [
        try_candidate(extension, read_wheels([path, *filter(None, [partner])], scratch))
        for path, partner in partners.items()
        if path not in partners.values()
    ]
    return summarise(extension, candidates)


def _partner(thin: Wheel, outlines: dict[Path, Wheel]) -> Path | None:
    wanted = thin.manifest
    if not wanted or wanted.role != "thin":
        return None
    for path, other in outlines.items():
        is_named = other.key == canonicalize_name(wanted.native_name) and other.version == thin.version
        if is_named and installable_together(thin, other):
            return path
    return None


def macro_clashes(
    files: Sequence[Path], against: Sequence[Path], flags: Sequence[str], database: Path | None, scratch: Path
) -> list[Finding]:
    sources = sources_with_flags(files, flags, database)
    headers = Headers([peek_wheel(path) for path in against], scratch)
    return in_order(
        dict.fromkeys(finding for source in sources for finding in macro_findings(source, headers, scratch))
    )
