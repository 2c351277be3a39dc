"""Tracing a build in its tree, where that can be done."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from orchestrator.base import records
from orchestrator.base.secrets import masker
from orchestrator.build.backend.run import Shell
from orchestrator.build.freshness import strace
from orchestrator.build.freshness.build_folders import ninja_folders
from orchestrator.build.freshness.observation import Observation, TreeTrace
from orchestrator.build.freshness.programs import is_remote_runner
from orchestrator.build.freshness.system_trace import SystemTrace
from orchestrator.build.freshness.trace import Trace
from orchestrator.build.planning.task import Task
from orchestrator.build.source.trees import Tree
from orchestrator.formats.wheels.model import Wheel
from orchestrator.host.cache import OWN_FOLDERS

_COMPILER_VARIABLES = ("CC", "CXX", "CUDACXX", "RUSTC_WRAPPER")


@dataclass
class Watch:
    shell: Shell
    """Its commands are traced, if they can be."""
    started_ns: int = field(default_factory=time.time_ns)
    wheel: Wheel | None = None
    """The caller sets this, once the build has made it."""


def why_untraced(task: Task) -> str | None:
    """Return why the task's build cannot be traced, or None if nothing is known against it."""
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
    if reason := why_untraced(task):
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
    if not task.project.said_untraced:
        task.project.said_untraced.append(reason)
        task.project.progress.warn(
            f"What the build reads cannot be traced, because {reason}. "
            "So every file outside `python-only` counts as an input, and more edits lead to a clean build."
        )
