"""Which files a wheel's code seems to know by name. This reads strings and runs nothing, so it is evidence only."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from orchestrator.binaries.names import base_name
from orchestrator.binaries.sections import constant_data
from orchestrator.linkage.sources import calls_a_library_opener, read_code
from orchestrator.system.files import scratch_folder
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import is_test_path

_PATH_LIKE = re.compile(rb"[\w./\\%+{}-]{4,}")
# Compilers leave the names of source files in assertions, and these say nothing about the wheel.
_SOURCE_FILE = re.compile(r"\.(c|cc|cpp|cxx|cu|cuh|h|hh|hpp|inc|inl|rs|f|f90|go|proto|py|pyx|pxd|pxi)$")
_NOT_IN_A_WHEEL = ("/usr/", "/etc/", "/proc/", "/sys/", "/dev/", "/opt/", "/tmp/", "/var/", "/home/", "//")
# A string literal with no space in it: "lib/*.so"
_QUOTED = re.compile(rb"""["']([^"'\s]+)(?=["'])""")
# `import a.b`, or `from a import (b, c)` over several lines
_IMPORT_STATEMENT = re.compile(rb"^[ \t]*(?:from[ \t]+\S+[ \t]+import[ \t]*\([^)]*|(?:from|import)[ \t][^\n#]*)", re.M)
# `_core` in `CDLL(_core.__file__)`, but not in `dirname(_core.__file__)`
_FILE_ATTRIBUTE = re.compile(rb"^(?![^\n]*(?:dirname|parent))[^\n]*?(\w+)\.__file__", re.M)
_ANY_FILE_ATTRIBUTE = re.compile(rb"\b(\w+)\.__file__")
_LISTS_A_FOLDER = (b"listdir", b"scandir", b"iterdir", b"os.walk")
# A pattern with fewer fixed characters, such as "*", says nothing about libraries.
_TELLING_PATTERN = 3


class BinaryMentions:
    """The names of files and folders in one binary's constant data."""

    def __init__(self, file: WheelFile) -> None:
        self._names: set[str] = set()
        self._folders: set[str] = set()
        for text in _path_like_strings(file):
            if _SOURCE_FILE.search(text) or text.startswith(_NOT_IN_A_WHEEL):
                continue
            self._names.add(base_name(text))
            if "/" in text:
                # "%s/../share/%s" says "share".
                parts = [part for part in text.split("/") if part.strip(".") and not set("%{") & set(part)]
                self._folders.add("/".join(parts))

    def names(self, path: str) -> bool:
        name = base_name(path)
        # A name with no suffix is too easily an ordinary word.
        return "." in name and name in self._names

    def leads_to(self, path: str) -> bool:
        """Whether it names the file, or by a path with a slash in it, a folder that the file lies in."""
        parts = path.split("/")
        # For demo/share/x these are demo/share, share, demo/share/x, share/x and x.
        # "demo" alone is left out, because the top-level package is named everywhere.
        sub_paths = ("/".join(parts[start:end]) for end in range(2, len(parts) + 1) for start in range(end))
        return self.names(path) or not self._folders.isdisjoint(sub_paths)


def _path_like_strings(file: WheelFile) -> set[str]:
    found: set[bytes] = set()
    with scratch_folder() as scratch:
        for chunk in constant_data(file.unpacked or file.extract(scratch / "binary")):
            found.update(_PATH_LIKE.findall(chunk))
    texts = (text.decode().replace("\\", "/") for text in found)
    return {text for text in texts if "." in text or "/" in text}


class PythonMentions:
    """What a wheel's Python modules say about its other files. Each question reads them once, however often asked."""

    def __init__(self, wheel: Wheel) -> None:
        self._wheel = wheel

    @cached_property
    def _code(self) -> dict[str, bytes]:
        return read_code(file for path, file in self._wheel.files.items() if path.endswith(".py"))

    def _strings(self) -> Iterator[tuple[str, str]]:
        """Yield each module that is not a test, with each of its strings that could be part of a path."""
        for path, code in self._code.items():
            if not is_test_path(path):
                for text in dict.fromkeys(_QUOTED.findall(code)):
                    yield path, text.decode(errors="replace").replace("\\", "/")

    @cached_property
    def _words(self) -> dict[str, str]:
        words: dict[str, str] = {}
        for path, text in self._strings():
            for word in (*text.split("/"), *re.findall(r"\w+", text)):
                words.setdefault(word, path)
        return words

    def naming(self, word: str) -> str | None:
        """Return a module that has this name of a file or folder in a string."""
        return self._words.get(word)

    @cached_property
    def _patterns(self) -> dict[str, str]:
        patterns: dict[str, str] = {}
        listing = {path for path, code in self._code.items() if any(call in code for call in _LISTS_A_FOLDER)}
        for path, text in self._strings():
            name = base_name(text)
            if "*" in name and len(name.replace("*", "")) >= _TELLING_PATTERN:
                patterns.setdefault(name.lower(), path)
            elif text in (".dll", ".dylib", ".so") and path in listing:
                patterns.setdefault(f"*{text}", path)
        return patterns

    def matching(self, path: str) -> str | None:
        """Return a module that has a pattern, such as "*.dll", which this file's name fits."""
        name = base_name(path).lower()
        return next((module for pattern, module in self._patterns.items() if fnmatchcase(name, pattern)), None)

    def uses_only_ctypes(self, module: str) -> bool:
        code = self._code.get(module, b"")
        return b"ctypes" in code and b"cffi" not in code

    @cached_property
    def uses_cffi_dlopen(self) -> bool:
        return any(b"ffi.dlopen" in code for path, code in self._code.items() if not is_test_path(path))

    @cached_property
    def imported_names(self) -> set[str]:
        """Every word of every import statement."""
        statements = b" ".join(match for code in self._code.values() for match in _IMPORT_STATEMENT.findall(code))
        return set(re.findall(r"\w+", statements.decode(errors="replace")))

    @cached_property
    def asked_for_file(self) -> set[str]:
        """The modules whose `__file__` some code reads, for whatever purpose."""
        readers = [code for path, code in self._code.items() if b".__file__" in code and not is_test_path(path)]
        return {name.decode() for code in readers for name in _ANY_FILE_ATTRIBUTE.findall(code)}

    @cached_property
    def opened_by_file(self) -> set[str]:
        """The modules whose `__file__` some code seems to open as a library."""
        openers = [code for code in self._code.values() if b".__file__" in code and calls_a_library_opener(code)]
        return {name.decode() for code in openers for name in _FILE_ATTRIBUTE.findall(code)}
