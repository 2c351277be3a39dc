"""Which files of a finished wheel can move to the native wheel. When in doubt, a file stays."""

from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from orchestrator.binaries.model import Import
from orchestrator.binaries.names import base_name, is_library_name
from orchestrator.linkage.sources import PythonSources
from orchestrator.linkage.system import is_c_runtime_symbol
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Split
from orchestrator.wheels.file import DATA
from orchestrator.wheels.links import LinkGraph
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_runtime_data, top_of
from orchestrator.wheels.paths import folder_of, is_test_path, is_vendored, search_folders

Side = Literal["native", "thin", "dropped"]

_FINDS_ITSELF = frozenset({"dladdr", "dladdr1", "dlinfo", "GetModuleHandleExA", "GetModuleHandleExW"})
_OPENS_LIBRARIES = frozenset({"dlopen", "LoadLibraryA", "LoadLibraryW", "LoadLibraryExA", "LoadLibraryExW"})


class Decision(NamedTuple):
    side: Side
    reason: str


_ORDINARY = Decision("thin", "not a library")


def decide(wheel: Wheel, rules: Split) -> dict[str, Decision]:
    """A decision for every file."""
    return _Decider(wheel, rules).run()


def unlinked_supplier(links: LinkGraph, path: str) -> str | None:
    """A binary that the library takes a symbol from without linking it, so that it cannot be loaded alone."""
    imports = links.binaries[path].imports
    wanted = {symbol.name for symbol in imports if not symbol.library and not symbol.weak}
    linked = links.reachable([path])
    for other in linked:
        wanted = wanted and wanted - links.binaries[other].exports
    symbols = [Import(name) for name in wanted if not is_c_runtime_symbol(name)]
    symbols = [symbol for symbol in symbols if not any(links.binaries[other].provides(symbol) for other in linked)]
    loaded_with = links.reachable(sorted(links.depending_on([path]))) if symbols else []
    return next((other for other in loaded_with if any(map(links.binaries[other].provides, symbols))), None)


