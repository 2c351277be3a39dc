"""From `verify` and `headers`."""

from orchestrator.base.findings import Kind

IMPORT_FAILED = Kind(
    "import-failed",
    "error",
    meaning=(
        "A package or an extension module does not import. It is a warning where the module fails unsplit too, or, "
        "with no unsplit wheel to compare, for a reason of its own; see [verifying](verifying.md)."
    ),
)
COMMAND_FAILED = Kind(
    "command-failed",
    "error",
    meaning="One of `verify.commands` failed.",
)
WRONG_LIBRARY_LOADED = Kind(
    "wrong-library-loaded",
    "error",
    meaning="The process mapped a copy from elsewhere in place of the wheel's library.",
)
MODULES_DIFFER = Kind(
    "modules-differ",
    "error",
    meaning="`pkgutil` lists other modules in a package than it does with the unsplit wheel.",
    hint="Keep those modules in their place: narrow `split.move`, or use `split.keep`.",
)
NAMES_DIFFER = Kind(
    "names-differ",
    "error",
    meaning="A module has other public names than it has in the unsplit wheel, or is no longer imported with the rest.",
    hint="Its code looks for a file that has moved. Name that file in `split.keep`, or try the other layout.",
)
ENTRY_POINT_BROKEN = Kind(
    "entry-point-broken",
    "error",
    meaning="An entry point, such as a console script's, loads from the unsplit wheel and not from the pair.",
    hint="Name what it needs in `split.keep`, or try the other layout.",
)
PROGRAM_BROKEN = Kind(
    "program-broken",
    "error",
    meaning=(
        "A program or script of the unsplit wheel can no longer be run from its old path. It is a warning for one of "
        "the project's own tests."
    ),
    hint="Name it and its libraries in `split.keep`, or try the other layout.",
)
UNUSED_NATIVE = Kind(
    "unused-native",
    "error",
    meaning="Bindings that were built from source use nothing of the native wheel.",
)
MACRO_REDEFINED = Kind(
    "macro-redefined",
    "error",
    meaning="A source defines a macro of the library's headers differently.",
)
