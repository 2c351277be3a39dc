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
    meaning="The other layout would share at least a tenth more of the wheel. It would also halve each Python's wheel, "
    "or double what is shared.",
    remedy="Try it with `--relocate`.",
)
