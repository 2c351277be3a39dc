"""Releases and nightlies."""

from orchestrator.findings import Kind

PARTLY_SPLIT = Kind(
    "partly-split",
    "warning",
    meaning="Some wheels of a version pin a second package and others do not. A lock file takes one wheel's "
    "requirements for the whole version, so it either drops that package or demands it where none exists.",
    remedy="Give all the files of the version to `split-build release`, and publish what it writes.",
)
LATE_STAND_IN = Kind(
    "late-stand-in",
    "warning",
    meaning="A reused native wheel needs an empty stand-in of its own, earlier version, and none was given, so one "
    "was written. PyPI takes a new file only in a release's first 14 days.",
    remedy="Give the earlier release's stand-in too. If it had none, split again without `--reuse-native`.",
)
UNUSED_NATIVE_WHEEL = Kind(
    "unused-native-wheel",
    "warning",
    meaning="No thin wheel of the release needs this native wheel.",
    remedy="Give its thin wheels too, or leave it out.",
)
NIGHTLY_SORTS_LOW = Kind(
    "nightly-sorts-low",
    "warning",
    meaning="The nightly's version sorts below a release, so `pip install --pre --upgrade` prefers the release.",
    remedy="Set `project.nightly-bump` in the recipe, or raise the source's version after each release.",
)
