"""Wheels together."""

from orchestrator.base.findings import Kind

PATH_OWNED_TWICE = Kind(
    "path-owned-twice",
    "error",
    meaning="Two wheels install one path, so uninstalling either deletes it. It is a warning for two paths of one "
    "Windows or macOS wheel that differ only in case.",
    remedy="Give each path one owner; `repair` does.",
)
WRONG_NATIVE_WHEEL = Kind(
    "wrong-native-wheel",
    "error",
    meaning="The thin wheel was made for another build of the native wheel, and will refuse to import. Or one "
    "machine could be given either of two builds.",
    remedy="Use the native wheel that was made with it, and publish one for each machine.",
)
PIN_CONFLICT = Kind(
    "pin-conflict",
    "warning",
    meaning="A requirement rejects the version that was given. Symbols are still checked.",
    remedy="Give the version that is required, or change the requirement.",
)
LOOSE_PIN = Kind(
    "loose-pin",
    "warning",
    meaning="A wheel links against another, and admits other builds of it.",
    remedy="Pin the exact version; `match` shows which ones resolve.",
)
DUPLICATE_LIBRARY = Kind(
    "duplicate-library",
    "warning",
    meaning="One SONAME, or one runtime such as OpenMP, is there twice. Two loaded copies keep separate state.",
    remedy="Bundle it once.",
)
ONE_PREFIX_ONLY = Kind(
    "one-prefix-only",
    "warning",
    meaning="A program in the thin wheel needs the native wheel, so both must be in one prefix.",
    remedy="Build the program in the native phase, so that it goes with its libraries.",
)
