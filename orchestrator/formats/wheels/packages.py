"""The shape of a wheel's files: its packages, which files serve only other builds, and what runs when Python starts."""

import re
from collections import Counter
from functools import lru_cache

from orchestrator.formats.binaries.model import MODULE_ENTRY_POINTS, Binary, Import
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import Wheel

_PYTHON_SUFFIXES = (".py", ".pyi", ".pyc", ".pth", ".start", "/py.typed")
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc", ".ipp", ".tcc")
_BUILD_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".pyx", ".pxd", ".pxi", ".cmake", ".pc", ".a", ".lib", ".md", ".rst")
_CMAKE_CONFIG_ENDINGS = ("Config.cmake", "-config.cmake", "ConfigVersion.cmake", "-config-version.cmake")
# Our repair renames a compiled __init__ to _compiled_init, to put its own __init__.py first.
_MODULE_SUFFIX = re.compile(r"(/(__init__|_compiled_init))?\.[^/]*$")
# An install that was packed as it is leaves these at the top of a wheel.
_PREFIX_FOLDERS = ("bin", "include", "lib", "lib64", "libexec", "share")
_DOCUMENT_PREFIXES = ("LICENSE", "LICENCE", "NOTICE", "README", "COPYING", "CMAKELISTS", ".")


def top_of(path: str) -> str:
    return path.partition("/")[0]


def module_name(path: str) -> str:
    """`demo/_C.cpython-312-darwin.so` gives `demo._C`, and `demo/__init__.py` gives `demo`."""
    # Some wheels hold a prefix of their own, whose site-packages a .pth file puts on the path.
    below_site = path.rpartition("site-packages/")[2]
    return _MODULE_SUFFIX.sub("", below_site).replace("/", ".")


def top_names(wheel: Wheel) -> set[str]:
    """Return the names that can be imported once the wheel is installed."""
    modules = (path for path in wheel.files if path.endswith((".py", ".so", ".pyd")))
    return {name for path in modules if (name := module_name(path).partition(".")[0]).isidentifier()}


def lineage(module: str) -> list[str]:
    """Python imports `a` and `a.b` on its way to `a.b.c`. Return all three."""
    parts = module.split(".")
    return [".".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def defines_module(path: str, binary: Binary) -> bool:
    """Whether the binary has the function that Python calls to import it, which is named after the file."""
    name = module_name(path).rpartition(".")[2].replace("-", "_")
    # A name that is not ASCII is encoded, and we take it on trust.
    return not name.isascii() or any(binary.provides(Import(prefix + name)) for prefix in MODULE_ENTRY_POINTS)


def is_python_file(path: str) -> bool:
    return path.endswith(_PYTHON_SUFFIXES)


def is_header(path: str) -> bool:
    return path.endswith(_HEADER_SUFFIXES)


def is_import_library(path: str) -> bool:
    """Whether it is what a linker on Windows takes in place of a DLL, or else a static library there."""
    return path.endswith((".lib", ".dll.a"))


def is_cmake_config(path: str) -> bool:
    """Whether `find_package` would take the file for a package's configuration, or for its version."""
    return path.endswith(_CMAKE_CONFIG_ENDINGS)


def is_runtime_data(path: str) -> bool:
    """Whether it is of a kind that only a running program has use for. A library may read other kinds too."""
    is_for_builds = is_header(path) or path.endswith(_BUILD_SUFFIXES) or "/include/" in path
    is_for_people = path.rpartition("/")[2].upper().startswith(_DOCUMENT_PREFIXES)
    return not (is_python_file(path) or is_for_builds or is_for_people)


def identifier(name: str) -> str:
    word = re.sub(r"\W", "_", name).lower()
    return f"_{word}" if word[0].isdigit() else word


def main_package(wheel: Wheel, project: str) -> str:
    """The top-level package that is named after the project, or else the largest."""
    sizes: Counter[str] = Counter()
    for path, member in wheel.files.items():
        if "/" in path and top_of(path).isidentifier():
            sizes[top_of(path)] += member.size
    for top in sizes:
        if top.lower() == identifier(project):
            return top
    return max(sizes, key=sizes.__getitem__, default=identifier(project))


@lru_cache(maxsize=4096)
def declares_namespace(member: WheelFile) -> bool:
    """Every distribution of an old-style namespace installs this same small file, so a hook would be overwritten."""
    if member.size > 4096:
        return False
    lines = [line for line in member.read().splitlines() if line.strip() and not line.lstrip().startswith(b"#")]
    own_imports = [line for line in lines if line.startswith((b"from ", b"import ")) and b"pkg" not in line]
    return not own_imports and any(b"extend_path" in line or b"declare_namespace" in line for line in lines)


def package_stem(wheel: Wheel, main: str, project: str) -> str:
    """Return what a new package is named after: the main package, or the project if others share that package."""
    is_prefix_folder = main in _PREFIX_FOLDERS and f"{main}/__init__.py" not in wheel.files
    return identifier(project) if is_prefix_folder or _is_namespace(wheel, main, project) else main


def _is_namespace(wheel: Wheel, package: str, project: str) -> bool:
    init = wheel.files.get(f"{package}/__init__.py")
    if init:
        return declares_namespace(init)
    has_inner_packages = any(path.startswith(f"{package}/") and path.endswith("/__init__.py") for path in wheel.files)
    return has_inner_packages or identifier(project).startswith(f"{package}_")


# Running a module when Python starts.


def start_files(module: str) -> list[WheelFile]:
    """Return the files that make Python call the module's `start()` as it starts.

    Python 3.15 reads the .start file and ignores its namesake's import line, which 3.18 will never run (PEP 829).
    """
    return [
        WheelFile.of(f"{module}.pth", f"import {module}; {module}.start()\n"),
        WheelFile.of(f"{module}.start", f"{module}:start\n"),
    ]
