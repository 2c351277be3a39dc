"""The Python modules among the files that move with the bindings, and what must stand in their old places."""

from orchestrator.binaries.names import base_name
from orchestrator.cutting.differences import is_cached_bytecode
from orchestrator.cutting.relocation import Cut
from orchestrator.errors import InputError
from orchestrator.pycode.reader import PythonCode, code_of
from orchestrator.repair.relocated import MovedModule, OldPlaces
from orchestrator.wheels.file import DATA
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import defines_module
from orchestrator.wheels.paths import folder_of, is_test_path, join

_LISTED = 8


def old_places(cut: Cut) -> OldPlaces:
    """Say which old paths need a module stub, and which a forwarder. A file may need both.

    Raise InputError if something moves for which nothing can stand in.
    """
    wheel = cut.source
    code = code_of(wheel)
    moved = [item.path for item in cut.relocations.values() if item.moves and not item.is_copy]
    binaries = [path for path in moved if path in wheel.binaries]
    extensions = {path for path in binaries if _is_importable(wheel, path)}
    # Some "modules" are libraries too: Python code opens them by path, or other binaries link them.
    opened = {path for path in extensions if code.opens(path).is_possible}
    only_opened = {path for path in opened if not code.imports(_stem(path)).is_certain}
    linked = {path for path in extensions if wheel.links.users[path]}
    bundles = {path for path in extensions if wheel.binaries[path].holds_several_modules}
    # A bundle's __file__ must be a file that loads. If it must also lie in the old folder, only a forwarder will do.
    anchored_bundles = {path for path in bundles if code.reads_file_of(_stem(path)).is_possible}
    bundles_shown_real_path = bundles - anchored_bundles
    used_as_library = only_opened | linked | anchored_bundles
    loaded_by_path = [path for path in binaries if path not in extensions or path in used_as_library]
    _refuse(wheel, _obstacles(cut, loaded_by_path, code))

    modules = []
    for path in moved:
        if path in extensions:
            stub = _stub_path(wheel, path, has_forwarder=path in used_as_library)
            is_opened = code.opens_file_of(_stem(path)).is_possible or path in bundles_shown_real_path
            modules.append(MovedModule(path, stub, is_opened_by_file=is_opened))
        elif path not in wheel.binaries:
            modules.append(MovedModule(path, stub=path))

    libraries = [path for path in loaded_by_path if not wheel.binaries[path].executable]
    loaded_by_imports = set(wheel.links.reachable(sorted(extensions - only_opened)))
    return OldPlaces(
        modules=modules,
        libraries=libraries,
        # If no import of ours loads a library, only other distributions use it, and they do not run our loader.
        serves_only_others=not loaded_by_imports.issuperset(libraries),
        may_be_opened_first=any(_may_be_opened_first(path, code) for path in libraries),
    )


def _may_be_opened_first(path: str, code: PythonCode) -> bool:
    """Whether Python code may open a library before it imports any binding, and so before the loader has run."""
    opened = code.opens(path)
    if opened.is_possible and code.names(base_name(path)).is_possible:
        return True
    return any(base_name(answer.module) == "__init__.py" for answer in (opened, code.computes(path)))


def _stem(path: str) -> str:
    return base_name(path).partition(".")[0]


def _is_importable(wheel: Wheel, path: str) -> bool:
    """Whether an import statement finds this file, and the function that starts it."""
    binary, stem = wheel.binaries[path], _stem(path)
    is_hidden_by_package = join(folder_of(path), f"{stem}/__init__.py") in wheel.files
    is_module = binary.extension and path.endswith((".so", ".pyd")) and defines_module(path, binary)
    return is_module and not is_hidden_by_package


def _stub_path(wheel: Wheel, path: str, has_forwarder: bool) -> str:
    base = join(folder_of(path), _stem(path))
    # Python tries a package first, then an extension module, and a .py file last.
    must_win = has_forwarder or f"{base}.py" in wheel.files
    return f"{base}/__init__.py" if must_win and _stem(path) != "__init__" else f"{base}.py"


def _obstacles(cut: Cut, libraries: list[str], code: PythonCode) -> dict[str, str]:
    wheel = cut.source
    obstacles = {}
    # mypyc runs a module's code while the module is being made, before its __file__ can be set back.
    is_mypyc = any(_stem(path).endswith("__mypyc") for path in wheel.binaries)
    for path, binary in wheel.binaries.items():
        if path not in cut.relocations or not cut.relocations[path].moves:
            continue
        source = code.by_path.get(join(folder_of(path), f"{_stem(path)}.py"))
        if path.startswith(DATA):
            obstacles[path] = "it is installed outside site-packages"
        elif binary.executable and not binary.extension and not is_test_path(path):
            obstacles[path] = f"it is a program, and {cut.relocations[path].reason}"
        elif is_mypyc and binary.extension and source and source.uses("__file__").is_possible:
            obstacles[path] = "mypyc compiled it from Python code that finds files by its own path"
    for path in libraries:
        opener = wheel.binaries[path].format != "elf" and code.opens(path).module
        if opener:
            obstacles[path] = f"{opener} may open it by path, and only ELF libraries can leave a forwarder"
    for path, item in cut.relocations.items():
        if path.endswith(".pyc") and item.side == "native" and not is_cached_bytecode(path) and not is_test_path(path):
            obstacles[path] = "it is bytecode for one Python, with no source"
    return obstacles


def _refuse(wheel: Wheel, obstacles: dict[str, str]) -> None:
    if obstacles:
        lines = "".join(f"\n  {path}: {why}" for path, why in list(obstacles.items())[:_LISTED])
        hint = "Use `--relocate libraries`, leave these out with `split.drop`, or ship the wheel whole."
        raise InputError(f"The bindings of {wheel.label} cannot be relocated:{lines}", hint)
