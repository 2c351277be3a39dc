"""Watching a build in its tree, where that can be done."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from orchestrator.building.backend import Shell
from orchestrator.building.task import Task
from orchestrator.cache.folder import OWN_FOLDERS
from orchestrator.inputs import strace
from orchestrator.inputs.build_folders import ninja_folders
from orchestrator.inputs.observation import Observation, TreeTrace
from orchestrator.inputs.programs import is_remote_runner
from orchestrator.inputs.system_trace import SystemTrace
from orchestrator.inputs.trace import Trace
from orchestrator.source.trees import Tree
from orchestrator.system import records
from orchestrator.system.secrets import masker
from orchestrator.wheels.model import Wheel

_COMPILER_VARIABLES = ("CC", "CXX", "CUDACXX", "RUSTC_WRAPPER")


@dataclass
class Watch:
    shell: Shell
    """Its commands are traced, if they can be."""
    started_ns: int = field(default_factory=time.time_ns)
    wheel: Wheel | None = None
    """The caller sets this, once the build has made it."""


def why_unwatched(task: Task) -> str | None:
    """Return why the task's build cannot be watched, or None if nothing is known against it."""
    env = task.spec.env
    wrappers = [value for name, value in env.items() if name in _COMPILER_VARIABLES or name.endswith("_LAUNCHER")]
    words = [word for value in (task.project.recipe.build.launcher or "", *wrappers) for word in value.split()]
    # A server that starts under strace cannot outlive the build, so such a build is not even tried.
    if runner := next(filter(is_remote_runner, words), None):
        return f"{runner} compiles in another process"
    return strace.why_unavailable(env)


@contextmanager
def watching(task: Task, tree: Tree, shell: Shell) -> Iterator[Watch]:
    """Build inside this. The tree is told what was seen even if the build fails, because its objects stay."""
    if reason := why_unwatched(task):
        _say_once(task, reason)
        yield Watch(shell)
        return
    trace = Trace()
    watch = Watch(replace(shell, trace=trace))
    try:
        yield watch
    finally:
        seen = _observation(task, tree, trace, watch)
        tree.note_observation(seen)
        if seen.blind_spot:
            _say_once(task, seen.blind_spot)


def _observation(task: Task, tree: Tree, trace: Trace, watch: Watch) -> Observation:
    project = task.project
    digests = {file.digest for file in (*watch.wheel.files.values(), *watch.wheel.info.values())} if watch.wheel else ()
    packed = {path for path, file in project.snapshot.items() if file.wheel_digest in digests}
    ninjas = set(map(str, ninja_folders([tree.path, tree.build_folder])))
    ours = [tree.path, project.scratch, *(project.settings.cache_dir / name for name in OWN_FOLDERS)]
    system = SystemTrace(trace, ours, task.judge.system).state()
    description = watch.wheel.metadata.body if watch.wheel else ""
    seen = TreeTrace(trace, tree.path, project.snapshot, packed, description, ninjas, watch.started_ns).observation(
        system
    )
    paths = records.encode([*seen.sought, *seen.noticed, *seen.scripts_output, *system.paths]).decode()
    if masker(watch.shell.env)(paths) != paths:
        return Observation(blind_spot="it uses a path that holds a secret, which we do not keep")
    return seen


def _say_once(task: Task, reason: str) -> None:
    if not task.project.said_unwatched:
        task.project.said_unwatched.append(reason)
        task.project.progress.warn(
            f"What the build reads cannot be watched, because {reason}. "
            "So every file outside `python-only` counts as an input, and more edits lead to a clean build."
        )
