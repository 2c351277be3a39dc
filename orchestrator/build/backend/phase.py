"""Running one phase's build in its tree. This is the step below repair and the cache."""

import shlex
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.base import records
from orchestrator.base.errors import BadWheelError, BuildError, InputError
from orchestrator.base.files import empty_folder, remove
from orchestrator.build.backend import keys, native_install
from orchestrator.build.backend.compilers import folder_of_calls, git_log_of, in_front_of_compilers, recorded_calls
from orchestrator.build.backend.environment import VERSION_PURPOSE, BuildEnvironment, environment_of, fill, open_shell
from orchestrator.build.backend.observing import HarmedError, RawBuild, Witness
from orchestrator.build.backend.prefix import wheel_of_prefix
from orchestrator.build.backend.requirements import declared_requirements
from orchestrator.build.backend.run import Backend, Shell
from orchestrator.build.planning.commands import phase_commands
from orchestrator.build.planning.task import Task
from orchestrator.build.source.git import COMMIT, STATUS, facts_asked
from orchestrator.build.source.trees import Setup
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import identifier
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.host.cache import tree_lock
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.loading import pyproject_table
from orchestrator.recipe.model import Words
from orchestrator.recipe.version import normal_version

# What setuptools answers when nothing gave it a version.
_NO_VERSION = "0.0.0"


class _OverlookedError(Exception):
    """A build in a kept tree has made its wheel without an edited file."""


class PhaseBuild:
    """A task's tree and environment. The caller holds the task's lock."""

    def __init__(
        self, task: Task, native: NativeWheel[StoredWheel] | None = None, outside_folders: Sequence[str] = ()
    ) -> None:
        """`outside_folders` hold the libraries that the native wheel needs, and does not have."""
        self._task, self._project, self._recipe, self._native = task, task.project, task.project.recipe, native
        self._builder = self._recipe.builder(task.spec.phase)
        self._outside_folders = outside_folders
        self._what = "The build" if task.project.is_whole else f"The {task.spec.phase} phase"
        # Asking for the version must not clean the checkout under a build.
        is_apart = task.purpose == VERSION_PURPOSE
        self.tree = task.project.mirror(task.paths) if is_apart else task.project.tree(task.paths)

    def run_plain(self) -> Wheel:
        """Build from a clean tree. Nothing is learnt of what the build reads, because nothing of it is kept."""
        self.clean()
        shell = self._ready(Setup(), self._what, self._task.name)
        with self.tree.building(), in_front_of_compilers(self._task, shell) as compiling:
            wheel = self._build(compiling)
        self._project.compiler_calls[self._task.spec.variant, self._task.interpreter.tag] = recorded_calls(self._task)
        return wheel

    def run(self) -> RawBuild:
        """Build, keeping the tree of the last build if that is certain to give the same."""
        for _ in range(2):
            try:
                return self._run_once()
            except (_OverlookedError, HarmedError) as reason:
                self._project.progress.say(f"starting again from a clean tree, because {reason}")
                self.tree.distrust()
        return self._run_once()

    def _run_once(self) -> RawBuild:
        task, tree = self._task, self.tree
        setup = keys.tree_setup(task, self._native)
        witness = Witness(task, tree)
        reason = witness.why_not_kept() or tree.why_not_kept(setup, keys.roles(task))
        if reason:
            if tree.observation and not self._project.settings.force:
                self._project.progress.say(f"starting from a clean tree, because {reason}")
            self.clean()
        shell = self._ready(setup, self._what, task.name)
        with tree.building():
            with witness.observing(shell) as observed:
                wheel = witness.wheel = self._build(observed)
            if overlooked := tree.overlooked():
                raise _OverlookedError(f"the build did not follow the edit through to {min(overlooked)}")
        return witness.result(wheel)

    def clean(self) -> None:
        """Remove what builds added. In the python phase this is a step of its own, with the recipe's command."""
        task, command = self._task, self._recipe.clean.command
        remove(folder_of_calls(task))
        if task.spec.phase == "native" or (task.is_plain and not command):
            self.tree.clean()
            return
        with self._project.progress.step(task.title("clean")):
            if command:
                with self._alone("The clean step", f"clean-{task.name}") as shell:
                    shell.run(command)
            self.tree.clean()

    def configure(self, command: Words) -> None:
        spec = self._task.spec
        self.tree.clean()
        with self._alone(f"Configuring the {spec.phase} phase of {spec.variant}", self._task.name) as shell:
            shell.run(command)

    def metadata(self) -> tuple[Metadata | None, set[str]]:
        """Ask the project's backend for its name and version. Return those, and the facts that it asked git for."""
        self.tree.clean()
        with self._alone("Asking for the version", self._task.name) as shell:
            environment, builder = self._environment(shell), self._builder
            if self._task.spec.installs_to_prefix:
                # That phase builds a library. The version is the Python project's.
                builder = self._recipe.python
                environment.install(declared_requirements(self._project.source))
            with in_front_of_compilers(self._task, shell) as logging:
                metadata = Backend(logging, environment, builder, []).metadata()
            asked = facts_asked(git_log_of(self._task), self.tree.top)
        return None if metadata is None or metadata.get("Version") == _NO_VERSION else metadata, asked

    def _ready(self, setup: Setup, what: str, log_name: str) -> Shell:
        """Bring the tree and the environment up to date, and return the shell in which the phase builds."""
        task = self._task
        self.tree.update(setup, keys.roles(task))
        environment = environment_of(task, task.log(log_name), self.tree.path)
        fill(environment, task, self._native)
        shell = open_shell(task, self.tree, environment, self._native, what)
        folders = [*self._outside_folders, *native_install.outside_folders(self._recipe, environment)]
        if self._native and folders and sys.platform == "linux":
            # To link a program, GNU ld must find all that its libraries need. Repair took their search paths away.
            flags = [f"-Wl,-rpath-link,{folder}" for folder in dict.fromkeys(folders)]
            return replace(shell, env={**shell.env, "LDFLAGS": f"{shell.env.get('LDFLAGS', '')} {shlex.join(flags)}"})
        return shell

    @contextmanager
    def _alone(self, what: str, log_name: str) -> Iterator[Shell]:
        """Yield a shell for work that is no build, and whose leavings no build may trust."""
        self.tree.distrust()
        shell = self._ready(Setup(), what, log_name)
        with self.tree.building():
            yield shell

    def _environment(self, shell: Shell) -> BuildEnvironment:
        return environment_of(self._task, shell.log, self.tree.path)

    def _build(self, shell: Shell) -> Wheel:
        if self._native and (folder := self._recipe.python.copy_libraries):
            libraries = Path(shell.placeholders["libraries"])
            self.tree.adopt(native_install.copy_libraries(self._native, libraries, self.tree.path / folder))
        commands = phase_commands(self._recipe, self._task.spec.phase)
        wheel = self._install(shell, commands) if self._task.spec.installs_to_prefix else self._wheel(shell, commands)
        self.tree.note_wheel(wheel)
        return wheel

    def _wheel(self, shell: Shell, commands: list[Words]) -> Wheel:
        natives = [self._native.wheel] if self._native else []
        if commands:
            path = shell.wheel_from(commands)
        else:
            path = Backend(shell, self._environment(shell), self._builder, natives).build_wheel()
        try:
            wheel = read_sound_wheel(path, self._project.scratch)
        except BadWheelError as error:
            raise BuildError(f"{self._what} made a bad wheel. {error.message}", log=shell.log.path) from error
        name = self._recipe.project.name
        if self._task.spec.phase == "python" and self._project.recipe_path and wheel.key != canonicalize_name(name):
            hint = f"Correct `project.name`, or make the build honour {self._recipe.build.python_flag}."
            raise BuildError(f"The python phase made {wheel.label}, not a wheel of {name}.", hint)
        return wheel

    def _install(self, shell: Shell, commands: list[Words]) -> Wheel:
        """Run commands that install into a prefix, and make a wheel of what they put there."""
        project, native, declared = self._recipe.project, self._recipe.native, self._project.declared_version
        # An installed library has no version of its own, so it takes the project's.
        version = declared.normal if declared else self._task.spec.version or settled_version(self._task)
        if version is None:
            hint = "Set `project.version-file` in the recipe, or give --set-version."
            raise InputError("An installed library has no version of its own, and the source declares none.", hint)
        prefix = empty_folder(self._task.paths.prefix)
        for command in commands:
            shell.run(command)
        package = native.package_for(project.package or identifier(project.name))
        library_source = self.tree.path / native.library_source
        return wheel_of_prefix(prefix, package, project.name, version, library_source, self.tree.path)


