"""What a wheel's Python code says about its libraries. Read only when a question needs it."""

import ast
import re
import warnings
from collections.abc import Collection
from functools import cached_property

from orchestrator.binaries.names import base_name, library_stem
from orchestrator.wheels.manifest import LOADER_SUFFIX
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, is_test_path

_OPENERS = (b"CDLL", b"cdll", b"DLL(", b"dlopen", b"load_library", b"LoadLibrary", b"load_op_library")
_LARGEST_SOURCE = 16 << 20


def opens_libraries(code: bytes) -> bool:
    return any(needle in code for needle in _OPENERS)


class PythonSources:
    def __init__(self, wheel: Wheel, skip: Collection[str] = ()) -> None:
        self._wheel = wheel
        self._skip = skip
        self._literals: dict[str, str] = {}

    @cached_property
    def _code(self) -> dict[str, bytes]:
        return {
            path: member.read()
            for path, member in self._wheel.files.items()
            if path.endswith((".py", ".pth")) and member.size < _LARGEST_SOURCE and not is_test_path(path)
            if path not in self._skip
        }

    def _containing(self, *needles: bytes) -> list[str]:
        # Our loader names every library, and in one prefix opens none.
        theirs = (item for item in self._code.items() if not item[0].endswith(f"{LOADER_SUFFIX}.py"))
        return [path for path, code in theirs if any(needle in code for needle in needles)]

    @cached_property
    def _openers(self) -> list[str]:
        return self._containing(*_OPENERS)

    @cached_property
    def _folder_adders(self) -> list[str]:
        loaders = [path for path in self._code if path.endswith(f"{LOADER_SUFFIX}.py")]
        return loaders + self._containing(b"add_dll_directory", b"AddDllDirectory", b"SetDllDirectory")

    @cached_property
    def loads_globally(self) -> bool:
        return bool(self._containing(b"RTLD_GLOBAL"))

    def _strings(self, path: str) -> str:
        """The file's string literals that could be parts of a path, one a line."""
        if path not in self._literals:
            try:
                with warnings.catch_warnings(action="ignore"):
                    nodes = ast.walk(ast.parse(self._code[path]))
                values = (node.value for node in nodes if isinstance(node, ast.Constant))
                found = [value for value in values if isinstance(value, str) and not re.search(r"\s", value)]
            except (SyntaxError, ValueError, RecursionError):  # written for another Python than ours
                found = re.findall(r"""["']([^"'\s]+)(?=["'])""", self._code[path].decode(errors="replace"))
            self._literals[path] = "\n".join(found)
        return self._literals[path]

    def _spelling(self, pattern: str, paths: list[str]) -> str | None:
        word = re.compile(rf"(?<!\w){pattern}(?!\w)", re.I)
        return next((path for path in paths if word.search(self._strings(path))), None)

    def naming(self, word: str) -> str | None:
        """A module that has `word` in a string."""
        return self._spelling(re.escape(word), self._containing(word.encode()))

    def opening(self, library: str) -> str | None:
        """A module that seems to open the library by its path, through ctypes or the like."""
        if not self._openers:
            return None
        stem = library_stem(library)
        # Code for another platform names another file.
        others = "|".join(suffix for suffix in ("so", "dll", "dylib") if f".{suffix}" not in library.lower())
        by_stem = self._spelling(rf"(lib)?{re.escape(stem)}(?![.\d]*\.({others})\b)", self._openers)
        # The name may be a constant in one module, and be opened in another.
        return by_stem or self.naming(base_name(library))

    def adds_dll_folder(self, folder: str) -> bool:
        adders = self._folder_adders
        # A module that names no subfolder adds its own.
        own = any(folder_of(path) == folder for path in adders)
        return own or self._spelling(re.escape(base_name(folder)), [*adders, *self._openers]) is not None

    def imports_early(self, extension: str) -> bool:
        """Whether a package's `__init__.py` imports this extension module."""
        module = re.escape(base_name(extension).partition(".")[0]).encode()
        statement = re.compile(rb"^\s*(from|import)\b[^\n#]*\b" + module + rb"\b", re.M)
        return any(path.endswith("__init__.py") and statement.search(code) for path, code in self._code.items())
