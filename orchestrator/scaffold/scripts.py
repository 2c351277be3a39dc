"""Reading build scripts as text. Nothing here runs them."""

import re
from pathlib import Path
from typing import NamedTuple

# A string is matched first, so that a # or a bracket inside it stays.
_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|#.*")
_STRING_OR_BRACKET = re.compile(rf"{_STRING}|[()]")


class Call(NamedTuple):
    """One call of a function in a CMake, Meson or Python script."""

    text: str
    """All that stands between its brackets."""

    @property
    def words(self) -> list[str]:
        """Its arguments as CMake divides them."""
        return [word.strip('"') for word in re.findall(r'"[^"]*"|\S+', self.text)]

    @property
    def first(self) -> str:
        """Its first argument, without quotes."""
        found = re.search(r"""[^\s,'"]+""", self.text)
        return found[0] if found else ""


def code_of(path: Path) -> str:
    """Return a script without its comments. One that does not exist is empty."""
    if not path.is_file():
        return ""
    text = path.read_text("utf-8-sig", "replace")
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or "", text)


def calls(code: str, *functions: str) -> list[Call]:
    """Return the calls of these functions, in any letter case, as CMake allows."""
    starts = re.finditer(rf"(?<![\w])(?:{'|'.join(functions)})\s*\(", code, re.I)
    return [Call(code[start.end() : _closing_bracket(code, start.end())]) for start in starts]


def _closing_bracket(code: str, start: int) -> int:
    depth = 1
    for token in _STRING_OR_BRACKET.finditer(code, start):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            return token.start()
    return start


def strings_in(code: str) -> list[str]:
    return [text[1:-1] for text in re.findall(_STRING, code)]


def plain_name(name: str) -> str:
    """Return what is left of a library's name in any spelling: `libfoo-1.2`, `Foo` and `LIBFOO` are all `foo`."""
    unversioned = re.sub(r"[-_.]v?\d[\d.]*$", "", name.lower())
    return re.sub(r"[^a-z0-9]", "", unversioned).removeprefix("lib")
