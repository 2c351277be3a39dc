"""Which libraries of a native wheel may leave it, which must stay together, and which only optional modules need."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property

from packaging.utils import canonicalize_name

from orchestrator.audit.linkage.binary_strings import MOST_COPIED, SelfLocation, WheelStrings
from orchestrator.audit.linkage.site import sites_of
from orchestrator.audit.linkage.startup import Startup
from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.errors import InputError
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.links import (
    LinkGraph,
    asks_for_its_path,
    breadth_first,
    opens_libraries,
    unlinked_libraries,
)
from orchestrator.formats.wheels.manifest import IDENTITY_FILE
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import module_name
from orchestrator.formats.wheels.paths import folder_of, is_test_path
from orchestrator.recipe.model import OptionalModules
from orchestrator.split.repair.generated import nuitka

Extras = frozenset[str]
"""The extras that need a library. None do if it is always installed."""

_GENERATED = (IDENTITY_FILE, "__init__.py", "__main__.py", "_folders.py")


def without_stubs(wheel: Wheel) -> Wheel:
    """Leave out our forwarders and aliases, which are made again for the libraries' new places."""
    for_nuitka = f"{nuitka.FOLDER_ENDING}/"
    stubs = {path for path, binary in wheel.binaries.items() if binary.is_forwarder or for_nuitka in path}
    return wheel.without(stubs)


class LibraryGroups:
    def __init__(self, native: NativeWheel[Wheel], thins: Sequence[Wheel]) -> None:
        self._package = native.manifest.package
        self._native = without_stubs(native.wheel)
        self._thins = list(map(without_stubs, thins))
        self._strings = WheelStrings(self._native)
        self._links = [LinkGraph(self._native.binaries | thin.binaries) for thin in self._thins] or [self._native.links]

    @cached_property
    def surroundings(self) -> list[str]:
        """The files other than binaries, which a library that finds its own folder may read."""
        generated = {f"{self._package}/{name}" for name in _GENERATED}
        paths = (path for path in self._native.files if path not in self._native.binaries and path not in generated)
        return [path for path in paths if path.startswith(f"{self._package}/") and "/_pyinstaller/" not in path]

    @cached_property
    def locators(self) -> set[str]:
        """The libraries that may learn their own folder, and look for anything from there."""
        return set(filter(SelfLocation(self._native, self._strings).is_possible, self._native.binaries))

    @cached_property
    def readers(self) -> set[str]:
        """The libraries that need a copy of the surroundings wherever they go."""
        return self.locators if self.surroundings else set()

    @cached_property
    def anchored(self) -> dict[str, str]:
        """The binaries that cannot leave the first part, each with the reason."""
        anchored: dict[str, str] = {}
        for links in self._links:
            # No loader of ours runs before a program, so it has to find all in one prefix.
            for program in _programs(links):
                anchored |= dict.fromkeys(links.reachable([program]), f"the program {base_name(program)} needs it")
        for plugin, opener in self._plugins.items():
            needed = self._native.links.reachable([plugin, opener])
            anchored |= dict.fromkeys(needed, f"{base_name(opener)} may open {base_name(plugin)}")
        size = sum(self._native.files[path].packed_size for path in self.surroundings)
        for path in self.readers:
            if size > max(MOST_COPIED, self._native.files[path].packed_size):
                anchored[path] = "it may read the data around it"
        for path, binary in self._native.binaries.items():
            if binary.executable or not path.startswith(f"{self._package}/"):
                anchored.setdefault(path, "only libraries go into parts")
            elif binary.format != "elf" and self._is_named_for_builds(path):
                anchored[path] = "a CMake or pkg-config file names it"
        return {path: reason for path, reason in anchored.items() if path in self._native.binaries}

    @cached_property
    def _plugins(self) -> dict[str, str]:
        """The libraries that another one may open while it runs, each with that one."""
        binaries, links = self._native.binaries, self._native.links
        unlinked = set(unlinked_libraries(self._links[0]))
        plugins: dict[str, str] = {}
        for opener in (path for path, binary in binaries.items() if opens_libraries(binary)):
            strings, linked = self._strings.of(opener), set(links.reachable([opener]))
            for path in binaries.keys() - linked:
                # A name may be computed. Only an ELF library can leave a forwarder beside the opener.
                is_unserved = binaries[path].format != "elf" and asks_for_its_path(binaries[opener])
                if strings.names(path) or path in unlinked or (is_unserved and folder_of(path) == folder_of(opener)):
                    plugins.setdefault(path, opener)
        return dict(sorted(plugins.items()))

    def _is_named_for_builds(self, path: str) -> bool:
        """Only an ELF library leaves a forwarder."""
        return base_name(path).encode() in self._build_files

    @cached_property
    def _build_files(self) -> bytes:
        files = (file for wheel in (self._native, *self._thins) for file in wheel.files.values())
        return b"\n".join(file.read() for file in files if file.path.endswith((".cmake", ".pc")))

    def movable(self, optional: Sequence[OptionalModules]) -> dict[str, Extras]:
        """Return the libraries that may leave, each after those that it needs, with the extras that alone need it."""
        needed_by: dict[str, set[str]] = {}
        always = set(self.anchored)
        for thin, links in zip(self._thins, self._links, strict=False) if optional else ():
            modules = {extra: set(paths) for extra, paths in optional_modules(thin, optional).items()}
            for extra, paths in modules.items():
                for path in links.reachable(paths):
                    needed_by.setdefault(path, set()).add(extra)
            always.update(links.reachable(self._other_roots(thin, links, modules.values())))
        always = set(self._native.links.reachable(always & self._native.binaries.keys()))
        in_order = self._native.links.reachable(sorted(self._native.binaries))
        free = (path for path in in_order if path not in self.anchored)
        return {path: frozenset(() if path in always else needed_by.get(path, ())) for path in free}

    def _other_roots(self, thin: Wheel, links: LinkGraph, optional: Iterable[Collection[str]]) -> list[str]:
        """Return what may be loaded without any of the optional modules."""
        modules = {path for paths in optional for path in paths}
        code = code_of(thin)
        others = [path for path, binary in thin.binaries.items() if binary.extension and path not in modules]
        opened = [path for path in links.reachable(modules) if path not in modules and code.opens(path).is_possible]
        return [*others, *opened, *unlinked_libraries(links), *_programs(links)]


