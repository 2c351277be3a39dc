"""Who should have had a missing symbol, and the likely reason that they do not."""

import re
from bisect import bisect, bisect_left
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from orchestrator.audit.linkage.site import Node
from orchestrator.base.findings import Kind
from orchestrator.base.findings.linkage import ABI_MISMATCH, MISSING_SYMBOL
from orchestrator.formats.binaries.names import demangle, library_stem, symbol_family

_NEIGHBOURS = 24
_STRING = re.compile(r"std::basic_string<char, ?std::char_traits<char>, ?std::allocator<char> ?>")


class Explanation(NamedTuple):
    kind: Kind
    supplier: Node | None
    hint: str


class Suspects:
    """The libraries that one binary links, among which a symbol's supplier is looked for."""

    def __init__(self, libraries: Sequence[Node]) -> None:
        self._libraries = libraries

    @cached_property
    def _owners(self) -> dict[str, Node]:
        owners: dict[str, Node] = {}
        for library in reversed(self._libraries):
            owners.update(dict.fromkeys(library.binary.exports, library))
        return owners

    @cached_property
    def _sorted_names(self) -> list[str]:
        return sorted(self._owners)

    @cached_property
    def _stems(self) -> set[str]:
        return {library_stem(library.name) for library in self._libraries}

    @cached_property
    def _cuda_builds(self) -> set[str]:
        wheels = {library.wheel for library in self._libraries}
        return {wheel.key for wheel in wheels if any("cuda" in path.lower() for path in wheel.binaries)}

    def seem_to_own(self, symbol: str, rivals: Sequence[str]) -> bool:
        """Whether the symbol's name points to these libraries, and not to others whose symbols we cannot list.

        `rivals` is the sorted stems of those others.
        """
        family = symbol_family(symbol)
        word = family.lower()
        if word in self._stems:
            return True
        nearest = bisect_left(rivals, word)
        if nearest < len(rivals) and rivals[nearest].startswith(word):
            return False
        return any(family in library.binary.export_families for library in self._libraries)

    def explain(self, user: Node, symbol: str) -> Explanation:
        if not self._libraries:
            return Explanation(MISSING_SYMBOL, None, f"Link {user.name} against the library that defines it.")
        neighbours = self._neighbours(symbol)
        for other in neighbours:
            if _differs_only_in_string_abi(symbol, other.partition("@")[0]):
                flag = f"-D_GLIBCXX_USE_CXX11_ABI={int('cxx11' in other)}"
                hint = f"The two use different C++11 string ABIs. Rebuild {user.wheel.name} with {flag}."
                return Explanation(ABI_MISMATCH, self._owners[other], hint)
        supplier = self._likeliest_supplier(symbol, neighbours)
        return Explanation(MISSING_SYMBOL, supplier, self._hint(user, symbol, supplier))

    def _neighbours(self, symbol: str) -> list[str]:
        """Overloads and other spellings of a symbol sort next to it."""
        at = bisect(self._sorted_names, symbol)
        return self._sorted_names[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]

    def _likeliest_supplier(self, symbol: str, neighbours: list[str]) -> Node:
        shared = {name: _shared_length(symbol, name) for name in neighbours}
        if not any(shared.values()):
            return self._libraries[0]
        return self._owners[max(shared, key=shared.__getitem__)]

    def _hint(self, user: Node, symbol: str, supplier: Node) -> str:
        if "cuda" in symbol.lower() and supplier.wheel.key not in self._cuda_builds:
            return f"CPU against CUDA: {supplier.wheel.title} is a CPU build. Use its CUDA build."
        if supplier.wheel is user.wheel:
            return "The two files come from different builds. Rebuild them together."
        skew = f"{user.wheel.name} was built against another {supplier.wheel.name}"
        return f"Version skew: {skew}. `split-build match` finds one that fits."


def _shared_length(one: str, other: str) -> int:
    differences = (at for at, (left, right) in enumerate(zip(one, other, strict=False)) if left != right)
    return next(differences, min(len(one), len(other)))


def _differs_only_in_string_abi(one: str, other: str) -> bool:
    if one == other or ("cxx11" in one) == ("cxx11" in other):
        return False
    return _without_abi(one) == _without_abi(other)


def _without_abi(symbol: str) -> str:
    text = demangle(symbol).replace("[abi:cxx11]", "").replace("__cxx11::", "")
    return _STRING.sub("std::string", text).replace(" >", ">")
