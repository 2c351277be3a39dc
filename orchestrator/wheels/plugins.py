"""Binaries that open libraries while they run, and libraries that can only be reached that way."""

from orchestrator.binaries.model import Binary
from orchestrator.wheels.links import LinkGraph
from orchestrator.wheels.paths import is_test_path

# The functions that open a library: those that a binary imports, and parts of the names that Python code uses.
_OPENERS_IN_C = frozenset({"dlopen", "LoadLibraryA", "LoadLibraryW", "LoadLibraryExA", "LoadLibraryExW"})
OPENERS_IN_PYTHON = ("dlopen", "LoadLibrary", "CDLL", "cdll", "DLL(", "load_library", "load_op_library")
# The usual way to ask for one's own path, which has few other uses.
_ASKS_FOR_ITS_PATH = frozenset({"dladdr", "dladdr1", "dlinfo", "GetModuleHandleExA", "GetModuleHandleExW"})
# All that tells the path of a loaded file. VirtualQuery and EnumProcessModules give a handle, which needs one of these.
_TELLS_PATHS = _ASKS_FOR_ITS_PATH | {
    *("dl_iterate_phdr", "_dl_find_object", "_r_debug", "_dl_debug_addr", "backtrace_symbols"),
    *("_dyld_get_image_name", "dyld_image_path_containing_address", "_dyld_register_for_image_loads", "task_info"),
    *("proc_regionfilename", "class_getImageName", "objc_copyImageNames", "OBJC_CLASS_$_NSBundle"),
    *("CFBundleGetBundleWithIdentifier", "CFBundleGetAllBundles"),
    *("Module32First", "Module32FirstW", "LdrGetDllFullName", "NtQueryVirtualMemory", "NtQueryInformationProcess"),
    *(
        f"{prefix}{function}{characters}"
        for function in ("GetModuleFileName", "GetModuleFileNameEx", "GetMappedFileName")
        for prefix in ("", "K32")
        for characters in "AW"
    ),
}
_LOOKS_UP_FUNCTIONS = frozenset({"dlsym", "dlvsym", "dlmopen", "GetProcAddress"})


def opens_libraries(binary: Binary) -> bool:
    return binary.imports_any(_OPENERS_IN_C)


def finds_itself(binary: Binary) -> bool:
    """Whether it can learn its own path, from which it may build the paths of other files. Any program can."""
    return binary.executable or binary.imports_any(_TELLS_PATHS)


def asks_for_its_path(binary: Binary) -> bool:
    """Whether it is likely to. Much that `finds_itself` counts is there only to unwind the stack."""
    return binary.executable or binary.imports_any(_ASKS_FOR_ITS_PATH)


def reaches_the_loader(binary: Binary) -> bool:
    """Whether it could learn its path with no import that shows it.

    What dlopen returns is the loader's record of a file, path included. dlsym can fetch any other function.
    """
    return opens_libraries(binary) or binary.imports_any(_LOOKS_UP_FUNCTIONS)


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