def _programs(links: LinkGraph) -> list[str]:
    return [path for path, binary in links.binaries.items() if binary.executable and not is_test_path(path)]


def optional_modules(thin: Wheel, optional: Sequence[OptionalModules]) -> dict[str, list[str]]:
    """Return the paths of each extra's extension modules. Raise InputError for a name that is no module."""
    extensions = {module_name(path): path for path, binary in thin.binaries.items() if binary.extension}
    known = {*extensions, *(module_name(path) for path in thin.files if path.endswith(".py"))}
    paths: dict[str, list[str]] = {}
    for rule in optional:
        for name in rule.modules:
            if not any(f"{other}.".startswith(f"{name}.") for other in known):
                close = difflib.get_close_matches(name, known, n=1)
                hint = f"Did you mean `{close[0]}`?" if close else "`split-build split --dry-run` lists the modules."
                raise InputError(f"`split.optional` names {name}, which {thin.label} does not have.", hint)
        prefixes = tuple(f"{name}." for name in rule.modules)
        own = [path for module, path in extensions.items() if f"{module}.".startswith(prefixes)]
        paths.setdefault(canonicalize_name(rule.extra), []).extend(own)
    return paths


def check_not_imported_at_once(thin: Wheel, modules: Mapping[str, Sequence[str]]) -> None:
    """Raise InputError if the project could not be imported without an extra."""
    site = sites_of([thin])[0]
    startup = Startup(site)
    for extra, paths in modules.items():
        for node in (node for node in site.nodes if node.file in paths):
            for event in startup.of_package(module_name(node.file).partition(".")[0]):
                step = event.step
                if event.binary is node and step.is_certain and not step.is_guarded and step.module:
                    message = f"{step.module} imports {step.imported}, so the project would need the extra `{extra}`."
                    raise InputError(message, "Import it only where it is used, or inside `try`.")


def savings_by_module(links: LinkGraph, sizes: Mapping[str, int]) -> dict[str, int]:
    """Return the bytes that only each extension module needs, among the libraries whose `sizes` are given."""
    roots = [path for path, binary in links.binaries.items() if binary.extension]
    roots += [*_programs(links), *unlinked_libraries(links)]
    users: dict[str, list[str]] = {}
    for root in roots:
        for path in breadth_first([root], lambda path: links.edges[path].values()):
            users.setdefault(path, []).append(root)
    savings: dict[str, int] = {}
    for path, size in sizes.items():
        root, *others = users.get(path) or [""]
        if root and not others and links.binaries[root].extension:
            savings[module_name(root)] = savings.get(module_name(root), 0) + size
    return dict(sorted(savings.items(), key=lambda item: -item[1]))
