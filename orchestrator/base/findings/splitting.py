"""Advice from `split`."""

from orchestrator.base.findings import Kind

SMALL_GAIN = Kind(
    "small-gain",
    "warning",
    meaning="Less than a tenth of the wheel is shared between Pythons. That hardly pays for a second package.",
)
BETTER_LAYOUT = Kind(
    "better-layout",
    "note",
    meaning="The other layout would share clearly more of the wheel.",
)
UNUSED_GLOBS = Kind(
    "unused-globs",
    "warning",
    meaning="No glob of `split.move`, `split.keep` or `split.drop` matches a file, so that key did nothing.",
)
MODULE_MOVED = Kind(
    "module-moved",
    "warning",
    meaning="`split.move` sends a Python module to the native wheel, while its package stays. Importing it will fail.",
)
LAYOUT_CHOSEN = Kind(
    "layout-chosen",
    "note",
    meaning="`--relocate auto` took the layout that gives the smallest release. The message has the sizes.",
)
LEFT_WHOLE = Kind(
    "left-whole",
    "note",
    meaning="`--relocate auto` delivered the whole wheels. Each layout was refused, failed a check, or saved less "
    "than a tenth of each further Python's wheel.",
)
KEPT_APART = Kind(
    "kept-apart",
    "note",
    meaning="Libraries, or files that they may read, differ between the Pythons' wheels. Each Python keeps its own.",
)

EXTRACTED = Kind(
    "extracted",
    "note",
    meaning="A library that the build links into a module was linked apart, and is in the native wheel.",
)
NOT_EXTRACTED = Kind(
    "not-extracted",
    "note",
    meaning="These modules are as the build linked them. The message says why.",
)
COULD_EXTRACT = Kind(
    "could-extract",
    "note",
    meaning="Most of each Python's wheel is modules of nearly one size. They may well link a library statically.",
)

MOSTLY_DEBUG_INFO = Kind(
    "mostly-debug-info",
    "note",
    meaning="Half or more of a platform's wheels is debug information.",
)
BUILT_AS_EVER = Kind(
    "built-as-ever",
    "note",
    meaning="`cibuildwheel` could not help these builds: they are for another system or processor, or their container "
    "does not run on this machine.",
)
TRY_SHARED_FROM = Kind(
    "try-shared-from",
    "note",
    meaning="The Pythons' wheels differ in files that could be shared. Taking those from one wheel passes the static "
    "checks, and gives a clearly smaller release.",
)
ONE_COPY_TAKEN = Kind(
    "one-copy-taken",
    "note",
    meaning="Type stubs that differ were joined under `sys.version_info`. Or a stub or a header that some Python "
    "lacked is now installed for all.",
)
ONE_BUILD_TAKEN = Kind(
    "one-build-taken",
    "warning",
    meaning="Some Python gets a file from another Python's build. Libraries and symbols were checked; behaviour "
    "was not.",
)
SERVES_EVERY_PYTHON = Kind(
    "serves-every-python",
    "note",
    meaning="The wheel is tagged `abi3` or `py3`, and is its platform's only one. No other wheel can share with it.",
    hint="Ship it whole, unless later releases are to reuse its native wheel.",
)
PARTS_MADE = Kind(
    "parts-made",
    "note",
    meaning="The libraries were divided among several wheels, each with a project name of its own.",
    hint="Register each name on the index that you publish to.",
)
EXTRA_SAVES_NOTHING = Kind(
    "extra-saves-nothing",
    "warning",
    meaning="Every library of an optional module is needed by something else too, or cannot move.",
    hint="`split --dry-run` shows what each module would save. List the modules that share those libraries together.",
)
DEBUG_INFO_KEPT = Kind(
    "debug-info-kept",
    "note",
    meaning="`--debug-symbols` leaves Windows and macOS binaries as they are, and a file that has data appended to it.",
    hint="Keep the .pdb or .dSYM files of their builds. Strip a file before the data is appended.",
)
