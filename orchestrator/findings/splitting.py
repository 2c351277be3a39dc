"""Advice from `split`."""

from orchestrator.findings import Kind

SMALL_GAIN = Kind(
    "small-gain",
    "warning",
    meaning="Less than a tenth of the wheel is shared between Pythons. That hardly pays for a second package.",
    remedy="See what stays with `--dry-run`, try the other layout, or ship the wheel whole.",
)
BETTER_LAYOUT = Kind(
    "better-layout",
    "note",
    meaning="The other layout would leave at most half as much in each Python's wheel.",
    remedy="Try it with `--relocate`.",
)
