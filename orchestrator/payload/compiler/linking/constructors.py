"""Keeping constructors in their order.

A loader runs all of a library's constructors before any of the module that needs it. In one file they ran in the order
of the link. So the library gives up its list of them, and each thin module lists them where their objects were.
Destructors are treated alike.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from . import LeftAloneError
from .elf import FUNCTION, HIDDEN, LOCAL, WEAK, Elf, Symbol

_LISTS = (".init_array", ".fini_array")
_OLDER_LISTS = (".ctors", ".dtors", ".init", ".fini", ".preinit_array")


class Entry(NamedTuple):
    section: str
    """Its name says whether it starts or ends, and with what priority."""
    function: str
    group: str
    """If it has one, the linker keeps the entry only in the first object that has this group."""


def _is_one_of(section: str, kinds: tuple[str, ...]) -> bool:
    return "." + section[1:].partition(".")[0] in kinds


def has_constructors(file: Elf) -> bool:
    return any(_is_one_of(name, _LISTS) for name in file.section_names)


def drop_constructors(file: Elf, is_kept: Callable[[str], bool]) -> Elf:
    """Empty the lists that lie in a group which is not kept."""
    lists = (number for number in file.groups if _is_one_of(file.section_names[number], _LISTS))
    file.emptied = {number for number in lists if not is_kept(file.groups[number])}
    return file


def take_constructors(file: Elf, number: int) -> list[Entry]:
    """Empty the lists of the library's object with this number, and give each function in them a name."""
    if older := [name for name in file.section_names if _is_one_of(name, _OLDER_LISTS)]:
        raise LeftAloneError(
            f"its library has a section {older[0]}, whose place in the order of constructors would change"
        )
    file.emptied = {index for index, name in enumerate(file.section_names) if _is_one_of(name, _LISTS)}
    entries = []
    for place in sorted(one for one in file.relocations() if one.section in file.emptied) if file.emptied else ():
        function = file.symbols[place.symbol]
        if function.binding == LOCAL:
            # The linker keeps only one object's copy of a group, so the name must be the same in each.
            owner = file.groups.get(function.section, f"{number}.{place.section}")
            name = f"constructor.{owner}.{place.offset}"
            function = Symbol(name, WEAK, FUNCTION, HIDDEN, function.section, function.value + place.addend, 0)
            file.symbols.append(function)
        entries.append(Entry(file.section_names[place.section], function.name, file.groups.get(place.section, "")))
    return entries


def source_listing(entries: Iterable[Entry]) -> str:
    """Return C for an object that has these entries, and nothing else."""
    by_section: dict[str, list[str]] = {}
    lines = []
    for number, entry in enumerate(entries):
        lines.append(f'extern void f{number}(void) __asm__("{entry.function}");')
        by_section.setdefault(entry.section, []).append(f"f{number}")
    for number, (section, functions) in enumerate(by_section.items()):
        placed = f'__attribute__((used, aligned(8), section("{section}")))'
        lines.append(f"{placed} static void (*list{number}[])(void) = {{{', '.join(functions)}}};")
    return "\n".join(lines) + "\n"
