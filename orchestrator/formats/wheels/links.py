"""Which binaries serve which, by name alone, and which are plug-ins: the view that cutting and repairing need.

Whether a loader would really find each library is a question for `linkage`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.paths import expand_origin, folder_of, installed_path, is_test_path, search_folders

MACOS_FOLDERS = ("/usr/lib/", "/System/")
"""Where macOS keeps its own libraries."""

_Vertex = TypeVar("_Vertex")


def breadth_first(start: Iterable[_Vertex], following: Callable[[_Vertex], Iterable[_Vertex]]) -> Iterator[_Vertex]:
    """Yield `start` and all that follows from it, each once, nearest first."""
    queue = list(dict.fromkeys(start))
    seen = set(queue)
    for vertex in queue:
        yield vertex
        new = [other for other in dict.fromkeys(following(vertex)) if other not in seen]
        seen.update(new)
        queue += new


class LinkGraph:
    def __init__(self, binaries: Mapping[str, Binary]) -> None:
        self.binaries = binaries
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_soname: dict[str, list[str]] = defaultdict(list)
        for path, binary in binaries.items():
            self._by_name[_key(binary, path)].append(path)
            if binary.soname:
                self._by_soname[_key(binary, binary.soname)].append(path)
        self.edges = {path: self._served_needs(path) for path in binaries}
        """For each binary, the file that serves each needed name that one serves."""
        self.users: dict[str, list[str]] = {path: [] for path in binaries}
        """For each binary, those that need it directly."""
        for path, needs in self.edges.items():
            for target in needs.values():
                self.users[target].append(path)

    def _served_needs(self, path: str) -> dict[str, str]:
        served = {}
        for name in needed_names(self.binaries[path]):
            provider = self._provider(path, name)
            if provider:
                served[name] = provider
        return served

    def _provider(self, user: str, name: str) -> str | None:
        """Return the file that `user` most likely gets when it asks for `name`."""
        binary = self.binaries[user]
        key = _key(binary, name)
        candidates = self._by_name.get(key) or self._by_soname.get(key)
        if not candidates or name.startswith(MACOS_FOLDERS):
            return None
        if len(candidates) == 1:
            return candidates[0]
        place = installed_path(user)
        named_by_path = expand_origin(name, place)
        if named_by_path in candidates:
            return named_by_path
        return _nearest(candidates, [*search_folders(binary, place), folder_of(place)])

    def named(self, path: str) -> list[str]:
        """Return the binaries that have this one's file name."""
        return self._by_name[_key(self.binaries[path], path)]

    def reachable(self, roots: Iterable[str]) -> list[str]:
        """Return `roots` and all that they need, each after what it needs."""
        order: list[str] = []
        seen: set[str] = set()
        for root in roots:
            if root in seen:
                continue
            seen.add(root)
            # A stack, not recursion: a chain of libraries can be longer than Python's limit.
            stack = [(root, iter(self.edges[root].values()))]
            while stack:
                path, needs = stack[-1]
                unseen = next((target for target in needs if target not in seen), None)
                if unseen is None:
                    order.append(path)
                    stack.pop()
                else:
                    seen.add(unseen)
                    stack.append((unseen, iter(self.edges[unseen].values())))
        return order

    def depending_on(self, seeds: Iterable[str]) -> set[str]:
        """Return `seeds` and all that need one of them, however indirectly."""
        return set(breadth_first(seeds, lambda path: self.users.get(path, ())))

    def python_dependent(self) -> set[str]:
        """Return the binaries that use Python's C API, and those that need one of them."""
        return self.depending_on(path for path, binary in self.binaries.items() if binary.uses_python)


def needed_names(binary: Binary) -> list[str]:
    """Return the libraries that any slice of the binary names, in order."""
    return list(dict.fromkeys(need.name for part in binary.slices for need in part.needs))


def _nearest(candidates: list[str], folders: list[str]) -> str:
    # Of several with one name, the loader takes the first on the search path.
    for folder in folders:
        for candidate in candidates:
            if folder_of(candidate) == folder:
                return candidate
    # Moving to another package changes only the first part of a folder.
    for folder in folders:
        for candidate in candidates:
            if _below_top(folder_of(candidate)) == _below_top(folder):
                return candidate
    return min(candidates, key=lambda candidate: candidate.count("/"))


def _below_top(folder: str) -> str:
    return folder.partition("/")[2]


def _key(binary: Binary, name: str) -> str:
    """Windows compares DLL names without regard to case."""
    return base_name(name).lower() if binary.format == "pe" else base_name(name)


# Binaries that open libraries while they run, and libraries that can only be reached that way.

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


def inherited_folders(links: LinkGraph, library: str) -> list[str]:
    """Return the folders that an ELF library searches because of the RPATHs of those that load it."""
    if not links.binaries[library].search_inherited:
        return []
    _, *users = breadth_first([library], lambda path: links.users[path])
    inheriting = (path for path in users if links.binaries[path].search_inherited)
    return list(dict.fromkeys(folder for path in inheriting for folder in search_folders(links.binaries[path], path)))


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
