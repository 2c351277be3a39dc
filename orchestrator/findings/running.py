"""From `verify` and `headers`."""

from orchestrator.findings import Kind

IMPORT_FAILED = Kind(
    "import-failed",
    "error",
    meaning="The installed wheels do not import.",
    remedy="Read the log that the hint names.",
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
MACRO_REDEFINED = Kind(
    "macro-redefined",
    "error",
    meaning="A source defines a macro of the library's headers differently.",
    remedy="Put `#undef NAME` before your definition, or rename your macro.",
)