class _Decider:
    def __init__(self, wheel: Wheel, rules: Split) -> None:
        self.wheel = wheel
        self.binaries = wheel.binaries
        self.providers = wheel.links
        self.sources = PythonSources(wheel)
        self.needed = {target for needs in self.providers.edges.values() for target in needs.values()}
        self.bindings = self.providers.python_dependent()
        self.fixed = dict(self._by_rule(rules))
        self.open = [path for path in self.binaries if path not in self.fixed]

    def _by_rule(self, rules: Split) -> Iterator[tuple[str, Decision]]:
        drop, keep, move = matcher(rules.drop), matcher(rules.keep), matcher(rules.move)
        for path in self.wheel.files:
            if drop(path):
                yield path, Decision("dropped", "the recipe drops it")
            elif path in self.bindings:
                yield path, Decision("thin", "depends on Python")
            elif keep(path):
                yield path, Decision("thin", "the recipe keeps it")
            elif move(path) and not path.startswith(DATA):
                yield path, Decision("native", "the recipe moves it")

    def run(self) -> dict[str, Decision]:
        # Files that only work beside one another move together or not at all.
        companions = {path: self._companions(path) for path in self.open}
        brought = {other for others in companions.values() for other in others}
        staying = {path: why for path in self.open if (why := self._reason_to_stay(path, path in brought))}
        for path, others in companions.items():
            if used := next(filter(self._is_used_in_place, others), None):
                staying.setdefault(path, f"may look for {used} beside itself")
        self._spread(staying, companions)
        decisions = dict.fromkeys(self.wheel.files, _ORDINARY)
        for path in self.open:
            decisions[path] = (
                Decision("thin", staying[path]) if path in staying else Decision("native", "needs no Python")
            )
        for path in self.open:
            for other in companions[path] if path not in staying else ():
                decisions[other] = Decision("native", f"{base_name(path)} may look for it")
        decisions |= self.fixed
        decisions |= self._import_libraries(decisions)
        return decisions

    def _reason_to_stay(self, path: str, is_plugin: bool) -> str | None:
        binary = self.binaries[path]
        if path.startswith(DATA):
            return "installed outside site-packages"
        if rival := self._namesake(path):
            return f"{rival} has the same name, and the loader must still choose between them"
        if binary.executable:
            if user := self.sources.naming(base_name(path).removesuffix(".exe")):
                return f"{user} may run it"
            return None if self.providers.edges[path] else "a program that needs no library of the wheel"
        if user := self.sources.opening(path) or self._binding_that_opens(path):
            return f"{user} may open it by path"
        if path not in self.needed and not is_plugin and not is_vendored(path) and not self._is_spare_copy(path):
            return "nothing links it, so it is opened by path"
        if supplier := unlinked_supplier(self.providers, path):
            return f"takes symbols from {supplier} without linking it, so it cannot be loaded alone"
        return None

    def _namesake(self, path: str) -> str | None:
        files = self.wheel.files
        others = () if self.binaries[path].executable else self.providers.named(path)
        return next(
            (o for o in others if folder_of(o) != folder_of(path) and files[o].digest != files[path].digest), None
        )

    def _is_spare_copy(self, path: str) -> bool:
        """Whether it is what a link such as libfoo.so became, beside the libfoo.so.1 that is used."""
        soname = self.binaries[path].soname
        return soname is not None and any(self.binaries[other].soname == soname for other in self.needed)

    def _binding_that_opens(self, path: str) -> str | None:
        if is_vendored(path):
            return None
        ending = f"/{base_name(path)}\0".encode()
        for other in sorted(self.bindings):
            binary = self.binaries[other]
            linked_by_path = any(need.name.endswith(f"/{base_name(path)}") for need in binary.needs)
            if not linked_by_path and binary.imports_any(_OPENS_LIBRARIES) and ending in self.wheel.files[other].read():
                return other
        return None

    def _companions(self, path: str) -> list[str]:
        """The data and plug-ins that a library could find relative to its own place."""
        binary = self.binaries[path]
        finds_itself = binary.executable or binary.imports_any(_FINDS_ITSELF)
        opens = binary.imports_any(_OPENS_LIBRARIES)
        # A bundling tool has moved a vendored library already, so it cannot depend on its place.
        if is_vendored(path) or not (finds_itself or opens):
            return []
        folder = folder_of(path)
        near = tuple(f"{top}/" for top in (folder_of(folder) or folder, *search_folders(binary, path)) if top)
        return [
            other
            for other in self.wheel.files
            if other != path and other.startswith(near) and top_of(other) == top_of(path) and not is_test_path(other)
            if (opens and self._is_plugin(other) if other in self.binaries else finds_itself and is_runtime_data(other))
        ]

    def _is_plugin(self, path: str) -> bool:
        unlinked = path not in self.needed and path not in self.bindings and not self._is_spare_copy(path)
        return unlinked and not self.binaries[path].executable

    def _is_used_in_place(self, path: str) -> bool:
        """Whether a companion has to stay: by a rule, or because Python code may name it or its folder."""
        if path in self.fixed:
            return self.fixed[path].side == "thin"
        parts = PurePosixPath(path)
        pattern = [] if is_library_name(path) or not parts.suffix else [f"*{parts.suffix}"]
        return any(self.sources.naming(word) for word in (*parts.parts[1:], parts.stem, *pattern))

    def _spread(self, staying: dict[str, str], companions: dict[str, list[str]]) -> None:
        """Keep whatever a staying file would be cut off from, and whatever would be cut off from it."""
        kept = {path for path, decision in self.fixed.items() if decision.side == "thin" and path in self.binaries}
        while True:
            thin = kept | staying.keys()
            more: dict[str, str] = {}
            for path in thin:
                # No loader runs before a program does, so it needs its libraries in its own wheel.
                if self.binaries[path].executable and not is_test_path(path):
                    more |= dict.fromkeys(self.providers.reachable([path]), f"the program {path} needs it")
            held = {other: path for path in staying for other in companions[path]}
            for path in self.open:
                tied = [*self.providers.edges[path].values(), *companions[path]]
                if anchor := next((other for other in tied if other in thin or other in held), None):
                    more[path] = f"needs {anchor}, which stays"
                elif path in held:
                    more[path] = f"{held[path]} may look for it"
            more = {path: why for path, why in more.items() if path in companions and path not in staying}
            if not more:
                return
            staying |= more

    def _import_libraries(self, decisions: dict[str, Decision]) -> dict[str, Decision]:
        moved = {
            base_name(path).lower().removesuffix(".dll").removeprefix("lib")
            for path, binary in self.binaries.items()
            if binary.format == "pe" and decisions[path].side == "native"
        }
        return {
            path: Decision("native", "the import library of a DLL that moves")
            for path in (self.wheel.files if moved else ())
            if path.endswith((".lib", ".dll.a")) and path not in self.fixed and not path.startswith(DATA)
            if base_name(path).lower().removesuffix(".lib").removesuffix(".dll.a").removeprefix("lib") in moved
        }
