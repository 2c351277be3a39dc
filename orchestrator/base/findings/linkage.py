"""Libraries and symbols.

The errors here are warnings in test programs, in delay-loaded or weak libraries, and in plug-ins that nothing is
seen to open.
"""

from orchestrator.base.findings import Kind

MISSING_LIBRARY = Kind(
    "missing-library",
    "error",
    meaning="A binary needs a library, and no search path leads to it or nothing supplies it.",
    remedy="Run `repair`, bundle the library, or require the wheel that has it.",
)
MISSING_SYMBOL = Kind(
    "missing-symbol",
    "error",
    meaning="The libraries are found, and none defines a symbol that a binary uses.",
    remedy="The hint names the likely cause. For another version, `match` finds a release that fits.",
)
MISSING_VERSION = Kind(
    "missing-version",
    "error",
    meaning="The library is found, and lacks a symbol version that the binary needs.",
    remedy="Use a newer release of the library.",
)
ABI_MISMATCH = Kind(
    "abi-mismatch",
    "error",
    meaning="The symbol exists, but in the other C++11 string ABI.",
    remedy="Rebuild with the `_GLIBCXX_USE_CXX11_ABI` that the hint gives.",
)
STATIC_TLS = Kind(
    "static-tls",
    "error",
    meaning="Initial-exec thread-local variables need more than the 1,664 bytes that glibc keeps spare. musl "
    "keeps none. The import fails with `cannot allocate memory in static TLS block`.",
    remedy="Compile the library with `-ftls-model=global-dynamic`, and without the `initial-exec` attribute.",
)
EXECUTABLE_STACK = Kind(
    "executable-stack",
    "warning",
    meaning="A library asks for an executable stack. glibc 2.41 and later refuse to open it.",
    remedy="Link it with `-Wl,-z,noexecstack`, or run `patchelf --clear-execstack` on it.",
)
NOT_LOADABLE = Kind(
    "not-loadable",
    "error",
    meaning="The loader refuses the file itself, as for a duplicate `LC_RPATH` on macOS, or `-z nodlopen` on Linux.",
    remedy="Link the file again as the hint says.",
)
UNDECLARED_REQUIREMENT = Kind(
    "undeclared-requirement",
    "warning",
    meaning="A wheel uses the libraries of a project that it does not require.",
    remedy="Require it. `match` finds the versions that fit.",
)
HOST_LIBRARY = Kind(
    "host-library",
    "note",
    meaning="A binary needs a driver or a desktop library, which the user's machine must supply.",
    remedy="Say so in the project's installation notes.",
)
NOT_CHECKED = Kind(
    "not-checked",
    "note",
    meaning="Something could not be run or read: a library may come from a requirement that was not given, or code "
    "that cannot be followed, such as a start-up script, may arrange the load.",
    remedy="Give the other wheel too, or run it.",
)
