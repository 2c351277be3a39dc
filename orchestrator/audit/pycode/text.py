"""The text of a Python file, and what is worked out from it on demand: its syntax and its strings."""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

from orchestrator.formats.binaries.names import base_name, is_library_name
from orchestrator.formats.wheels.links import OPENERS_IN_PYTHON

# What one module's syntax tree holds. Comments are not in the tree, and docstrings are passed over.

# A tree takes a hundred times the memory of its source.
_LARGEST_PARSED = 16 << 20
IMPORTERS = ("__import__", "import_module")


@dataclass
class Syntax:
    identifiers: set[str] = field(default_factory=set)
    """`os.walk(top)` gives `os`, `os.walk`, `walk(` and `top`."""
    strings: set[str] = field(default_factory=set)
    """Its literals. An f-string gives its fixed pieces, and itself with `{}` for each field."""
    imported: set[str] = field(default_factory=set)
    """Each part of each name in an import statement."""


def parse(source: bytes) -> ast.Module | None:
    """Return None for code that is too large, or was written for another Python than ours."""
    if len(source) > _LARGEST_PARSED:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def syntax_of(tree: ast.Module) -> Syntax:
    syntax = Syntax()
    # The walk meets a node before its children, so these are known in time.
    docstrings: set[ast.AST] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name) | ast.FunctionDef(name=name):
                syntax.identifiers.add(name)
            case ast.Attribute(value=owner, attr=name):
                syntax.identifiers.add(f"{last_name(owner)}.{name}")
            case ast.Constant(value=str(text) | bytes(text)) if node not in docstrings:
                syntax.strings.add(text if isinstance(text, str) else text.decode(errors="replace"))
            case ast.Call():
                syntax.identifiers.update(_names_called(node))
            case ast.Expr(value=ast.Constant() as docstring):
                docstrings.add(docstring)
            case ast.JoinedStr(values=parts):
                syntax.strings.add("".join(str(p.value) if isinstance(p, ast.Constant) else "{}" for p in parts))
            case ast.alias(name=name, asname=other_name):
                syntax.imported.update([*name.split("."), other_name or name])
            case ast.ImportFrom(module=str(name)):
                syntax.imported.update(name.split("."))
    syntax.identifiers |= syntax.imported
    return syntax


def last_name(node: ast.AST) -> str:
    """`a.b.c` gives `c`. What is no name gives the empty string."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _names_called(call: ast.Call) -> Iterator[str]:
    yield f"{last_name(call.func)}("
    match call:
        # This is how code reads a name that some systems lack, such as RTLD_GLOBAL.
        case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(name)), *_]):
            yield name
        case ast.Call(args=[ast.Constant(value=str(name)), *_]) if last_name(call.func) in IMPORTERS:
            yield from (f"import {part}" for part in name.split("."))


# The text of a Python file, and what is worked out from it on demand: its syntax and its strings.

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
