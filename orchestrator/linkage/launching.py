"""Code that may start a process with variables that change what its loader does."""

from orchestrator.linkage.outside import may_ship_libraries
from orchestrator.linkage.site import Node, Site
from orchestrator.pycode.module import SourceModule
from orchestrator.pycode.reader import code_of
from orchestrator.wheels.file import DATA, WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import top_of
from orchestrator.wheels.paths import folder_of, is_test_path

_SEARCH_VARIABLES = {"linux": "LD_LIBRARY_PATH", "macos": "DYLD_LIBRARY_PATH", "windows": "PATH"}
_SCRIPTS = f"{DATA}scripts/"
_LARGEST_SCRIPT = 1 << 16


def possible_launcher(site: Site, program: Node) -> str | None:
    """Return the file or distribution that may start the program with a search path in its environment."""
    # Users start what is under .data themselves, and a project gives its test programs no launcher.
    if program.file.startswith(DATA) or is_test_path(program.file):
        return None
    variable = _SEARCH_VARIABLES[site.platform.system]
    script = program.wheel.files.get(_SCRIPTS + program.name)
    if script and _script_names(script, variable):
        return script.path
    # A program in a folder that holds no Python code of its wheel is there for another distribution to start.
    is_for_others = script is not None or not _has_python_in(program.wheel, top_of(program.file))
    for owner in site.requirements.relied_on[program.wheel]:
        is_own = owner in site.requirements.builds[program.wheel]
        for module in code_of(owner).candidates(variable):
            may_start_it = _is_near(module, program) if is_own else is_for_others
            if may_start_it and module.has_string(variable).is_possible:
                return module.path
    absent = [name for name in site.requirements.absent[program.wheel] if may_ship_libraries(name)]
    return absent[0] if absent and is_for_others else None


def possible_preloader(site: Site, library: Node) -> str | None:
    """Return a file that may have new processes start with the library, through LD_PRELOAD."""
    for wheel in site.requirements.builds[library.wheel]:
        for path, file in wheel.files.items():
            if path.startswith(_SCRIPTS) and _script_names(file, "LD_PRELOAD", library.name):
                return path
        code = code_of(wheel)
        for module in code.candidates("LD_PRELOAD"):
            if module.has_string("LD_PRELOAD").is_possible and code.names(library.name).is_possible:
                return module.path
    return None


def _script_names(script: WheelFile, *words: str) -> bool:
    if script.size > _LARGEST_SCRIPT:
        return False
    code = b"\n".join(line.partition(b" #")[0] for line in script.read().splitlines() if not line.startswith(b"#"))
    return all(word.encode() in code for word in words)


def _is_near(module: SourceModule, program: Node) -> bool:
    """Whether the module lies in a folder above the program, or may name it."""
    return program.file.startswith(f"{module.folder}/") or module.spells(program.name.partition(".")[0]).is_possible


def _has_python_in(wheel: Wheel, top: str) -> bool:
    return any(folder_of(path) == top and path.endswith(".py") for path in wheel.files)
