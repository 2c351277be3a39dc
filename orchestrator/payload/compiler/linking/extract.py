"""Linking one module's objects again: as a library for all Pythons, and a thin module for each.

The library's objects keep their symbols. One that the bindings use gains a second, private name, under which it is
exported. That name has a hash in it, so nothing else in the process can answer to it.
"""

from __future__ import annotations

import glob
import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from ..tools import digest, read
from . import EXTRACTED_MARK, LeftAloneError
from .constructors import Entry, drop_constructors, has_constructors, source_listing, take_constructors
from .elf import ABSOLUTE, COMMON, DEFAULT, GLOBAL, LOCAL, UNDEFINED, UNIQUE, WEAK, Elf, Symbol
from .halves import bindings_among, crossing, defined_by, is_pythons, names_of, out_of_reach, pays
from .kept import KeptLinks, Link, replaceable_in, write

_TELL_THEIR_FILE = {
    "dladdr",
    "dladdr1",
    "dlinfo",
    "__ehdr_start",
    "_DYNAMIC",
    "_end",
    "_edata",
    "_etext",
    "__bss_start",
}
_LINKERS_OWN = {"_init", "_fini", "_end", "_edata", "_etext", "__bss_start", "__bss_start__", "__bss_end__", "__end__"}
_VISIBILITY_BITS = 3


class Wanted(NamedTuple):
    """A module as it is in its wheel. The build may have stripped it, or changed its search path."""

    link: Link
    search: Sequence[str]
    is_search_inherited: bool
    strip_flags: Sequence[str]


class Extracted(NamedTuple):
    library: str
    modules: list[str]
    objects: int
    """How many of them the library has."""


def extract(name: str, modules: Sequence[Wanted], kept: KeptLinks) -> Extracted:
    """`modules` are the one called `name`, for each Python. Raise LeftAloneError unless nothing else changes."""
    for module in modules:
        if module.link.obstacle:
            raise LeftAloneError(module.link.obstacle)
    shared = _library_objects([module.link for module in modules], kept)
    library = _Library(name, shared, modules[0], kept)
    thins = [_Thin(module, library, kept) for module in modules]
    library.link(thins)
    return Extracted(library.path, [thin.link() for thin in thins], len(shared))


def _library_objects(links: Sequence[Link], kept: KeptLinks) -> list[str]:
    """Return those that every Python's link has, and that need nothing of any Python's bindings."""
    counts = [Counter(link.objects) for link in links]
    shared = {one for one in counts[0] if all(count[one] == counts[0][one] for count in counts)}
    names = {one: kept.names(one, link) for link in links for one in link.objects}
    before = None
    while before != shared:
        before = set(shared)
        for link in links:
            own = [number for number, one in enumerate(link.objects) if one not in shared]
            shared -= {link.objects[number] for number in bindings_among([names[one] for one in link.objects], own)}
    first = [names[one] for one in links[0].objects]
    if not pays([names[one] for one in shared], first):
        bindings = bindings_among(first)
        alone = [one for number, one in enumerate(first) if number not in bindings]
        if pays(alone, first):
            raise LeftAloneError("its library's objects differ between the Pythons")
        raise LeftAloneError(
            "too little of it is independent of Python" if alone else "all its objects depend on Python"
        )
    if telling := _TELL_THEIR_FILE.intersection(set().union(*(one.needed for one in names.values()))):
        raise LeftAloneError(f"it uses {min(telling)}, and so could tell which file its code is in")
    if any("@" in name for name in defined_by(names.values())):
        raise LeftAloneError("it defines symbols in several versions")
    orders = {tuple(one for one in link.objects if one in shared) for link in links}
    if len(orders) > 1:
        raise LeftAloneError("the Pythons link its library's objects in different orders")
    return list(orders.pop())


def _machine_code(objects: Sequence[str], link: Link, kept: KeptLinks) -> Elf:
    """Make one ordinary object of these LTO objects, with all their symbols."""
    paths, output = list(map(kept.path_of, objects)), f"{kept.new_folder()}/lto.o"
    is_gcc = kept.is_gccs(objects[0])
    own = (flag for flag, before in zip(link.flags, ["", *link.flags]) if before != "-Xlinker")
    flags = [flag for flag in own if flag.startswith(("-f", "-O", "-g", "-m", "--target"))]
    link.run("-r", "-nostdlib", "-fPIC", *flags, *["-flinker-output=nolto-rel"] * is_gcc, *paths, "-o", output)
    return Elf(read(output))


