"""`develop`: install a checkout as an editable pair, and keep that up to date."""

import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from filelock import FileLock

from orchestrator.base import process
from orchestrator.base.errors import BuildError, InputError
from orchestrator.base.files import remove, write_whole
from orchestrator.build.develop.bindings import BindingsStep
from orchestrator.build.develop.compile_commands import database_path
from orchestrator.build.develop.distribution import Action, Distribution, beside_trees, site_of
from orchestrator.build.develop.native import NativeStep
from orchestrator.build.develop.overlay import has_inputs, renew_private_folder, resolving_to_checkout
from orchestrator.build.planning.graph import Job, JobGraph
from orchestrator.build.planning.task import Task, VariantTasks
from orchestrator.host.compilers import COMPILERS, compiler_command
from orchestrator.host.interpreters import active_python
from orchestrator.recipe.globs import any_of
from orchestrator.recipe.loading import read_toml
from orchestrator.split.repair.generated.template import generate

# Making sure that an editable loads, whenever its binaries have changed.

# RTLD_NOW makes the loader look up every symbol, without running the package's Python code.
_OPEN = "import os, sys, _ctypes\nfor path in sys.argv[1:]: _ctypes.dlopen(path, os.RTLD_NOW)\nos._exit(0)"
_IMPORT = "import importlib, os, sys\nfor name in sys.argv[1:]: importlib.import_module(name)\nos._exit(0)"
_LAST_LINES = 12


class ImportCheck:
    def __init__(self, task: Task) -> None:
        self._task = task
        # It outlasts a run that fails, so that the next does not call a broken install up to date.
        self._due = beside_trees(task, ".unchecked")

    def note(self, action: Action) -> None:
        if action not in ("unchanged", "updated"):
            write_whole(self._due, b"")

    def run(self, bindings: Distribution) -> None:
        """Raise BuildError if a check is due, and the bindings do not load."""
        if not self._due.exists():
            return
        with self._task.project.progress.step("load"):
            extensions = [str(bindings.installed.site / path) for path in bindings.state.extensions]
            # Importing may take seconds, but has the last word: a package may load other libraries first.
            if self._failure_of(_OPEN, extensions) and (failure := self._failure_of(_IMPORT, _module_names(bindings))):
                hint = "Mend the source, and run `split-build develop` again."
                raise BuildError(f"The editable is installed, and does not import:\n{failure}", hint)
        remove(self._due)

    def _failure_of(self, code: str, arguments: list[str]) -> str | None:
        try:
            process.capture(
                [self._task.interpreter.executable, "-I", "-c", code, *arguments], self._task.project.scratch
            )
        except process.CommandError as error:
            return "\n".join(error.output.splitlines()[-_LAST_LINES:]) or error.message
        return None


def _module_names(bindings: Distribution) -> list[str]:
    stems = (path.partition(".")[0].removesuffix("/__init__") for path in bindings.state.extensions)
    return [stem.replace("/", ".") for stem in stems]


# uv replaces any editable that it did not build itself, and removes what its lock file lacks.


def uv_advice(checkout: Path, python: Path) -> str | None:
    """Return what to set, if `uv run` or `uv sync` in the checkout would manage this environment."""
    path = checkout / "pyproject.toml"
    pyproject = read_toml(path) if path.is_file() else {}
    settings = pyproject.get("tool", {}).get("uv")
    if "project" not in pyproject or os.environ.get("UV_NO_SYNC") or (settings and settings.get("managed") is False):
        return None
    is_locked = any((folder / "uv.lock").exists() for folder in (checkout, *checkout.parents))
    is_its_environment = python.parent.parent == checkout / os.environ.get("UV_PROJECT_ENVIRONMENT", ".venv")
    if settings is None and not is_locked and not is_its_environment:
        return None
    return (
        "`uv run` and `uv sync` would replace this editable with a full build of their own. Set UV_NO_SYNC=1, or use "
        "`uv run --no-sync`. Install requirements with `uv sync --inexact --no-install-project`."
    )


# `develop --debug`: trees of their own, whose compilers write what a debugger needs.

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
    text = f'#!/bin/sh\n# {code.digest}\nexec {shlex.join([sys.executable, "-IS", str(script)])} "$@"\n'
    # ccache takes a compiler with a new time for a new compiler.
    if not (script.is_file() and wrapper.is_file() and wrapper.read_bytes() == text.encode()):
        write_whole(script, code.read())
        write_whole(wrapper, text.encode())
    if not wrapper.stat().st_mode & 0o100:
        wrapper.chmod(0o755)


# `develop`: install a checkout as an editable pair, and keep that up to date.

Step = TypeVar("Step", NativeStep, BindingsStep)


@dataclass(frozen=True)
class InstalledHalf:
    name: str
    version: str
    action: Action


