"""The shape of a wheel's files: its packages, and which files serve only other builds."""

import re
from collections import Counter

from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import Wheel

_PYTHON_SUFFIXES = (".py", ".pyi", ".pyc", ".pth", "/py.typed")
_HEADER_SUFFIXES = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc", ".ipp", ".tcc")
_BUILD_SUFFIXES = (".c", ".cc", ".cpp", ".cu", ".pyx", ".pxd", ".pxi", ".cmake", ".pc", ".a", ".lib", ".md", ".rst")


def top_of(path: str) -> str:
    return path.partition("/")[0]


def is_python_file(path: str) -> bool:
    return path.endswith(_PYTHON_SUFFIXES)


def is_header(path: str) -> bool:
    return path.endswith(_HEADER_SUFFIXES)


def is_runtime_data(path: str) -> bool:
    """Whether a library might read the file while it runs."""
    inert = is_python_file(path) or is_header(path) or path.endswith(_BUILD_SUFFIXES) or "/include/" in path
    return not inert and not re.search(r"(^|/)(LICEN[CS]E|NOTICE|README|COPYING|CMakeLists|\.)[^/]*$", path, re.I)


def identifier(name: str) -> str:
    word = re.sub(r"\W", "_", name).lower()
    return f"_{word}" if word[0].isdigit() else word


def main_package(wheel: Wheel, project: str) -> str:
    """The top-level package that is named after the project, or else the largest."""
    sizes: Counter[str] = Counter()
    for path, member in wheel.files.items():
        if "/" in path and top_of(path).isidentifier():
            sizes[top_of(path)] += member.size
    named = next((top for top in sizes if top.lower() == identifier(project)), None)
    return named or (sizes.most_common(1)[0][0] if sizes else identifier(project))


def declares_namespace(member: WheelFile) -> bool:
    """Every distribution of an old-style namespace installs this same small file, so a hook would be overwritten."""
    if member.size > 4096:
        return False
    lines = [line for line in member.read().splitlines() if line.strip() and not line.lstrip().startswith(b"#")]
    own_imports = [line for line in lines if line.startswith((b"from ", b"import ")) and b"pkg" not in line]
    return not own_imports and any(b"extend_path" in line or b"declare_namespace" in line for line in lines)


def native_package(wheel: Wheel, main: str, project: str) -> str:
    """`<package>_native`. Other distributions share a namespace, so there the project's name stands in."""
    init = wheel.files.get(f"{main}/__init__.py")
    inner_packages = any(path.startswith(f"{main}/") and path.endswith("/__init__.py") for path in wheel.files)
    is_namespace = declares_namespace(init) if init else inner_packages or identifier(project).startswith(f"{main}_")
    return f"{identifier(project) if is_namespace else main}_native"
