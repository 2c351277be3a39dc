"""Which files of a wheel set serve which, by name alone: the view that splitting and repairing need."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from orchestrator.binaries.model import Binary, Import
from orchestrator.binaries.names import base_name
from orchestrator.linkage.paths import expand_origin, folder_of, installed_path, search_folders
from orchestrator.linkage.system import is_c_runtime_symbol


class Providers:
    def __init__(self, binaries: Mapping[str, Binary]) -> None:
        self.binaries = binaries
        self._by_name: dict[str, list[str]] = defaultdict(list)
        self._by_soname: dict[str, list[str]] = defaultdict(list)
        for path, binary in binaries.items():
            self._by_name[_key(binary, path)].append(path)
            if binary.soname:
                self._by_soname[_key(binary, binary.soname)].append(path)
        self.edges = {path: dict(self._needs(path)) for path in binaries}
        """For each binary, the file that serves each needed name that one serves."""

    def _needs(self, path: str) -> Iterator[tuple[str, str]]:
        binary, place = self.binaries[path], installed_path(path)
        folders = [*search_folders(binary, place), folder_of(place)]
        for name in needed_names(binary):
            key = _key(binary, name)
            candidates = self._by_name.get(key) or self._by_soname.get(key) or []
            if (exact := expand_origin(name, place)) in candidates:
                yield name, str(exact)
            elif candidates and not name.startswith(("/usr/lib/", "/System/")):
                # Of several with one name, the loader takes the first on the search path.
                near = [other for folder in folders for other in candidates if folder_of(other) == folder]
                # Moving to the native package changes a folder's first part alone.
                near += [
                    other for folder in folders for other in candidates if _inner(folder_of(other)) == _inner(folder)
                ]
                yield name, next(iter(near), min(candidates, key=lambda other: other.count("/")))

    def named(self, path: str) -> list[str]:
        """The binaries that have this one's file name."""
        return self._by_name[_key(self.binaries[path], path)]

    def reachable(self, roots: Iterable[str]) -> list[str]:
        """`roots` and all that they need, each after what it needs."""
        order: list[str] = []
        seen: set[str] = set()
        stack = [(root, False) for root in reversed(list(roots))]
        while stack:
            path, ready = stack.pop()
            if ready:
                order.append(path)
            elif path not in seen:
                seen.add(path)
                stack += [(path, True), *((target, False) for target in reversed(self.edges[path].values()))]
        return order

    def depending_on(self, seeds: Iterable[str]) -> set[str]:
        """`seeds` and all that need one of them, however indirectly."""
        found = set(seeds)
        while more := {path for path, needs in self.edges.items() if not found.isdisjoint(needs.values())} - found:
            found |= more
        return found

    def unlinked_supplier(self, path: str) -> str | None:
        """A binary that the library takes a symbol from without linking it, so that it cannot be loaded alone."""
        imports = self.binaries[path].imports
        wanted = {symbol.name for symbol in imports if not symbol.library and not symbol.weak}
        linked = self.reachable([path])
        for other in linked:
            wanted = wanted and wanted - self.binaries[other].exports
        symbols = [Import(name) for name in wanted if not is_c_runtime_symbol(name)]
        symbols = [symbol for symbol in symbols if not any(self.binaries[other].provides(symbol) for other in linked)]
        loaded_with = self.reachable(sorted(self.depending_on([path]))) if symbols else []
        return next((other for other in loaded_with if any(map(self.binaries[other].provides, symbols))), None)

    def python_dependent(self) -> set[str]:
        return self.depending_on(path for path, binary in self.binaries.items() if binary.uses_python)


def needed_names(binary: Binary) -> list[str]:
    return list(dict.fromkeys(need.name for part in binary.slices for need in part.needs))


def _inner(folder: str) -> str:
    return folder.partition("/")[2]


def _key(binary: Binary, name: str) -> str:
    return base_name(name).lower() if binary.format == "pe" else base_name(name)
