"""Libraries and symbols.

The errors here are warnings in test programs, in delay-loaded or weak libraries, and in plug-ins that nothing is
seen to open.
"""

from orchestrator.findings import Kind

MISSING_LIBRARY = Kind(
    "missing-library",
    "error",
    meaning="A binary needs a library, and no search path leads to it or nothing supplies it.",
    remedy="Run `repair`, bundle the library, or require the wheel that has it.",
)
MISSING_SYMBOL = Kind(
    "missing-symbol",
    "error",
    meaning="The library is found, and lacks a symbol. The usual causes are another version, or a CPU build in place "
    "of a CUDA build.",
    remedy="`match` finds a release that fits.",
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
HOST_LIBRARY = Kind(
    "host-library",
    "note",
    meaning="A binary needs a driver or a desktop library, which the user's machine must supply.",
    remedy="Say so in the project's installation notes.",
)
NOT_CHECKED = Kind(
    "not-checked",
    "note",
    meaning="Something could not be run or read, or a library may come from a requirement that was not given.",
    remedy="Give the other wheel too, or test on that platform.",
)
