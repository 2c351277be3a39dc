"""One wheel."""

from orchestrator.base.findings import Kind

DAMAGED_BINARY = Kind(
    "damaged-binary",
    "error",
    meaning="A library or program is cut short or unreadable.",
)
BAD_RECORD = Kind(
    "bad-record",
    "error",
    meaning="RECORD and the contents disagree, so the wheel was changed after it was built.",
)
PYTHON_IN_NATIVE = Kind(
    "python-in-native",
    "error",
    meaning="A wheel tagged for every Python holds a binary that depends on Python.",
)
WRONG_TAG = Kind(
    "wrong-tag",
    "error",
    meaning="The tag names a platform, processor, C library or Python that the binaries do not fit, or no "
    "installer takes it.",
)
NOT_EXECUTABLE = Kind(
    "not-executable",
    "error",
    meaning="A program has lost its execute bit. It is a warning for test programs.",
)
STALE_SIGNATURE = Kind(
    "stale-signature",
    "error",
    meaning="A Mach-O file was changed after it was signed, or is for Arm and unsigned. macOS kills a process that "
    "loads it.",
)
MISALIGNED_SEGMENT = Kind(
    "misaligned-segment",
    "error",
    meaning="Segments cannot be mapped on 4K pages. It is a warning if only 64K pages on Arm or POWER fail.",
)
ABSOLUTE_SEARCH_PATH = Kind(
    "absolute-search-path",
    "warning",
    meaning="A search path names a folder of the build machine.",
)
