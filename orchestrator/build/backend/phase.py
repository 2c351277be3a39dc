"""Running one phase's build in its tree. This is the step below repair and the cache."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.base import records
from orchestrator.base.errors import BadWheelError, BuildError, InputError
from orchestrator.base.files import empty_folder, remove, scratch_folder
from orchestrator.base.process import Log
from orchestrator.build.backend import keys, native_install
from orchestrator.build.backend.environment import build_requirements, environment_of, open_shell
from orchestrator.build.backend.prefix import wheel_of_prefix
from orchestrator.build.backend.run import Backend, Shell, declared_requirements
from orchestrator.build.backend.sharing import is_sharing, sharing_objects
from orchestrator.build.backend.tracing import Watch, watching
from orchestrator.build.freshness.build_folders import build_folders
from orchestrator.build.freshness.freshness import Evidence, SourceReads
from orchestrator.build.freshness.header_trace import NO_TRACE, HeaderTrace
from orchestrator.build.freshness.key import Inputs
from orchestrator.build.freshness.observation import Observation
from orchestrator.build.freshness.reads import generates_outside, paths_inside
from orchestrator.build.freshness.system_state import SystemState, changed_since
from orchestrator.build.freshness.system_use import FinishedBuild, outside, users_own_programs
from orchestrator.build.planning.commands import phase_commands
from orchestrator.build.planning.task import Task
from orchestrator.build.source.refresh import Refresh
from orchestrator.build.source.trees import Setup
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import identifier
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.host.environments import Environment
from orchestrator.recipe.model import Words
from orchestrator.recipe.variables import unkeyed_variables_in

_ALWAYS_RUN = ("as", "ld")
_TOP_LEVEL_SCRIPT = re.compile(r"[^/]+\.(py|sh|cmake|mk)|CMakeLists\.txt|meson\.build|Makefile")


@dataclass(frozen=True)
class RawBuild:
    """What a phase made, before any repair."""

    wheel: Wheel
    tree: Path
    read: set[str] | None
    """The files of the tree that it did more with than pack. None if it was not traced, and Ninja did not run it."""
    evidence: Evidence
    disturbance: str | None
    """What changed while it was being built. Such a wheel must not be cached."""
    ran: set[str] | None = None
    """The programs and libraries in its environment that it ran or loaded. None if it was not traced."""


class _OverlookedEditError(Exception):
    """A build in a kept tree has made its wheel without an edited file."""


class PhaseBuild:
    """A task's tree and environment. The caller holds the task's lock."""

    def __init__(self, task: Task, native: NativeWheel[StoredWheel] | None = None) -> None:
        self._task, self._project, self._recipe, self._native = task, task.project, task.project.recipe, native
        self._builder = self._recipe.builder(task.spec.phase)
        self._requirements = build_requirements(task, native)
        # Trees that earlier releases left have this name.
        self._system_path = task.paths.beside(".surroundings.json")
        self.tree = task.project.tree(task.paths)

    def run(self) -> RawBuild:
        """Build, keeping from the tree's last build whatever is certain to be current."""
        try:
            return self._run_once()
        except _OverlookedEditError as edit:
            self._project.progress.say(f"the build overlooked the edit of {edit}, so it starts again from nothing")
            self.tree.distrust()
            return self._run_once()

    def _run_once(self) -> RawBuild:
        last = records.load(self._system_path, SystemState) or SystemState()
        if not self._is_warm(last):
            self.clean()
            last = SystemState()
        has_other_answers = self._task.judge.system.changes_in(last)
        with scratch_folder() as folder:
            trace = HeaderTrace(folder)
            shell = self._shell(self._what, self._task.name, trace.placeholders)
            at_least = Refresh.CONFIGURATION if has_other_answers else Refresh.SOURCES
            self.tree.update(self._setup, keys.roles(self._task), shell.env, at_least)
            with self.tree.building():
                watch, wheel = self._traced_build(shell)
                if overlooked := self.tree.overlooked_edits(shell.env):
                    raise _OverlookedEditError(min(overlooked))
                finished = FinishedBuild(
                    wheel=wheel,
                    reads=self.tree.note_results(wheel, shell.env),
                    headers=trace.headers(),
                    build_folders=[*build_folders(self.tree.path), *build_folders(self.tree.build_folder)],
                    log=shell.log.path,
                    env=shell.env,
                    search=self._recipe.repair.search,
                )
                system = self._system_state(finished)
        return self._result(finished, system, self._disturbance(last, system, watch.started_ns))

    def _traced_build(self, shell: Shell) -> tuple[Watch, Wheel]:
        try:
            with sharing_objects(self._task, shell) as compiling, watching(self._task, self.tree, compiling) as watch:
                watch.wheel = self._build(watch.shell)
                return watch, watch.wheel
        except (BuildError, KeyboardInterrupt):
            # The objects that it did make are used again, unless one of these files changes first.
            if self.tree.observation:
                last = records.load(self._system_path, SystemState) or SystemState()
                records.save(self._system_path, last | self.tree.observation.system)
            raise

    def _is_warm(self, last: SystemState) -> bool:
        """Whether the tree was last built with this toolchain, and with the system's files as they are now."""
        if self._project.settings.force or not self.tree.is_built_with(self._setup):
            return False
        return not self._task.judge.system.changes_in(last.without_questions())

    def clean(self) -> None:
        """Remove what builds added. In the python phase this is a step of its own, with the recipe's command."""
        task, command = self._task, self._recipe.clean.command
        if task.spec.phase == "native":
            self.tree.clean()
        else:
            with self._project.progress.step(task.title("clean")):
                if command:
                    self._run_alone(command, "The clean step", f"clean-{task.name}")
                self.tree.clean()
        remove(self._system_path)

    def configure(self, command: Words) -> None:
        spec = self._task.spec
        self.tree.clean()
        self._run_alone(command, f"Configuring the {spec.phase} phase of {spec.variant}", self._task.name)

    def _shell(self, what: str, log_name: str, tracing: Mapping[str, str] = NO_TRACE) -> Shell:
        """Return the shell in which the phase builds. This is cheap if its environment is ready."""
        environment = self._environment(self._task.log(log_name))
        environment.ensure(self._requirements, isolated=self._builder.isolated, afresh=self._project.settings.force)
        if self._native:
            native_install.install_native(self._native, environment)
        return open_shell(self._task, self.tree, environment, self._native, what, tracing)

    @property
    def _what(self) -> str:
        return f"The {self._task.spec.phase} phase" if self._recipe.build.mode == "phases" else "The build"

    @cached_property
    def _setup(self) -> Setup:
        return keys.tree_setup(self._task, self._native, self._requirements, is_sharing(self._task))

    def _environment(self, log: Log) -> Environment:
        return environment_of(self._task, log)

    def _run_alone(self, command: Words, what: str, log_name: str) -> None:
        """Run a command that is no build, and whose leavings no build may trust."""
        shell = self._shell(what, log_name)
        self.tree.update(Setup(), keys.roles(self._task), shell.env)
        with self.tree.building():
            shell.run(command)

    def _build(self, shell: Shell) -> Wheel:
        if self._native and (folder := self._recipe.python.copy_libraries):
            libraries = Path(shell.placeholders["libraries"])
            self.tree.adopt(native_install.copy_libraries(self._native, libraries, self.tree.path / folder))
        commands = phase_commands(self._recipe, self._task.spec.phase)
        if self._task.spec.installs_to_prefix:
            return self._install(shell, commands)
        natives = [self._native.wheel] if self._native else []
        if commands:
            path = shell.wheel_from(commands)
        else:
            path = Backend(shell, self._environment(shell.log), self._builder, natives).build_wheel()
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
        project, native = self._recipe.project, self._recipe.native
        version = self._prefix_version(shell)
        prefix = empty_folder(self._task.paths.prefix)
        for command in commands:
            shell.run(command)
        package = native.package_for(project.package or identifier(project.name))
        library_source = self.tree.path / native.library_source
        return wheel_of_prefix(prefix, package, project.name, version, library_source, self.tree.path)

    def _prefix_version(self, shell: Shell) -> str:
        """An installed library has no version of its own, so it takes the project's."""
        if declared := self._project.declared_version:
            return declared.normal
        if self._task.spec.version:
            return self._task.spec.version
        if self._project.history:
            environment = self._environment(shell.log)
            environment.install(declared_requirements(self._project.source))
            if version := Backend(shell, environment, self._recipe.python, []).version():
                return version
        hint = "Set `project.version-file` in the recipe, or give --set-version."
        raise InputError("An installed library has no version of its own, and the source declares none.", hint)

    @property
    def _seen(self) -> Observation | None:
        """What the tree's builds read, if that is known in full."""
        seen = self.tree.observation
        return seen if seen and not seen.blind_spot else None

    def _system_state(self, finished: FinishedBuild) -> SystemState:
        """Record the system's files and programs that the build used, and the variables that its scripts name."""
        project, probe = self._project, self._task.judge.system
        inside = (project.folder, project.scratch, self.tree.path)
        variables = unkeyed_variables_in(self._scripts(finished))
        if self._seen:
            # The repair bundles these libraries, and a hit of ccache runs no assembler.
            seen = self._seen.system
            known = probe.state_of({*seen.files, *outside(finished.loaded_libraries(), inside)}, _ALWAYS_RUN, variables)
            return known | seen | probe.state_of_places((), seen.noticed, seen.listings)
        commands = [command[0] for command in self._task.spec.commands if command[0].isidentifier()]
        own = users_own_programs(probe.env)
        state = probe.state_of(finished.files_outside(inside), {*_ALWAYS_RUN, *commands, *own}, variables)
        possible = {name: state.programs.pop(name) for name in own.difference(_ALWAYS_RUN, commands)}
        partly_seen = self.tree.observation.system if self.tree.observation else SystemState()
        return partly_seen | state | SystemState(possible_programs=possible)

    def _scripts(self, finished: FinishedBuild) -> str:
        """Return the text of the build's scripts. No trace shows which variables a program reads."""
        configuring = paths_inside(self.tree.path, finished.reads.configuring)
        names = [path for path in self._project.snapshot if path in configuring or _TOP_LEVEL_SCRIPT.fullmatch(path)]
        files = [self.tree.path / name for name in names]
        texts = [file.read_text("utf-8", "replace") for file in files if file.is_file()]
        return "\n".join([*texts, *(" ".join(command) for command in self._task.spec.commands)])

    def _result(self, finished: FinishedBuild, system: SystemState, disturbance: str | None) -> RawBuild:
        task, tree = self._task, self.tree
        if disturbance:
            self._project.progress.warn(f"{disturbance} during the build, so the next run builds this wheel again.")
            tree.distrust()
        else:
            records.save(self._system_path, system)
        read = paths_inside(tree.path, finished.reads.everything) if finished.reads.is_complete else None
        reads = self._source_reads(finished, read, system)
        if self._seen:
            read = self._seen.used | (read or set())
        if is_sharing(task) and generates_outside([tree.path, tree.build_folder], finished.env):
            # ccache makes the paths in dependency files relative. Ninja does not match those to its absolute ones,
            # and would generate a header again without compiling its users.
            tree.distrust()
        evidence = Evidence(system, str(tree.path) if tree.holds_other_files() else None, reads)
        return RawBuild(finished.wheel, tree.path, read, evidence, disturbance, self._seen.ran if self._seen else None)

    def _source_reads(self, finished: FinishedBuild, read: set[str] | None, system: SystemState) -> SourceReads:
        task, is_native = self._task, self._task.spec.phase == "native"
        base = keys.native_inputs(self._project, task.spec) if is_native else Inputs({}, self._project.fingerprints)
        if self._seen:
            return task.judge.seen_reads(base, self._seen, keys.read_by_us(task), keys.listed_by_us(task))
        if not is_native:
            return SourceReads()
        compiled = paths_inside(self.tree.path, finished.compiled_files(self.tree.path))
        return task.judge.listed_reads(base, read, compiled, system)

    def _disturbance(self, last: SystemState, now: SystemState, started_ns: int) -> str | None:
        """Return what changed while the build ran, so that we cannot tell which state of it the build saw."""
        if self.tree.source_changed():
            return "The checkout changed"
        changed = [f"{path} changed" for path in changed_since(now.files, started_ns)] if self._seen else []
        return next(iter([*changed, *self._task.judge.system.changes_in(last.without_questions())]), None)