class _Library:
    def __init__(self, module: str, objects: list[str], first: Wanted, kept: KeptLinks) -> None:
        self._first, self._kept = first, kept
        self.objects = set(objects)
        # Two modules that link one archive have each had their own copy of its state.
        self._mark = digest(module, objects)[:8]
        self.path = f"{kept.new_folder()}/lib{module.rpartition('.')[2]}{EXTRACTED_MARK}{self._mark}.so.0"
        with_lto = [one for one in objects if kept.names(one, first.link).is_lto]
        self._files = [kept.open(one) for one in objects if one not in with_lto]
        self._files += [_machine_code(with_lto, first.link, kept)] if with_lto else []
        self.entries = [take_constructors(file, number) for number, file in enumerate(self._files)]
        """The constructors of each ordinary object in turn, and then those of the LTO objects."""
        self.names = list(map(names_of, self._files))
        self.defined = defined_by(self.names)

    def private_name(self, name: str) -> str:
        return f"{name}.x{self._mark}"

    def link(self, thins: Sequence[_Thin]) -> None:
        """Link it once, with what any Python's bindings use."""
        public = thins[0].exported & self.defined
        for thin in thins:
            if differing := public ^ (thin.exported & self.defined):
                raise LeftAloneError(f"only some of the Pythons' modules export {min(differing)}")
        private = set[str]().union(*(thin.private for thin in thins))
        for file in self._files:
            used = [one for one in file.symbols if one.name in private and one.binding != LOCAL and one.section]
            file.symbols += list(map(self._second_name, used))
        libraries = [path for path in self._first.link.libraries if "/libpython" not in path]
        exported = public | set(map(self.private_name, private))
        # It must have the same bytes whichever Python comes first, or a later release could not reuse it.
        search = [folder for folder in self._first.search if not _serves_only_python(folder, libraries)]
        wanted = self._first._replace(search=search)
        _link(wanted, self._files, libraries, exported, self.path, os.path.basename(self.path))

    def _second_name(self, symbol: Symbol) -> Symbol:
        if symbol.section in (COMMON, ABSOLUTE):
            raise LeftAloneError(f"its bindings use {symbol.name}, which lies in no section of the library")
        binding = WEAK if symbol.binding == UNIQUE else symbol.binding
        visibility = symbol.visibility & ~_VISIBILITY_BITS
        return symbol._replace(name=self.private_name(symbol.name), binding=binding, visibility=visibility)


class _Thin:
    """One Python's bindings."""

    def __init__(self, wanted: Wanted, library: _Library, kept: KeptLinks) -> None:
        self._wanted, self._link, self._library, self._kept = wanted, wanted.link, library, kept
        self._module = Elf(read(wanted.link.module))
        self._folder = kept.new_folder()
        self.exported = _exports_of(self._module)
        self._files = self._in_order()
        self._names = list(map(names_of, self._files))
        # LTO objects have only now shown all that they hold.
        own = range(len(self._names))
        if len(bindings_among([*self._names, *library.names], own)) > len(own):
            raise LeftAloneError("its library uses something of its bindings")
        replaceable = replaceable_in(self._module)
        self._crossing = crossing(self._files, library.names, replaceable)
        self.private = self._crossing - replaceable
        """Those that it takes by their private names. The loader chooses the others, as it did before."""
        for file in self._files:
            if unreachable := out_of_reach(file, self._crossing):
                raise LeftAloneError(f"its bindings are compiled to find {min(unreachable)} in their own file")

    def _in_order(self) -> list[Elf]:
        """Return its objects, with a list of the library's constructors wherever the library's objects were."""
        link, library = self._link, self._library
        opened = dict(link.with_default_visibility)
        entries = iter(library.entries)
        pieces: list[Elf | list[Entry]] = []
        with_lto: list[str] = []
        lto_at = 0
        for one in link.objects:
            if self._kept.names(one, link).is_lto:
                lto_at = lto_at if with_lto else len(pieces)
                with_lto.append(one)
            else:
                piece = next(entries) if one in library.objects else self._kept.open(opened.get(one, one))
                pieces.append(self._as_linked(piece, [one]))
        # GNU ld puts LTO's code where the first such object was, and lld puts it last.
        lto_at = len(pieces) if link.linker == "lld" else lto_at
        pieces[lto_at:lto_at] = self._lto_pieces(with_lto, next(entries, [])) if with_lto else []
        files = []
        waiting: list[Entry] = []
        for piece in pieces:
            if isinstance(piece, list):
                waiting += piece
                continue
            if waiting and has_constructors(piece):
                files.append(self._listing(waiting))
                waiting = []
            files.append(piece)
        return [*files, self._listing(waiting)] if waiting else files

    def _as_linked(self, piece: Elf | list[Entry], objects: Collection[str]) -> Elf | list[Entry]:
        """Leave out the constructors of inline variables that an object before these has too."""

        def is_kept(group: str) -> bool:
            definers = (one for one in self._link.objects if group in self._kept.names(one, self._link).repeated)
            return not group or next(definers, next(iter(objects))) in objects

        return (
            [one for one in piece if is_kept(one.group)]
            if isinstance(piece, list)
            else drop_constructors(piece, is_kept)
        )

    def _lto_pieces(self, objects: list[str], librarys: list[Entry]) -> list[Elf | list[Entry]]:
        """GCC runs the constructors of LTO objects from the last object to the first, and Clang the other way."""
        link, opened = self._link, dict(self._link.with_default_visibility)
        own = [opened.get(one, one) for one in objects if one not in self._library.objects]
        code = _machine_code(own, link, self._kept) if own else None
        halves = [is_library for is_library, _ in groupby(objects, key=self._library.objects.__contains__)]
        has_own = code is not None and has_constructors(code)
        is_known_linker = link.linker in ("collect2", "ld", "bfd", "lld") or link.linker.endswith("-ld")
        if (librarys and has_own and len(halves) > 2) or ((librarys or has_own) and not is_known_linker):
            raise LeftAloneError("the order in which LTO runs its constructors cannot be kept")
        is_gcc = self._kept.is_gccs(objects[0])
        pieces = [self._as_linked(librarys, self._library.objects.intersection(objects))]
        pieces += [self._as_linked(code, set(objects) - self._library.objects)] if code else []
        return pieces if halves[0] != is_gcc else pieces[::-1]

    def _listing(self, entries: list[Entry]) -> Elf:
        source = write(f"{self._folder}/constructors.c", source_listing(entries).encode("latin-1"))
        marks = [flag for flag in self._link.flags if flag.startswith(("-fcf-", "-mbranch-", "--target"))]
        self._link.run("-fPIC", *marks, "-x", "c", "-c", source, "-o", f"{source}.o")
        return Elf(read(f"{source}.o"))

    def link(self) -> str:
        for file in self._files:
            file.symbols[:] = [
                self._taken(one) if one.binding != LOCAL and one.name in self._crossing else one for one in file.symbols
            ]
        output, libraries = f"{self._folder}/module", [self._library.path, *self._link.libraries]
        exported = (self.exported - self._library.defined) & defined_by(self._names)
        _link(self._wanted, self._files, libraries, exported, output, self._module.soname)
        self._check([Elf(read(output)), Elf(read(self._library.path))])
        return output

    def _taken(self, symbol: Symbol) -> Symbol:
        """Return it as a symbol of another file."""
        name = self._library.private_name(symbol.name) if symbol.name in self.private else symbol.name
        return Symbol(name, GLOBAL, symbol.kind, DEFAULT, UNDEFINED, 0, 0)

    def _check(self, halves: list[Elf]) -> None:
        exported = set[str]().union(*map(_exports_of, halves))
        if lost := self.exported - exported - _LINKERS_OWN:
            raise LeftAloneError(f"it would no longer export {min(lost)}")
        # Code that LTO or the linker had dropped may be back.
        new = set[str]().union(*map(_imports_of, halves)) - _imports_of(self._module) - exported
        for path in self._link.libraries if new else ():
            new -= _exports_of(Elf(read(path)))
        if new := {name for name in new if not is_pythons(name) and name != "__tls_get_addr"}:
            raise LeftAloneError(f"it would need {min(new)}, which nothing has")


