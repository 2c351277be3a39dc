"""Libraries and symbols.

The errors here are warnings in test programs, in delay-loaded or weak libraries, and in plug-ins that nothing is
seen to open.
"""

from orchestrator.base.findings import Kind

MISSING_LIBRARY = Kind(
    "missing-library",
    "error",
    meaning="A binary needs a library, and no search path leads to it or nothing supplies it.",
)
MISSING_SYMBOL = Kind(
    "missing-symbol",
    "error",
    meaning="The libraries are found, and none defines a symbol that a binary uses.",
)
MISSING_VERSION = Kind(
    "missing-version",
    "error",
    meaning="The library is found, and lacks a symbol version that the binary needs.",
)
ABI_MISMATCH = Kind(
    "abi-mismatch",
    "error",
    meaning="The symbol exists, but in the other C++11 string ABI.",
)
STATIC_TLS = Kind(
    "static-tls",
    "error",
    meaning="Initial-exec thread-local variables need more than the 1,664 bytes that glibc keeps spare. musl "
    "keeps none. The import fails with `cannot allocate memory in static TLS block`.",
)
EXECUTABLE_STACK = Kind(
    "executable-stack",
    "warning",
    meaning="A library asks for an executable stack. glibc 2.41 and later refuse to open it.",
)
NOT_LOADABLE = Kind(
    "not-loadable",
    "error",
    meaning="The loader refuses the file itself, as for a duplicate `LC_RPATH` on macOS, or `-z nodlopen` on Linux.",
)
UNDECLARED_REQUIREMENT = Kind(
    "undeclared-requirement",
    "warning",
    meaning="A wheel uses the libraries of a project that it does not require.",
    hint="Require it. `match` finds the versions that fit.",
)
HOST_LIBRARY = Kind(
    "host-library",
    "note",
    meaning="A binary needs a driver or a desktop library, which the user's machine must supply.",
)
NOT_CHECKED = Kind(
    "not-checked",
    "note",
    meaning="Something could not be run or read: a library may come from a requirement that was not given, or code "
    "that cannot be followed, such as a start-up script, may arrange the load.",
)
