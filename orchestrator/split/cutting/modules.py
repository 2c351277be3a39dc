"""Where each binding goes when the bindings are relocated, and what must stand in its old place.

An upgrade deletes whatever has a path of the whole wheel, so every binding needs a new name. It keeps its folder, and
with that its search paths and its data. Python must not find a module by its new name: installers leave this wheel
behind, and the module would hide a later pure release's. So only the project's own wheel leads there.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator
from functools import cached_property

from orchestrator.audit.check.interpreters import parse_suffix, suffix_is_imported
from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.errors import InputError
from orchestrator.formats.binaries.model import RENAMED_SUFFIX
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import DATA
from orchestrator.formats.wheels.manifest import Manifest
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import defines_module
from orchestrator.formats.wheels.paths import folder_of, is_test_path, join
from orchestrator.split.repair.downstream import imported_names
from orchestrator.split.repair.generated.hooks import outermost_init, package_inits
from orchestrator.split.repair.job import Placement, module_key

_LISTED = 8
# What code uses to work out the whole name of a module's file.
_SUFFIX_WORDS = ("EXT_SUFFIX", "EXTENSION_SUFFIXES", "SOABI", "cpython-", ".abi3", ".cp3")


class BindingPlacer:
    """Places the bindings of one wheel. `given` describes the native wheel, if that exists already."""

    def __init__(self, wheel: Wheel, moving: Collection[str], package: str, given: Manifest | None) -> None:
        self._wheel, self._package, self._given = wheel, package, given
        self._moving = moving
        self._code = code_of(wheel)
        self._inits = package_inits(wheel)
        self._modules = {path for path in moving if path in wheel.binaries and _is_importable(wheel, path)}
        self._files_for = Counter(map(module_key, self._modules))

    def placements(self) -> dict[str, Placement]:
        return {path: self._placement(path) for path in self._moving}

    def _placement(self, path: str) -> Placement:
        binary = self._wheel.binaries.get(path)
        in_package = f"{self._package}/{path}"
        if binary is None:
            # Python code that differs between Pythons.
            return Placement(in_package, stub=path)
        is_module, is_linked = path in self._modules, bool(self._wheel.links.users[path])
        if binary.format == "pe" and (is_linked or not is_module):
            # Windows knows a DLL by its name alone, in other packages too. So it keeps that, and leaves its folder.
            return Placement(in_package, self._stub(path, must_win=False) if is_module else None)
        if not is_module:
            return Placement(_library_name(path), has_forwarder=self._can_forward(path))
        is_linkable = is_linked or base_name(path) in self._imported_by_cmake
        has_forwarder = self._can_forward(path) and (is_linkable or self._is_known_by_file_name(path))
        needs_stub = self._needs_stub(path)
        if has_forwarder:
            # A forwarder with no ABI suffix would be loaded by any Python.
            needs_stub |= _plain_name(path) in self._wheel.files
            # Python imports the forwarder, and finds the module's entry point through it.
            return Placement(_library_name(path), self._stub(path, must_win=True) if needs_stub else None, True)
        if needs_stub:
            return Placement(_stubbed_name(path), self._stub(path, must_win=False))
        # A finder serves it. Tools that list modules, and freezers, go by a file: its source, or else a stub.
        source = f"{module_key(path)}.py"
        return Placement(_stubbed_name(path), None if source in self._wheel.files else source, is_found=True)

    def _needs_stub(self, path: str) -> bool:
        return (
            # The wheel has it for several Pythons.
            self._files_for[module_key(path)] > 1
            # With no package around it, nothing else would check the build and the Python before it loads.
            or outermost_init(path, self._inits) is None
            # In a second prefix it would be a package of its own, without the project's other files.
            or _stem(path) == "__init__"
        )

    def _stub(self, path: str, must_win: bool) -> str:
        key = module_key(path)
        # Python tries a package first, then an extension module, and a .py file last.
        is_taken = must_win or f"{key}.py" in self._wheel.files
        return f"{key}/__init__.py" if is_taken and _stem(path) != "__init__" else f"{key}.py"

    def _can_forward(self, path: str) -> bool:
        binary, given = self._wheel.binaries[path], self._given
        # A forwarder for a compiled __init__ would be imported in place of its stub.
        if binary.format != "elf" or binary.executable or _stem(path) == "__init__":
            return False
        # A native wheel that exists has forwarders only for the names that its Pythons had.
        return given is None or given.moved.get(path) == _library_name(path)

    @cached_property
    def _imported_by_cmake(self) -> set[str]:
        return imported_names(self._wheel)

    def _is_known_by_file_name(self, path: str) -> bool:
        """Whether Python code may look for the module's file under a name that its new one does not answer to."""
        stem, name, new_name = _stem(path), base_name(path), base_name(_stubbed_name(path))
        if stem == "__init__":
            return False
        # Two searches, because the first serves every module of the wheel.
        knowing_suffixes = self._code.candidates(*_SUFFIX_WORDS)
        knowing_name = self._code.candidates(
            f"{stem}.*", f"{stem}*", f"{stem}.cp", *([name] if path == _plain_name(path) else [])
        )
        for module in (*knowing_suffixes, *knowing_name):
            is_spelled = module.spells(name, any_case=False).is_possible
            is_matched = module.computes(name).is_possible and not module.computes(new_name).is_possible
            is_put_together = (
                module.spells(stem, any_case=False).is_possible and module.uses(*_SUFFIX_WORDS).is_possible
            )
            if is_spelled or is_matched or is_put_together:
                return True
        return False

    def refuse_what_cannot_work(self) -> None:
        """Raise InputError if something moves whose place nothing can take."""
        if obstacles := self.obstacles():
            lines = "".join(f"\n  {path}: {why}" for path, why in list(obstacles.items())[:_LISTED])
            hint = "Use `--relocate libraries`, leave these out with `split.drop`, or ship the wheel whole."
            raise InputError(f"The bindings of {self._wheel.label} cannot be relocated:{lines}", hint)

    def obstacles(self) -> dict[str, str]:
        """Return why each file that cannot move cannot."""
        return dict(self._obstacles())

    def _obstacles(self) -> Iterator[tuple[str, str]]:
        for path in self._moving:
            binary = self._wheel.binaries.get(path)
            if path.startswith(DATA):
                yield path, "it is installed outside site-packages"
            elif binary and binary.executable and not binary.extension:
                if not is_test_path(path):
                    yield path, "it is a program, and depends on Python"
            elif binary and not self._can_forward(path) and (opener := self._opener_of(path)):
                yield path, f"{opener} may open it by path, and no forwarder can stand there"
        for path in self._wheel.files:
            # Each Python reads only its own files in __pycache__, and does without them.
            if path.endswith(".pyc") and "__pycache__/" not in path and not is_test_path(path):
                yield path, "it is bytecode for one Python, with no source"

    def _opener_of(self, path: str) -> str:
        if path in self._modules and not self._is_known_by_file_name(path):
            return ""
        return self._code.opens(path).module


