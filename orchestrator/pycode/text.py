"""The text of a Python file, and what is worked out from it on demand: its syntax and its strings."""

import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

from orchestrator.binaries.names import base_name, is_library_name
from orchestrator.pycode.syntax import Syntax, parse, syntax_of
from orchestrator.wheels.plugins import OPENERS_IN_PYTHON

FOLDER_LISTERS = ("listdir", "scandir", "iterdir", "walk(")
LIBRARY_SUFFIXES = (".so", ".dll", ".dylib")
# A run with no white space, between quotes or the fields of an f-string.
_QUOTED = re.compile(r"""["'}]([^\s"']+)(?=["'{])""")
_WHITE_SPACE = re.compile(r"\s")
_WORD = re.compile(r"\w+")
_FORMAT_FIELD = re.compile(r"\{[^}]*\}|%s")
# A pattern with fewer fixed characters, such as "*", says nothing about libraries.
_TELLING_PATTERN = 3


class NamePattern(NamedTuple):
    """A string that stands for many file names: "*.dll", ".dll" or "lib{}.so"."""

    glob: str
    calls: tuple[str, ...] = ()
    """If there are any, it does so only in a module that uses one."""


class SourceText:
    """Get one from `text_of`."""

    def __init__(self, source: bytes) -> None:
        self.source = source

    @cached_property
    def syntax(self) -> Syntax | None:
        tree = parse(self.source)
        return syntax_of(tree) if tree else None

    @cached_property
    def _quoted(self) -> set[str]:
        """All that lies between quotes, comments included."""
        return set(_QUOTED.findall(self.source.decode(errors="replace")))

    @cached_property
    def quoted_words(self) -> set[str]:
        """In lower case. No string holds a word whose `key_word` is not among them."""
        return {"", *_WORD.findall(" ".join(self._quoted).lower())}

    @cached_property
    def path_strings(self) -> str:
        """The literals that could be parts of a path, one a line. A sentence is none."""
        strings = self.syntax.strings if self.syntax else ()
        return "\n".join(text for text in strings if not _WHITE_SPACE.search(text))

    @cached_property
    def doubtful_strings(self) -> str:
        """What is quoted inside a literal, which may be a message or a command, or in code that does not parse."""
        if self.syntax is None:
            return "\n".join(self._quoted)
        return "\n".join(quoted for text in self.syntax.strings for quoted in _QUOTED.findall(text))

    @cached_property
    def quoted_patterns(self) -> list[NamePattern]:
        return list(name_patterns(self._quoted))


_TEXTS: WeakValueDictionary[bytes, SourceText] = WeakValueDictionary()


def text_of(source: bytes) -> SourceText:
    """A release's wheels mostly hold the same code, so files with the same bytes share one text."""
    return _TEXTS.setdefault(source, SourceText(source))


def key_word(text: str) -> str:
    """Return the longest run of letters and digits, in lower case."""
    return str(max(_WORD.findall(text.lower()), key=len, default=""))


def name_patterns(strings: Iterable[str]) -> Iterator[NamePattern]:
    for text in strings:
        name = base_name(text.replace("\\", "/")).lower()
        if "*" in name and len(name.replace("*", "")) >= _TELLING_PATTERN:
            yield NamePattern(name)
        elif text in LIBRARY_SUFFIXES:
            # It may filter a whole folder. A glob has a pattern of its own.
            yield NamePattern(f"*{text}", FOLDER_LISTERS)
        elif is_library_name(name) and _FORMAT_FIELD.search(name):
            yield NamePattern(_FORMAT_FIELD.sub("*", name), OPENERS_IN_PYTHON)
