"""`--keep N`: which files of an index may go."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from packaging.version import Version

from orchestrator.index.ledger import File
from orchestrator.wheels.pins import Pin


def newest_releases(files: Sequence[File], keep: int) -> set[Pin]:
    """Count by project, so that nights on which every thin wheel failed do not push out the last good ones."""
    versions: dict[str, set[Version]] = defaultdict(set)
    for file in files:
        versions[file.project].add(Version(file.version))
    oldest_kept = {project: sorted(found)[-keep:][0] for project, found in versions.items()}
    releases = {file.release for file in files}
    return {release for release in releases if release.version >= oldest_kept[release.name]}


def with_pinned(releases: Collection[Pin], files: Sequence[File]) -> set[Pin]:
    """Add what the files of `releases` pin. A reused native wheel is older than every release that needs it."""
    needed = set(releases)
    for file in files:
        if file.release in releases:
            needed |= file.pinned_releases
    return needed
