"""Learning what a build uses: from its trace, or else from the record of its compiler calls."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from orchestrator.base import records
from orchestrator.base.files import remove, sha256_of
from orchestrator.base.secrets import masker
from orchestrator.build.backend import keys
from orchestrator.build.backend.compilers import git_log_of, in_front_of_compilers, recorded_calls
from orchestrator.build.backend.run import Shell
from orchestrator.build.freshness import strace
from orchestrator.build.freshness.freshness import Evidence, SourceReads
from orchestrator.build.freshness.key import Inputs
from orchestrator.build.freshness.observation import Observation, TreeNames, TreeTrace
from orchestrator.build.freshness.system_state import SystemState, changed_since
from orchestrator.build.freshness.system_trace import SystemTrace
from orchestrator.build.freshness.trace import Trace, is_remote_runner
from orchestrator.build.freshness.untraced import RecordedCalls, libraries_loaded_by, outside, users_own_programs
from orchestrator.build.planning.task import Task
from orchestrator.build.source.git import COMMIT, STATUS, TRACKED_FILES, facts_asked
from orchestrator.build.source.trees import Tree, files_at
from orchestrator.formats.wheels.model import Wheel
from orchestrator.host.cache import OWN_FOLDERS
from orchestrator.recipe.variables import unkeyed_variables_in

_ALWAYS_RUN = ("as", "ld")
_COMPILER_VARIABLES = ("CC", "CXX", "CUDACXX", "RUSTC_WRAPPER")
_SCRIPT = re.compile(r"[^/]+\.(py|sh|mk)|Makefile|(.*/)?(CMakeLists\.txt|meson\.build|[^/]+\.cmake)")
_NAMES_A_COMMIT = re.compile(r"/\.git/(HEAD|packed-refs|refs/|logs/)")
_HARM = "it runs a sanitizer or a debugger, which cannot work under strace"


@dataclass(frozen=True)
class RawBuild:
    """What a phase made, before any repair."""

    wheel: Wheel
    tree: Path
    read: set[str] | None
    """The source files that it did more with than pack. If it was not traced, those that compilers read, or None."""
    evidence: Evidence
    disturbance: str | None
    """What changed while it was being built. Such a wheel must not be cached."""
    ran: set[str] | None = None
    """The programs and libraries in its environment that it ran or loaded. None if it was not traced."""


class HarmedError(Exception):
    """The trace may have changed what the build did. It has to run again without."""


class Witness:
    """Sees one build of a tree."""

    def __init__(self, task: Task, tree: Tree) -> None:
        self._task, self._project, self._tree = task, task.project, tree
        self._probe = task.judge.system
        folders = (tree.top, tree.build_folder, task.paths.environment, task.paths.prefix)
        self._own_folders = tuple(os.path.join(folder, "") for folder in folders)
        self._names = TreeNames(tree.path, self._own_folders)
        self._obstacle_path = task.paths.beside(".untraceable")
        """Says why the last trace was of no use, so that the next build does not try in vain."""
        self._started_ns = 0
        self._env: dict[str, str] = {}
        self._git = SystemState()
        self.wheel: Wheel | None = None
        """The caller sets this, once the build has made it."""

    def why_not_kept(self) -> str | None:
        """Return what outside the tree calls for a clean one, or None."""
        if self._project.settings.force:
            remove(self._obstacle_path)
            return "of --force"
        seen = self._tree.observation
        return self.why_untraced() or next(iter(self._probe.changes_in(seen.system) if seen else ()), None)

    @contextmanager
    def observing(self, shell: Shell) -> Iterator[Shell]:
        """Yield the shell in which to build. The tree is told what was seen even if that fails, as its objects stay."""
        self._started_ns, self._env = time.time_ns(), dict(shell.env)
        reason = self.why_untraced()
        trace = None if reason else Trace(self._own_folders)
        if reason:
            self._say_once(reason)
        try:
            with in_front_of_compilers(self._task, shell, records_reads=trace is None) as compiling:
                yield replace(compiling, trace=trace)
        except Exception:
            self._note(trace, has_failed=True)
            raise
        self._note(trace, has_failed=False)

    def result(self, wheel: Wheel) -> RawBuild:
        """Return the build's wheel, with all that it is known to depend on."""
        task, tree, seen = self._task, self._tree, self._tree.observation
        base = keys.native_inputs(self._project, task.spec) if task.spec.phase == "native" else None
        read: set[str] | None
        ran: set[str] | None
        if seen and not seen.blind_spot:
            system = self._state_after(wheel, seen.system, ())
            inputs = base or Inputs({}, self._project.fingerprints)
            reads = task.judge.seen_reads(inputs, seen, keys.read_by_us(task), keys.listed_by_us(task))
            read, ran = seen.used, seen.ran
        else:
            calls = RecordedCalls(recorded_calls(task), self._env)
            system = self._state_after(wheel, self._untraced_state(calls, seen), calls.link_folders)
            compiled = self._sources_compiled(calls) | (seen.used if seen else set())
            is_all = calls.explains(self._files_made())
            reads = task.judge.listed_reads(base, compiled, is_all, system) if base else SourceReads()
            read, ran = compiled if is_all else None, None
        disturbance = self._disturbance(system)
        if disturbance:
            self._project.progress.warn(f"{disturbance} during the build, so the next run builds this wheel again.")
            tree.distrust()
        evidence = Evidence(system, str(tree.path) if tree.holds_other_files() else None, reads)
        return RawBuild(wheel, tree.path, read, evidence, disturbance, ran)

    def why_untraced(self) -> str | None:
        env = self._task.spec.env
        wrappers = [value for name, value in env.items() if name in _COMPILER_VARIABLES or name.endswith("_LAUNCHER")]
        # A server that starts under strace cannot outlive the build, so such a build is not even tried.
        if runner := next(filter(is_remote_runner, re.split(r"[\s;]", " ".join(wrappers))), None):
            return f"{runner} compiles in another process"
        return strace.why_unavailable(env) or records.load(self._obstacle_path, str)

    def _note(self, trace: Trace | None, has_failed: bool) -> None:
        """Raise HarmedError if the build must run again without a trace."""
        log = git_log_of(self._task)
        is_unlogged = trace and not log.exists() and any(os.path.basename(path) == "git" for path in trace.run)
        asked = {COMMIT, STATUS, TRACKED_FILES} if is_unlogged else facts_asked(log, self._tree.top)
        # CMake modules and libraries read git's files by themselves.
        if trace and any(_NAMES_A_COMMIT.search(read.path) for read in trace.reads if read.program != "git"):
            asked.add(COMMIT)
        self._git = SystemState(git={fact: self._task.git_fact(fact) for fact in asked})
        if trace is None:
            return
        if trace.was_harmed:
            records.save(self._obstacle_path, _HARM)
            raise HarmedError(_HARM)
        seen = self._observation(trace, has_failed)
        self._tree.note_observation(seen)
        if seen.blind_spot:
            self._say_once(seen.blind_spot)

    def _observation(self, trace: Trace, has_failed: bool) -> Observation:
        project, wheel = self._project, self.wheel
        digests = {file.digest for file in (*wheel.files.values(), *wheel.info.values())} if wheel else ()
        packed = {path for path, file in project.snapshot.items() if file.wheel_digest in digests}
        system = SystemTrace(trace, self._ours, self._probe, self._started_ns).state() | self._git
        description = wheel.metadata.body if wheel else ""
        in_tree = TreeTrace(trace, self._names, project.snapshot, packed, description, has_failed, self._started_ns)
        seen = in_tree.observation(system)
        paths = records.encode([*seen.sought, *seen.noticed, *seen.readers, *seen.outputs, *system.paths]).decode()
        if masker(self._env)(paths) != paths:
            return Observation(blind_spot="it uses a path that holds a secret, which we do not keep")
        return seen

    @property
    def _ours(self) -> list[Path]:
        cache = self._project.settings.cache_dir
        return [self._tree.path, self._tree.top / ".git", *(cache / name for name in OWN_FOLDERS)]

    def _state_after(self, wheel: Wheel, used: SystemState, link_folders: Sequence[str]) -> SystemState:
        """Return the present state of what the build used, of what repair will bundle, and of what it may have read."""
        project = self._project
        bundled = libraries_loaded_by(wheel, self._env, [*project.recipe.repair.search, *link_folders])
        # No trace shows which variables a program reads.
        seen = self._tree.observation
        names = [path for path in project.snapshot if _SCRIPT.fullmatch(path) and (not seen or path in seen.readers)]
        scripts = [
            (project.source / name).read_text("utf-8", "replace") for name in names if (project.source / name).is_file()
        ]
        variables = unkeyed_variables_in("\n".join([*scripts, *map(" ".join, self._task.spec.commands)]))
        # A reused object needs no assembler.
        known = self._probe.state_of({*used.files, *outside(bundled, self._ours)}, _ALWAYS_RUN, variables)
        return known | used | self._probe.state_of_places((), used.noticed, used.listings) | self._git

    def _untraced_state(self, calls: RecordedCalls, partly_seen: Observation | None) -> SystemState:
        commands = [command[0] for command in self._task.spec.commands if command[0].isidentifier()]
        own = users_own_programs(self._probe.env)
        state = self._probe.state_of(outside(calls.places_used(), self._ours), {*commands, *own}, ())
        possible = {name: state.programs.pop(name) for name in own.difference(commands)}
        return (partly_seen.system if partly_seen else SystemState()) | state | SystemState(possible_programs=possible)

    def _sources_compiled(self, calls: RecordedCalls) -> set[str]:
        """Return the source files that compilers read, as they lie or as copies."""
        snapshot = self._project.snapshot
        names = self._names.of([*calls.files, *map(os.path.realpath, calls.files)])
        made = (Path(self._names.path_of(name)) for name in names - snapshot.keys() if ".env/" not in name)
        copies = {sha256_of(path) for path in made if path.is_file()}
        return {path for path, file in snapshot.items() if path in names or (file.size and file.content in copies)}

    def _files_made(self) -> Iterator[Path]:
        for file in (*files_at(self._tree.path), *files_at(self._tree.build_folder)):
            if self._names.name_of(str(file)) not in self._project.snapshot and "CompilerId" not in str(file):
                yield file

    def _disturbance(self, system: SystemState) -> str | None:
        """Return what changed while the build ran, so that we cannot tell which state of it the build saw."""
        if self._tree.source_changed():
            return "The checkout changed"
        changed = [f"{path} changed" for path in changed_since(system.files, self._started_ns)]
        return next(iter([*changed, *self._probe.changes_in(SystemState(system.files, system.programs))]), None)

    def _say_once(self, reason: str) -> None:
        if not self._project.said_untraced:
            self._project.said_untraced.append(reason)
            self._project.progress.warn(
                f"What the build reads cannot be traced, because {reason}. "
                "So every file outside `python-only` counts as an input, and each build starts from a clean tree."
            )