def _stem(path: str) -> str:
    return base_name(path).partition(".")[0]


def _plain_name(path: str) -> str:
    return f"{module_key(path)}.{path.rpartition('.')[2]}"


def _stubbed_name(path: str) -> str:
    """With a dot in its stem, Python neither imports nor lists it."""
    return f"{module_key(path)}.{_mark(path)}.{path.rpartition('.')[2]}"


def _library_name(path: str) -> str:
    """No pattern that finds the forwarder finds this too."""
    return join(folder_of(path), f"{_mark(path)}.{_stem(path)}{RENAMED_SUFFIX}")


def _mark(path: str) -> str:
    """A loader takes any loaded library of the name that it is asked for, so new names differ between folders."""
    return hashlib.sha256(path.encode()).hexdigest()[:8]


def _is_importable(wheel: Wheel, path: str) -> bool:
    """Whether an import statement, in a Python that installs the wheel, finds this file and its entry point."""
    binary, suffix = wheel.binaries[path], parse_suffix(base_name(path))
    if not binary.extension or suffix is None or not defines_module(path, binary):
        return False
    is_hidden_by_package = f"{module_key(path)}/__init__.py" in wheel.files
    return not is_hidden_by_package and any(suffix_is_imported(tag, suffix) for tag in wheel.interpreters)
