"""Releases and nightlies."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from orchestrator.base.findings import Finding, Kind

_NAMED = 3
_USE_RELEASE = "Lock files need them alike. Give `split-build release` all the version's files, or make a new version."

PARTLY_SPLIT = Kind(
    "partly-split",
    "warning",
    meaning="Some wheels of a version pin a second package and others do not. A lock file takes one wheel's "
    "requirements for the whole version, so it either drops that package or demands it where none exists. "
    "An error in `publish` and `nightly`.",
)
SOURCES_DIFFER = Kind(
    "sources-differ",
    "error",
    meaning="Pairs of one version were built from different states of the source. Files that git ignores do not count, "
    "and wheels for Windows are compared only with each other.",
)
WORSE_OFF = Kind(
    "worse-off",
    "error",
    meaning="Some machine would get a working wheel or the source package from the whole release, and would get "
    "neither from this one. A warning where the cause is a file that is published already.",
    hint="Give `release` the wheels as `split` wrote them, with one `Requires-Python` for all. If the version's "
    "files are published, make a new version.",
)
SHARED_WHEEL_COPIED = Kind(
    "shared-wheel-copied",
    "note",
    meaning="With relocated bindings, the large wheel is tagged for just the machines that have bindings. It is "
    "copied if the Pythons have different platform tags, or one was added later.",
    hint="To upload it once, release all Pythons together, and give their wheels the same platform tags.",
)
LATE_STAND_IN = Kind(
    "late-stand-in",
    "warning",
    meaning="A reused native wheel needs an empty stand-in with its old version. None was given, so one "
    "was written. PyPI takes a new file only in a release's first 14 days.",
)
UNUSED_NATIVE_WHEEL = Kind(
    "unused-native-wheel",
    "warning",
    meaning="No thin wheel of the release needs this native wheel.",
)
NIGHTLY_SORTS_LOW = Kind(
    "nightly-sorts-low",
    "warning",
    meaning="The nightly's version sorts below a release, so `pip install --pre --upgrade` prefers the release.",
)
OLDER_THAN_KEPT = Kind(
    "older-than-kept",
    "warning",
    meaning="A version that was published is not among the newest that `--keep` allows. It stays until the next "
    "run with `--keep`.",
)


def partly_split(version: str, unlike: Sequence[str], hint: str = _USE_RELEASE) -> Finding:
    """Make the finding for a version whose files `unlike` do not pin what its others pin."""
    names = sorted(set(unlike))
    listed = ", ".join(names[:_NAMED])
    if len(names) > _NAMED:
        listed += f" and {len(names) - _NAMED} more"
    message = f"{version} is only partly split: its wheels' requirements differ from those of {listed}."
    return PARTLY_SPLIT.finding(message, hint)


def sources_differ(files: Iterable[tuple[str, str, str | None]]) -> list[Finding]:
    """Judge one version's wheels. Each is given as its name, its build tag and any hash of its source."""
    examples: dict[tuple[str, bool], dict[str, str]] = defaultdict(dict)
    for name, build, source in files:
        if source:
            # A checkout on Windows usually has other line ends.
            examples[build, name.rpartition("-")[2].startswith("win")][source] = name
    clashes = [" and ".join(by_source.values()) for by_source in examples.values() if len(by_source) > 1]
    return [SOURCES_DIFFER.finding(f"{names} were built from different sources.") for names in clashes]