@dataclass(frozen=True)
class Editable:
    source: Path
    python: str
    parts: list[InstalledHalf]
    patched: list[Path]
    """The checkout's modules whose edits need `develop` again."""
    compile_commands: Path | None
    resolving_to_checkout: list[Path]
    """The modules in which `Path(__file__).resolve()` does not lead to the built files."""


def environment_python(named: list[str]) -> str:
    """Return the interpreter that --python names, or else the active one. Raise InputError if there is not one."""
    hint = "Activate a virtual environment, or name its interpreter with --python."
    if len(named) > 1:
        raise InputError("develop installs into one environment.", "Give --python once.")
    python = named[0] if named else active_python()
    if python is None:
        raise InputError("There is no active environment.", hint)
    return python


def develop(plan: VariantTasks, native_wheel: Path | None, debug: bool) -> Editable:
    """Do what the changes since the last run call for. Raise BuildError if the result does not build or import."""
    if not plan.pythons:
        raise InputError(f"The variant {plan.variant} has no python phase.", "Choose another with --variant.")
    environment = _environment_of(plan.pythons[0])
    task = for_debugging(plan.pythons[0]) if debug else _for_developing(plan.pythons[0])
    check = ImportCheck(task)
    parts: list[InstalledHalf] = []

    def renew(step: Step) -> Step:
        action = step.run()
        check.note(action)
        wheel = step.distribution.installed.without_files()
        parts.append(InstalledHalf(wheel.name, wheel.version, action))
        return step

    graph, native = JobGraph(), None
    if plan.native:
        # Without --debug it builds in the tree that `all` keeps.
        native_task = for_debugging(plan.native) if debug and not native_wheel else plan.native
        native = graph.add(Job("native", native_task, lambda task: renew(NativeStep(task, native_wheel))))
    needs = [native] if native else []
    bindings = graph.add(
        Job("python", task, lambda task: renew(BindingsStep(task, native.result if native else None)), needs)
    )

    def finish(_: Task) -> None:
        steps: list[NativeStep | BindingsStep] = [native.result, bindings.result] if native else [bindings.result]
        # The folder lacks its inputs if a run was cut short.
        if any(part.action != "unchanged" for part in parts) or not has_inputs(steps[-1].distribution.installed):
            _renew_overlay(task, [step.distribution for step in steps])
            for step in steps:
                step.distribution.settle_in(step.task, environment)
        check.run(bindings.result.distribution)

    graph.add(Job("load", task, finish, [bindings]))
    with _environment_locked(task):
        graph.run()
    if advice := uv_advice(task.project.source, Path(task.interpreter.executable)):
        task.project.progress.warn(advice)
    installed = bindings.result.distribution.installed
    source, modules = task.project.source, bindings.result.distribution.state.modules
    database = database_path(task)
    return Editable(
        source=source,
        python=task.interpreter.executable,
        parts=parts,
        patched=sorted(source / modules.sources[place] for place in modules.patched),
        compile_commands=database if database.exists() else None,
        resolving_to_checkout=[source / path for path in resolving_to_checkout(installed, modules)],
    )


def _renew_overlay(task: Task, distributions: Sequence[Distribution]) -> None:
    project, bindings = task.project, distributions[-1]
    modules = bindings.state.modules
    live = {*modules.sources.values(), *(path for path in project.snapshot if path.endswith((".md", ".rst", ".pyi")))}
    inputs = {path for one in distributions for path in one.state.inputs_of_binaries} - live
    inputs = (inputs | bindings.state.compiled_modules) & project.snapshot.keys()
    hashes = {path: project.snapshot[path].content for path in inputs if project.snapshot[path].kind != "link"}
    renew_private_folder(bindings.installed, modules, project.source, hashes)


@contextmanager
def _environment_locked(task: Task) -> Iterator[None]:
    """Two runs must not write into one environment, whatever their checkouts and caches."""
    site = site_of(task.interpreter)
    if sys.platform == "win32":
        with FileLock(site.with_name("split-build.lock")):
            yield
    else:
        import fcntl

        # The folder itself is locked, so that no file is left behind.
        folder = os.open(site, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)


def _environment_of(task: Task) -> Path:
    """Raise InputError if the interpreter is in none."""
    python = Path(task.interpreter.executable)
    for folder in python.parents[:2]:
        if (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists():
            return folder
    hint = "Make one with `python -m venv`, and name its interpreter with --python."
    raise InputError(f"{python} is not in a virtual environment.", hint)


def _for_developing(task: Task) -> Task:
    """The bindings get a tree of their own, because they link other libraries than a wheel's do."""
    # Unstripped binaries can be traced to Ninja's outputs. Bytecode would pass for a change of the tree.
    return task.for_purpose(
        "develop-",
        {"SKBUILD_INSTALL_STRIP": "false", "CMAKE_EXPORT_COMPILE_COMMANDS": "ON", "PYTHONDONTWRITEBYTECODE": "1"},
    )
