"""Wheels together."""

from orchestrator.base.findings import Kind

PATH_OWNED_TWICE = Kind(
    "path-owned-twice",
    "error",
    meaning="Two wheels install one path, so uninstalling either deletes it. It is a warning for two paths of one "
    "Windows or macOS wheel that differ only in case.",
)
WRONG_NATIVE_WHEEL = Kind(
    "wrong-native-wheel",
    "error",
    meaning="The thin wheel was made for another build of the native wheel, and will refuse to import. Or one "
    "machine could be given either of two builds.",
)
PIN_CONFLICT = Kind(
    "pin-conflict",
    "warning",
    meaning="A requirement rejects the version that was given. Symbols are still checked.",
)
LOOSE_PIN = Kind(
    "loose-pin",
    "warning",
    meaning="A wheel links against another, and admits other builds of it.",
)
DUPLICATE_LIBRARY = Kind(
    "duplicate-library",
    "warning",
    meaning="One SONAME, or one runtime such as OpenMP, is there twice. Two loaded copies keep separate state.",
)
ONE_PREFIX_ONLY = Kind(
    "one-prefix-only",
    "warning",
    meaning="A program in the thin wheel needs the native wheel, so both must be in one prefix.",
)
