"""Who should have had a missing symbol, and the likely reason that they do not."""

import re
from bisect import bisect
from functools import cache
from itertools import takewhile

from orchestrator.binaries.names import demangle
from orchestrator.check.libraries import title
from orchestrator.linkage.site import Node

_NEIGHBOURS = 24
_STRING = re.compile(r"std::basic_string<char, ?std::char_traits<char>, ?std::allocator<char> ?>")


class Causes:
    def __init__(self) -> None:
        self._sorted_exports = cache(lambda node: sorted(node.binary.exports))
        self._has_gpu_build = cache(lambda wheel: any("cuda" in path.lower() for path in wheel.binaries))

    def _neighbours(self, symbol: str, node: Node) -> list[str]:
        """Overloads and other spellings of a symbol sort next to it."""
        names = self._sorted_exports(node)
        at = bisect(names, symbol)
        return [name.partition("@")[0] or name for name in names[max(0, at - _NEIGHBOURS) : at + _NEIGHBOURS]]

    def likeliest_supplier(self, symbol: str, candidates: list[Node]) -> Node | None:
        def nearness(node: Node) -> int:
            return max((_shared_length(symbol, name) for name in self._neighbours(symbol, node)), default=0)

        return max(candidates, key=nearness, default=None)

    def explain(self, user: Node, symbol: str, supplier: Node | None) -> tuple[str, str]:
        """The finding's code and its hint."""
        if supplier is None:
            return "missing-symbol", f"Link {user.name} against the library that defines it."
        plain = _without_abi(symbol)
        for other in self._neighbours(symbol, supplier):
            if other != symbol and "cxx11" in other + symbol and _without_abi(other) == plain:
                flag = f"-D_GLIBCXX_USE_CXX11_ABI={int('cxx11' in other)}"
                return (
                    "abi-mismatch",
                    f"The two use different C++11 string ABIs. Rebuild {user.wheel.name} with {flag}.",
                )
        if "cuda" in symbol.lower() and not self._has_gpu_build(supplier.wheel):
            return ("missing-symbol", f"CPU against CUDA: {title(supplier.wheel)} is a CPU build. Use its CUDA build.")
        if supplier.wheel is user.wheel:
            return "missing-symbol", "The two files come from different builds. Rebuild them together."
        return "missing-symbol", (
            f"Version skew: {user.wheel.name} was built against another {supplier.wheel.name}. "
            "`split-build match` finds one that fits."
        )


def _shared_length(one: str, other: str) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False))))


def _without_abi(symbol: str) -> str:
    text = demangle(symbol).replace("[abi:cxx11]", "").replace("__cxx11::", "")
    return _STRING.sub("std::string", text).replace(" >", ">")
