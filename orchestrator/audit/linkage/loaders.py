"""The rules by which each system's loader finds a library, and knows one that it has loaded already."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from orchestrator.audit.linkage.site import Node, Site
from orchestrator.audit.linkage.system import is_system_library
from orchestrator.formats.binaries.model import Import, Need
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.links import MACOS_FOLDERS
from orchestrator.formats.wheels.packages import top_of
from orchestrator.formats.wheels.paths import expand_origin, folder_of, join

_DETOUR = re.compile(r"(.*?/[^/.][^/]*)/\.\./")
_UNKNOWN_TO_MUSL = re.compile(r"\$(?!ORIGIN|\{ORIGIN\})")
# Where dyld looks last, for a file name alone. These have been in /usr/lib since before the oldest tag in use.
_IN_MACOS_USR_LIB = re.compile(r"lib(System\.B|c\+\+(abi)?\.1|z\.1|objc\.A|iconv\.2|bz2\.1\.0)\.dylib")


class SearchPath(NamedTuple):
    """The folders of one binary, and after them those that it inherits from the binaries that led to it."""

    ranks: dict[str, int]
    """The place of each folder in the order of search."""
    inherited: "SearchPath | None" = None

    def steps(self) -> Iterator[dict[str, int]]:
        step: SearchPath | None = self
        while step:
            yield step.ranks
            step = step.inherited


class Lookup(NamedTuple):
    """A binary whose needs are being looked up."""

    node: Node
    root: Node
    """The binary that was opened or started."""
    inherited: SearchPath | None = None


class Loader(ABC):
    checks_versions = False

    def __init__(self, site: Site) -> None:
        self.site = site
        self._own_folders: dict[Node, dict[str, int]] = {}

    @abstractmethod
    def find(self, name: str, lookup: Lookup) -> Node | None:
        """Return the file that a search for this needed name finds."""

    @abstractmethod
    def names_of(self, node: Node, asked_for: str | None) -> list[str]:
        """Return the names by which later needs match a loaded binary. `asked_for` is None if it was opened by path."""

    def passed_on(self, lookup: Lookup) -> SearchPath | None:
        """Return the search path that the libraries which this binary loads inherit."""
        own, inherited = self._folders(lookup.node), lookup.inherited
        # Leaving out what adds nothing keeps a long chain of libraries cheap to search.
        if not own or (inherited and inherited.ranks == own):
            return inherited
        return SearchPath(own, inherited)

    def lent_by(self, root: Node) -> tuple[str, ...]:
        """Return the folders that libraries search because `root` is what was opened."""
        lent = self.passed_on(Lookup(root, root))
        return tuple(lent.ranks) if lent else ()

    def is_from_system(self, name: str, node: Node) -> bool:
        return is_system_library(name, self.site.platform)

    def loads_now(self, need: Need) -> bool:
        return True

    def spellings(self, symbol: Import) -> tuple[str, str]:
        """Return the entries of `Binary.exports` that satisfy an import."""
        return symbol.spellings

    def _search(self, name: str, path: SearchPath | None) -> Node | None:
        if path is None:
            return None
        if "/" in name:
            folders = (folder for ranks in path.steps() for folder in ranks)
            return next(filter(None, (self.site.at(join(folder, name)) for folder in folders)), None)
        # Few files share a name, while a search path may be long, so the files are looked up in the path.
        places = self.site.places_of(name)
        for ranks in path.steps() if places else ():
            reached = places.keys() & ranks.keys()
            if reached:
                return places[min(reached, key=ranks.__getitem__)]
        return None

    def _folders(self, node: Node) -> dict[str, int]:
        if node not in self._own_folders:
            self._own_folders[node] = self._ranked(self._expanded_search_path(node))
        return self._own_folders[node]

    def _ranked(self, folders: Iterable[str]) -> dict[str, int]:
        unique = dict.fromkeys(map(self.site.folder_key, folders))
        return {folder: rank for rank, folder in enumerate(unique)}

    def _entries(self, node: Node) -> Iterable[str]:
        return node.binary.search

    def _expanded_search_path(self, node: Node) -> Iterator[str]:
        for entry in self._entries(node):
            folder = expand_origin(entry, node.path, node.binary.executable)
            if folder is not None and self._can_be_walked(entry, node):
                yield folder

    def _can_be_walked(self, entry: str, node: Node) -> bool:
        """`a/../b` leads nowhere unless `a` exists."""
        detour = _DETOUR.match(f"{entry}/")
        folder = expand_origin(detour[1], node.path, node.binary.executable) if detour else None
        # A folder of another package may come from a wheel that was not given.
        if not folder or top_of(folder) != top_of(node.path):
            return True
        return folder in self.site.folders


class Glibc(Loader):
    """As ld.so(8) and elf/dl-load.c have it."""

    checks_versions = True

    def find(self, name: str, lookup: Lookup) -> Node | None:
        node = lookup.node
        if "/" in name:
            path = expand_origin(name, node.path)
            return None if path is None else self.site.at(path)
        if node.binary.search_inherited:
            return self._search(name, self.passed_on(lookup))
        # A RUNPATH hides every RPATH, also those of the binaries that led here.
        return self._search(name, SearchPath(self._folders(node)))

    def passed_on(self, lookup: Lookup) -> SearchPath | None:
        # A RUNPATH serves its own file alone.
        return super().passed_on(lookup) if lookup.node.binary.search_inherited else lookup.inherited

    def names_of(self, node: Node, asked_for: str | None) -> list[str]:
        # A name with a slash is compared after $ORIGIN is expanded, so it stands for no other file's need.
        return [name for name in (asked_for, node.binary.soname) if name and "/" not in name]


class Musl(Loader):
    """As ldso/dynlink.c has it. A RUNPATH is inherited as an RPATH is, and symbol versions are ignored."""

    def find(self, name: str, lookup: Lookup) -> Node | None:
        # A name with a slash is opened as it stands: $ORIGIN is not expanded there.
        if "/" in name:
            return None
        return self._search(name, self.passed_on(lookup))

    def names_of(self, node: Node, asked_for: str | None) -> list[str]:
        # musl never reads a SONAME, and a library that was opened by its path has no short name at all.
        return [asked_for] if asked_for else []

    def spellings(self, symbol: Import) -> tuple[str, str]:
        return Import(symbol.name).spellings

    def _entries(self, node: Node) -> Iterable[str]:
        # One token that it does not know, such as $LIB, makes musl drop the whole search path.
        if any(_UNKNOWN_TO_MUSL.search(entry) for entry in node.binary.search):
            return ()
        # Unlike glibc, it expands $ORIGIN whatever follows.
        return [entry.replace("$ORIGIN", "${ORIGIN}") for entry in node.binary.search]


class Dyld(Loader):
    """As dyld(1) has it: `@rpath` tries the LC_RPATHs of every binary that led here."""

    def find(self, name: str, lookup: Lookup) -> Node | None:
        if name.startswith("@rpath/"):
            return self._search(name.removeprefix("@rpath/"), self.passed_on(lookup))
        origin = lookup.root if name.startswith("@executable_path") else lookup.node
        path = expand_origin(name, origin.path, origin.binary.executable)
        return None if path is None else self.site.at(path)

    def names_of(self, node: Node, asked_for: str | None) -> list[str]:
        # What @loader_path means depends on who asks.
        names = [name for name in (asked_for, node.binary.soname) if name]
        return [name for name in names if name == node.binary.soname or not name.startswith("@loader_path")]

    def is_from_system(self, name: str, node: Node) -> bool:
        if super().is_from_system(name, node):
            return True
        if not name.startswith("@rpath/"):
            return False
        searched = [entry for entry in node.binary.search if f"{entry}/".startswith(MACOS_FOLDERS)]
        if base_name(name).startswith("libswift"):
            return bool(searched)
        return _IN_MACOS_USR_LIB.fullmatch(base_name(name)) is not None and (bool(searched) or _has_fallback(node))


class Windows(Loader):
    """As Python 3.8 and later call LoadLibraryEx: the first file's folder serves everything that it loads."""

    def find(self, name: str, lookup: Lookup) -> Node | None:
        # Windows maps the name of an API set to one of its own DLLs before it looks in any folder.
        if name.lower().startswith(("api-ms-", "ext-ms-")):
            return None
        return self._search(name, SearchPath(self._folders(lookup.root)))

    def passed_on(self, lookup: Lookup) -> SearchPath | None:
        return None

    def lent_by(self, root: Node) -> tuple[str, ...]:
        return tuple(self._folders(root))

    def names_of(self, node: Node, asked_for: str | None) -> list[str]:
        return [node.name]

    def loads_now(self, need: Need) -> bool:
        # A delay-loaded DLL is opened by the first call into it.
        return not need.optional

    def _expanded_search_path(self, node: Node) -> Iterator[str]:
        yield folder_of(node.path)
        if node.binary.executable:
            return
        # Our own loader code adds these folders.
        for wheel in self.site.requirements.builds[node.wheel]:
            if wheel.manifest:
                yield from wheel.manifest.library_folders


def _has_fallback(node: Node) -> bool:
    """dyld tries /usr/lib last, for binaries that were built with an SDK older than that of macOS 14."""
    commands = node.binary.load_commands
    return commands is not None and commands.sdk < (14, 0)


def loader_for(site: Site) -> Loader:
    if site.platform.system == "windows":
        return Windows(site)
    if site.platform.system == "macos":
        return Dyld(site)
    return Musl(site) if site.platform.musl else Glibc(site)
