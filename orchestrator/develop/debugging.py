"""`develop --debug`: trees of their own, whose compilers write what a debugger needs."""

import shlex
import sys
from pathlib import Path

from orchestrator.building.task import Task
from orchestrator.errors import InputError
from orchestrator.recipe.globs import any_of
from orchestrator.repair.generated.template import generate
from orchestrator.system.files import write_whole
from orchestrator.toolchain.compilers import COMPILERS, compiler_command

_PURPOSE = "debug-"
# pybind11 and nanobind strip a Release build after linking it.
_VARIABLES = {"SKBUILD_CMAKE_BUILD_TYPE": "RelWithDebInfo", "SKBUILD_INSTALL_STRIP": "false"}


def for_debugging(task: Task) -> Task:
    """Return the task as it builds for a debugger. Raise InputError on Windows."""
    if sys.platform == "win32":
        raise InputError("--debug works with GCC and Clang, not on Windows.", "Set the project's own debug option.")
    project = task.project
    variables = dict(_VARIABLES)
    if any_of(project.recipe.build.pass_env)("DEBUG") and project.recipe.build.pass_env:
        variables["DEBUG"] = "1"
    paths = task.for_purpose(_PURPOSE).paths
    for language in ("c", "c++"):
        if language in project.recipe.build.compilers:
            variable, name = COMPILERS[language]
            wrapper = paths.beside(".compilers") / name
            mirror = project.tree(paths).path
            _write_wrapper(wrapper, compiler_command(language, task.spec.env), mirror, project.source)
            variables[variable] = str(wrapper)
    return task.for_purpose(_PURPOSE, variables)


def _write_wrapper(wrapper: Path, compiler: list[str], mirror: Path, checkout: Path) -> None:
    script = wrapper.with_name(f"{wrapper.name}.py")
    code = generate(script.name, "debug_compiler", COMPILER=compiler, MIRROR=str(mirror), CHECKOUT=str(checkout))
    # A #! line cannot name an interpreter whose path has a space. The digest makes a new compiler a new wrapper.
    launcher = f'#!/bin/sh\n# {code.digest}\nexec {shlex.join([sys.executable, "-IS", str(script)])} "$@"\n'
    # ccache takes a compiler with a new time for a new compiler.
    if not (script.is_file() and wrapper.is_file() and wrapper.read_bytes() == launcher.encode()):
        write_whole(script, code.read())
        write_whole(wrapper, launcher.encode())
    if not wrapper.stat().st_mode & 0o100:
        wrapper.chmod(0o755)