def _serves_only_python(folder: str, libraries: Sequence[str]) -> bool:
    """Many a Python has modules linked with its own `lib` folder as a search path."""
    is_pythons_folder = bool(glob.glob(f"{glob.escape(folder)}/python3*/os.py"))
    return is_pythons_folder and not any(os.path.exists(f"{folder}/{os.path.basename(one)}") for one in libraries)


def _exports_of(file: Elf) -> set[str]:
    names = {one.name for one in file.symbols if one.binding != LOCAL and one.section != UNDEFINED}
    return names.difference(file.versions)


def _imports_of(file: Elf) -> set[str]:
    return {one.name for one in file.symbols if one.binding == GLOBAL and one.section == UNDEFINED}


def _link(
    wanted: Wanted, files: Sequence[Elf], libraries: Sequence[str], exported: Iterable[str], output: str, soname: str
) -> None:
    """Link one half. It needs exactly `libraries`, in their order, and exports exactly `exported`."""
    folder, link = os.path.dirname(output), wanted.link
    version, *more = Elf(read(link.module)).versions or [""]
    if more:
        raise LeftAloneError("it defines symbols in several versions")
    names = "".join(f'"{name}";\n' for name in sorted(exported))
    script = f"{version} {{ {'global:' if names else ''}\n{names} local: *; }};"
    options = [f"--version-script={write(f'{folder}/exports', script.encode('latin-1'))}", *wanted.strip_flags]
    options += ["-soname", soname] if soname else []
    options += ["--disable-new-dtags" if wanted.is_search_inherited else "--enable-new-dtags"]
    options += ["-rpath", ":".join(dict.fromkeys([*wanted.search, "$ORIGIN"])), "--no-as-needed"]
    objects = [write(f"{folder}/{number}.o", file.to_bytes()) for number, file in enumerate(files)]
    searched = [f"-L{path}" for path in dict.fromkeys(map(os.path.dirname, libraries))]
    needs = [f"-l:{os.path.basename(path)}" for path in libraries]
    for_linker = [word for option in options for word in ("-Xlinker", option)]
    try:
        link.run(*link.flags, *objects, *for_linker, *searched, *needs, "-Wl,--as-needed", "-o", output)
    finally:
        for path in objects:
            os.unlink(path)
