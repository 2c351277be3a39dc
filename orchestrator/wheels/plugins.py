"""Binaries that open libraries while they run, and libraries that can only be reached that way."""

from orchestrator.binaries.model import Binary
from orchestrator.wheels.links import LinkGraph
from orchestrator.wheels.paths import is_test_path

# The functions that open a library: those that a binary imports, and parts of the names that Python code uses.
_OPENERS_IN_C = frozenset({"dlopen", "LoadLibraryA", "LoadLibraryW", "LoadLibraryExA", "LoadLibraryExW"})
OPENERS_IN_PYTHON = ("dlopen", "LoadLibrary", "CDLL", "cdll", "DLL(", "load_library", "load_op_library")
_FINDS_ITSELF = frozenset({"dladdr", "dladdr1", "dlinfo", "GetModuleHandleExA", "GetModuleHandleExW"})


def opens_libraries(binary: Binary) -> bool:
    return binary.imports_any(_OPENERS_IN_C)


def finds_itself(binary: Binary) -> bool:
    """Whether it can learn its own path, from which it may build the paths of other files. Any program can."""
    return binary.executable or binary.imports_any(_FINDS_ITSELF)


def openers_in(links: LinkGraph) -> set[str]:
    """Return the binaries that call dlopen or its like, and those that link one."""
    return links.depending_on(path for path, binary in links.binaries.items() if opens_libraries(binary))


def unlinked_libraries(links: LinkGraph) -> list[str]:
    """Return the libraries that nothing links, so that only opening by path or name can load them.

    Tests' libraries are left out. So is a copy that a link such as libfoo.so became, beside the libfoo.so.1 in use.
    """
    linked_sonames = {links.binaries[path].soname for path, users in links.users.items() if users} - {None}
    return [
        path
        for path, binary in links.binaries.items()
        if not (binary.executable or binary.extension or binary.is_forwarder)
        if not links.users[path] and binary.soname not in linked_sonames and not is_test_path(path)
    ]
