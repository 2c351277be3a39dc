"""What a wheel's Python code says about its libraries. Read only when a question needs it."""

import ast
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property

from orchestrator.binaries.names import base_name, library_stem
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.manifest import GENERATED_ENDINGS
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, is_test_path

_OPENERS = (b"CDLL", b"cdll", b"DLL(", b"dlopen", b"load_library", b"LoadLibrary", b"load_op_library")
_LARGEST_SOURCE = 16 << 20
_LIBRARY_SUFFIXES = ("so", "dll", "dylib")
_SEARCHES_BEFORE_INDEXING = 60
"""Indexing all the code takes about as long as this many searches through it."""
_WORD = re.compile(r"[0-9A-Za-z_]+")
_WORDS_APART = bytes(byte if _WORD.match(chr(byte)) else ord(" ") for byte in range(256))


def calls_a_library_opener(code: bytes) -> bool:
    return any(needle in code for needle in _OPENERS)


def read_code(files: Iterable[WheelFile]) -> dict[str, bytes]:
    """Return each file's text by its path. A very large module is data, and is left out."""
    return {file.path: file.read() for file in files if file.size < _LARGEST_SOURCE}


class PythonSources:
    """The modules of a wheel, less its tests and the loader code that we generate."""

    def __init__(self, wheel: Wheel, skip: Collection[str] = ()) -> None:
        self._wheel = wheel
        self._skip = skip
        self._strings: dict[str, list[str]] = {}
        self._strings_by_word: dict[str, dict[str, list[str]]] = {}
        self._searches = 0

    @cached_property
    def _code(self) -> dict[str, bytes]:
        return read_code(file for path, file in self._wheel.files.items() if self._is_source(path))

    def _is_source(self, path: str) -> bool:
        if not path.endswith((".py", ".pth")) or path in self._skip:
            return False
        return not self._is_generated(path) and not is_test_path(path)

    def _is_generated(self, path: str) -> bool:
        """Our loader code names every library, and in one prefix opens none."""
        manifest = self._wheel.manifest
        if manifest and manifest.layout == "bindings" and folder_of(path) == manifest.package:
            return True
        return path.endswith(GENERATED_ENDINGS)

    def code_of(self, path: str) -> bytes:
        return self._code[path]

    def containing(self, *needles: bytes) -> list[str]:
        """Return the modules whose text holds one of `needles`."""
        return [path for path, code in self._code.items() if any(needle in code for needle in needles)]

    @cached_property
    def openers(self) -> list[str]:
        """The modules that open libraries, through ctypes or the like."""
        return self.containing(*_OPENERS)

    @cached_property
    def loads_globally(self) -> bool:
        """Whether it may make a library's symbols visible to binaries that do not link that library."""
        return bool(self.containing(b"RTLD_GLOBAL"))

    def strings_of(self, path: str) -> list[str]:
        """Return a module's string literals that could be parts of a path: those without white space."""
        if path not in self._strings:
            self._strings[path] = _path_like_strings(self._code[path])
        return self._strings[path]

    def spells(self, path: str, word: str) -> bool:
        """Whether one of the module's strings holds `word`, as a whole word, in any letter case."""
        # Parsing is slow, so the plain text is asked first.
        if path not in self._strings and _key_word(word).encode() not in self._code[path].lower():
            return False
        return self._has_string(path, word, re.escape(word))

    def naming(self, word: str) -> str | None:
        """Return a module that has `word` in a string."""
        return next((path for path in self._mentioning(word) if self.spells(path, word)), None)

    def opening(self, library: str) -> str | None:
        """Return a module that seems to open the library by its path."""
        if not self.openers:
            return None
        stem = library_stem(library)
        # Code for another platform names another file.
        others = "|".join(suffix for suffix in _LIBRARY_SUFFIXES if f".{suffix}" not in library.lower())
        pattern = rf"(lib)?{re.escape(stem)}(?![.\d]*\.({others})\b)"
        for spelling in (stem, f"lib{stem}"):
            for path in self._openers_by_word.get(_key_word(spelling), ()):
                if self._has_string(path, spelling, pattern):
                    return path
        # The name may be a constant in one module, and be opened in another.
        return self.naming(base_name(library))

    def _has_string(self, path: str, word: str, pattern: str) -> bool:
        """Whether `pattern` matches as a whole word in one of the strings that may hold `word`."""
        key = _key_word(word)
        strings = self._words_of(path).get(key, ()) if key else self.strings_of(path)
        return any(re.search(rf"(?<!\w){pattern}(?!\w)", string, re.I) for string in strings)

    def _words_of(self, path: str) -> dict[str, list[str]]:
        if path not in self._strings_by_word:
            index = self._strings_by_word[path] = defaultdict(list)
            for string in self.strings_of(path):
                for word in set(_WORD.findall(string.lower())):
                    index[word].append(string)
        return self._strings_by_word[path]

    def _mentioning(self, word: str) -> Iterable[str]:
        """Return the modules whose text holds `word`. Many questions are answered from an index, a few without."""
        self._searches += 1
        key = _key_word(word)
        is_worth_indexing = key and self._searches > _SEARCHES_BEFORE_INDEXING
        paths = self._modules_by_word.get(key, ()) if is_worth_indexing else self._code
        needle = word.encode()
        return (path for path in paths if needle in self._code[path])

    @cached_property
    def _modules_by_word(self) -> dict[str, list[str]]:
        return self._index(self._code)

    @cached_property
    def _openers_by_word(self) -> dict[str, list[str]]:
        return self._index(self.openers)

    def _index(self, paths: Iterable[str]) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in paths:
            for word in set(self._code[path].translate(_WORDS_APART).lower().decode().split()):
                index[word].append(path)
        return index


def parse_module(code: bytes) -> ast.Module | None:
    """Return None for code that was written for another Python than ours."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _path_like_strings(code: bytes) -> list[str]:
    tree = parse_module(code)
    if tree is None:
        return re.findall(r"""["']([^"'\s]+)(?=["'])""", code.decode(errors="replace"))
    constants = [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    return [value for value in constants if isinstance(value, str) and not re.search(r"\s", value)]


def _key_word(text: str) -> str:
    """Return the longest run of letters and digits, by which an index is searched for `text`."""
    return str(max(_WORD.findall(text.lower()), key=len, default=""))
