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
UNUSED_GLOBS = Kind(
    "unused-globs",
    "warning",
    meaning="No glob of `split.move`, `split.keep` or `split.drop` matches a file, so that key did nothing.",
    remedy="Correct the globs. A bundled library has a hash in its name, so write `libfoo*`.",
)
MODULE_MOVED = Kind(
    "module-moved",
    "warning",
    meaning="`split.move` sends a Python module to the native wheel, while its package stays. Importing it will fail.",
    remedy="Narrow the glob, or list the module under `split.keep`.",
)
LAYOUT_CHOSEN = Kind(
    "layout-chosen",
    "note",
    meaning="`--relocate auto` took the layout that gives the smallest release. The message has the sizes.",
    remedy="To keep that layout in later releases, name it with `--relocate` or `split.relocate`.",
)
LEFT_WHOLE = Kind(
    "left-whole",
    "note",
    meaning="`--relocate auto` delivered the whole wheels. Each layout was refused, failed a check, or saved less "
    "than a tenth of each further Python's wheel.",
    remedy="Publish them as they are, or mend what the message names.",
)
