"""Which objects are the bindings and which the library, and which symbols must cross between the two."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .elf import COMMON, FUNCTION, LOADED, LOCAL, UNDEFINED, WEAK, Elf

_PYTHONS = re.compile(r"_?Py[A-Z_]")
_X86_64, _AARCH64 = 62, 183
_CALLS = {_X86_64: {4}, _AARCH64: {282, 283}}
"""The relocations of a call or a jump, which show a function's address to nobody."""
_REACH_ANY_FILE = {
    _X86_64: {1, 4, 9, 19, 22, 34, 35, 41, 42, 43, 44, 45},
    _AARCH64: {257, 282, 283, 309, 311, 312, 313, *range(512, 515), *range(539, 544), *range(560, 570)},
}
"""Those that hold a whole address, or go through a table that the loader fills. Any other holds a distance."""
PROCESSORS = tuple(_CALLS)
_IN_THE_FILE = 1
_LEAST_BYTES, _LEAST_SHARE = 50_000, 0.1


class Names(NamedTuple):
    """The symbols of one object that others can see."""

    strong: set[str]
    weak: set[str]
    """Another object's definition may replace these."""
    repeated: set[str]
    """Inline functions and their like. Each object that uses one has it, and the linker keeps one."""
    needed: set[str]
    size: int
    is_lto: bool = False
    """It holds the compiler's own form of the code, which becomes machine code at the link."""

    @property
    def defined(self) -> set[str]:
        return self.strong | self.weak | self.repeated


def names_of(file: Elf) -> Names:
    size = sum(section.size for section in file.sections if section.flags & LOADED and section.kind == _IN_THE_FILE)
    names = Names(set(), set(), set(), set(), size)
    for symbol in file.symbols:
        if symbol.binding == LOCAL:
            continue
        if symbol.name.startswith(("__start_", "__stop_")):
            names.weak.update([symbol.name, f"section {symbol.name[2:].partition('_')[2]}"])
        elif symbol.section == UNDEFINED:
            names.needed.add(symbol.name)
        elif symbol.section in file.groups:
            names.repeated.add(symbol.name)
        else:
            (names.weak if symbol.binding == WEAK or symbol.section == COMMON else names.strong).add(symbol.name)
    # Code can walk through a section of such a name, so all its pieces must be in one half.
    names.weak.update(f"section {name}" for name in file.section_names if name.isidentifier())
    return names


def defined_by(objects: Iterable[Names]) -> set[str]:
    return set().union(*(names.defined for names in objects))


def uses_python(names: Names) -> bool:
    return any(map(is_pythons, names.needed)) or any(map(is_pythons, names.strong))


def is_pythons(name: str) -> bool:
    return _PYTHONS.match(name) is not None


def bindings_among(objects: Sequence[Names], known: Collection[int] = ()) -> set[int]:
    """Return the objects that use Python, those that are `known`, and all that would be served by one of these."""
    bindings = {*known, *(number for number, names in enumerate(objects) if uses_python(names))}
    while True:
        library = {number: names for number, names in enumerate(objects) if number not in bindings}
        owned = _owned_by([objects[number] for number in bindings], library.values())
        more = {number for number, names in library.items() if not owned.isdisjoint(names.defined | names.needed)}
        if not more:
            return bindings
        bindings |= more


def _owned_by(bindings: Iterable[Names], library: Collection[Names]) -> set[str]:
    """Return the symbols for which the linker may have chosen the bindings' definition."""
    strong, defined = set[str]().union(*(names.strong for names in library)), defined_by(library)
    return set().union(*(names.strong | (names.weak - strong) | (names.repeated - defined) for names in bindings))


def pays(library: Iterable[Names], everything: Iterable[Names]) -> bool:
    size = sum(names.size for names in library)
    return size >= max(_LEAST_BYTES, _LEAST_SHARE * sum(names.size for names in everything))


def crossing(bindings: Sequence[Elf], library: Sequence[Names], replaceable: Collection[str]) -> set[str]:
    """Return the library's symbols that the bindings must take from it, even where they have a definition too.

    Else a variable would exist twice, and a function would have two addresses. The bindings keep only an inline
    function that they merely call. `replaceable` are the symbols that the module left for the loader to choose.
    """
    defined = defined_by(library)
    single = set[str]().union(*(names.strong | names.weak for names in library))
    shared, kept, addressed = set(), set(), set()
    for file in bindings:
        for symbol in file.symbols:
            # Each file needs its own pointers for unwinding.
            if symbol.binding != LOCAL and symbol.name in defined and not symbol.name.startswith("DW.ref."):
                shared.add(symbol.name)
                if symbol.kind == FUNCTION and symbol.section in file.groups:
                    kept.add(symbol.name)
        addressed |= _referred_to(file, unless=_CALLS[file.machine])
    return shared - kept.difference(addressed, single, replaceable)


def out_of_reach(file: Elf, names: set[str]) -> set[str]:
    """Return those of `names` that the object's code expects in its own file, as hidden visibility makes it do."""
    return names & _referred_to(file, unless=_REACH_ANY_FILE[file.machine])


def _referred_to(file: Elf, unless: Collection[int]) -> set[str]:
    symbols = map(file.symbols.__getitem__, {one.symbol for one in file.relocations() if one.kind not in unless})
    return {symbol.name for symbol in symbols if symbol.binding != LOCAL}
