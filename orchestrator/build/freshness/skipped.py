"""Whether the build tool has seen an edit. A project's script may skip the tool because the library exists."""

from collections.abc import Iterable
from pathlib import Path

from orchestrator.build.freshness.ninja import Ninja
from orchestrator.build.freshness.reads import make_reads, paths_inside


def unseen_by_ninja(edited: set[str], tree: Path, ninja: Ninja) -> set[str]:
    """Return the edited files that Ninja builds from, and since whose edit it has run no command."""
    newer = _newer_than(ninja.last_step_ns(), edited, tree)
    if not newer:
        return set()
    inputs = ninja.compiled_files() | ninja.declared_inputs()
    return newer & paths_inside(tree, (str(ninja.folder / name) for name in inputs))


def unseen_by_make(edited: set[str], tree: Path, depfiles: Iterable[Path]) -> set[str]:
    """Return the edited files that an older dependency file names. A compiler writes that file each time."""
    unseen: set[str] = set()
    for depfile in depfiles:
        if newer := _newer_than(depfile.stat().st_mtime_ns, edited, tree):
            unseen |= newer & paths_inside(tree, make_reads([depfile]).compiled)
    return unseen


def _newer_than(time_ns: int, paths: set[str], tree: Path) -> set[str]:
    return {path for path in paths if (tree / path).exists() and (tree / path).stat().st_mtime_ns > time_ns}
