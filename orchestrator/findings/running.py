"""From `verify` and `headers`."""

from orchestrator.findings import Kind

IMPORT_FAILED = Kind(
    "import-failed",
    "error",
    meaning=(
        "A package or an extension module does not import. It is a warning where the module fails unsplit too, or, "
        "with no unsplit wheel to compare, for a reason of its own; see [verifying](verifying.md)."
    ),
    remedy="Read the message, and the log that the hint names.",
)
COMMAND_FAILED = Kind(
    "command-failed",
    "error",
    meaning="One of `verify.commands` failed.",
    remedy="Read the log that the hint names.",
)
WRONG_LIBRARY_LOADED = Kind(
    "wrong-library-loaded",
    "error",
    meaning="The process mapped a copy from elsewhere in place of the wheel's library.",
    remedy="Find what loads that copy first, or add the missing search path.",
)
UNUSED_NATIVE = Kind(
    "unused-native",
    "error",
    meaning="Bindings that were built from source use nothing of the native wheel.",
    remedy="Make the python phase link the native wheel's libraries, and not compile them in or take the system's.",
)
MACRO_REDEFINED = Kind(
    "macro-redefined",
    "error",
    meaning="A source defines a macro of the library's headers differently.",
    remedy="Put `#undef NAME` before your definition, or rename your macro.",
)