def ask_backend(real_task: Task) -> tuple[Metadata | None, set[str]]:
    """Return what `PhaseBuild.metadata` does. This asks in a tree of its own, because a backend writes files for it."""
    project = real_task.project
    if not any((project.source / name).exists() for name in ("pyproject.toml", "setup.py")):
        return None, set()
    task = real_task.for_purpose(VERSION_PURPOSE)
    with tree_lock(task.paths.tree), project.progress.step(task.title("version")):
        try:
            return PhaseBuild(task).metadata()
        except BuildError:
            return None, set()


@dataclass(frozen=True)
class _SettledVersion:
    inputs: str
    git: dict[str, str]
    version: str | None


def settled_version(task: Task) -> str | None:
    """Return the version that git gives the project, where the native phase's own wheel may not have it.

    That is so if the recipe keeps the commit out of the library. The backend is asked once for each state of git.
    """
    project, settings = task.project, task.project.recipe.project
    is_kept_out = settings.version_env or not (settings.version_in_libraries and settings.commit_in_libraries)
    has_none = task.spec.installs_to_prefix and project.declared_version is None
    if task.spec.version or not (is_kept_out or has_none) or "version" in pyproject_table(project.source, "project"):
        return None
    if project.history is None:
        return None
    is_ignored = matcher(())
    inputs = records.digest(keys.native_inputs(project, task.spec).key, project.declared_version)
    path = task.paths.beside(".version.json")
    last = records.load(path, _SettledVersion)
    if (
        last
        and last.inputs == inputs
        and all(was == project.git_fact(fact, is_ignored) for fact, was in last.git.items())
    ):
        return last.version
    metadata, asked = ask_backend(task)
    version = normal_version(metadata.get("Version") or "") if metadata else None
    facts = {fact: project.git_fact(fact, is_ignored) for fact in asked & {COMMIT, STATUS}}
    records.save(path, _SettledVersion(inputs, facts, version))
    return version
