"""Compiling once in whole mode: which builds share objects, in what order they run, and what they saved."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from orchestrator.base import records
from orchestrator.base.files import empty_folder, remove
from orchestrator.build.backend import keys
from orchestrator.build.backend.ccache import CachingCompilers, why_unusable
from orchestrator.build.backend.run import Shell
from orchestrator.build.freshness.header_trace import gcc_trace_variable
from orchestrator.build.planning.task import Task, VariantTasks
from orchestrator.host.cache import use_objects
from orchestrator.host.environments import installed_versions
from orchestrator.host.interpreters import compiler_settings
from orchestrator.split.finish.shipment import ObjectCount


def why_not_shared(task: Task) -> str | None:
    """Return why a whole build compiles everything for itself, or None if it shares objects."""
    if launcher := task.project.recipe.build.launcher:
        return f"`build.launcher` leaves that to {launcher}"
    if "$" in str(task.paths.tree):
        return "ccache cannot use a cache folder with `$` in its path"
    return why_unusable(task.spec.env)


def is_sharing(task: Task) -> bool:
    return task.spec.shares_objects and why_not_shared(task) is None


@contextmanager
def sharing_objects(task: Task, shell: Shell) -> Iterator[Shell]:
    """Yield the shell in which to build, and count the objects afterwards. It is `shell` if the task shares none."""
    project, paths = task.project, task.paths
    if not is_sharing(task):
        yield shell
        if project.recipe.build.mode == "whole":
            project.object_counts[paths.tree] = _count(task, None, 0, why_not_shared(task))
        return
    objects = use_objects(project.settings.cache_dir, project.recipe.project.name)
    compilers = CachingCompilers(paths.beside(".cc"), objects, _namespace(task), paths.tree.parent)
    # A build in a temporary folder must find the source by the same relative path for each Python.
    temporary = empty_folder(paths.beside(".tmp"))
    env = {**gcc_trace_variable(shell.placeholders), **shell.env, "TMPDIR": str(temporary)}
    try:
        yield replace(shell, env=compilers.install(env, compiler_settings(task.interpreter.executable).names))
    finally:
        remove(temporary)
    use = compilers.use()
    project.object_counts[paths.tree] = _count(task, use.compiled, use.reused)
    if use.remote_failed:
        project.progress.warn("ccache could not use CCACHE_REMOTE_STORAGE, so the build went on without it.")


def _namespace(task: Task) -> str:
    """Objects serve only builds of the same sources with the same tools, whatever ccache may overlook."""
    assembler = task.judge.system.state_of((), ["as"], ()).programs
    # --force believes no earlier run, and the Pythons of this one still share.
    run = task.project.scratch.name if task.project.settings.force else None
    return records.digest(keys.key_for_any_python(task), assembler, run)


def goes_after(task: Task, earlier: Sequence[Task]) -> list[Task]:
    """Return those of the earlier tasks whose objects this one waits for. Builds that start together all miss.

    All wait for the first, because CMake and Meson compile alike for every Python. setuptools passes each Python's
    own flags, so a task also waits for the first that has the same.
    """
    if not earlier or not is_sharing(task):
        return []
    alike = [other for other in earlier[1:] if _flags(other) == _flags(task) != _flags(earlier[0])]
    return [earlier[0], *alike[:1]]


def _flags(task: Task) -> list[str]:
    return compiler_settings(task.interpreter.executable).flags


def warn_if_unshared(plans: Sequence[VariantTasks]) -> None:
    """Warn, before the long wait, that the library will compile for each Python."""
    tasks = [plan.first for plan in plans if len(plan.pythons) > 1 and plan.first.spec.shares_objects]
    if tasks and (reason := why_not_shared(tasks[0])):
        tasks[0].project.progress.warn(f"Each Python compiles everything, because {reason}.")


def object_counts(tasks: Iterable[Task]) -> list[ObjectCount]:
    """Say what each Python compiled, and why it reused nothing where that is so. `tasks` are in their order."""
    counts = []
    compiled_before: list[Task] = []
    for task in tasks:
        count = task.project.object_counts.get(task.paths.tree) or _count(task, 0, 0, "its wheel needed no build")
        if count.reused == 0 and not count.why_none_reused:
            count = replace(count, why_none_reused=_why_none_reused(task, count, compiled_before))
        if count.compiled or count.reused:
            compiled_before.append(task)
        counts.append(count)
    return counts


def _count(task: Task, compiled: int | None, reused: int, why_none_reused: str | None = None) -> ObjectCount:
    return ObjectCount(task.spec.variant, task.interpreter.tag, compiled, reused, why_none_reused)


def _why_none_reused(task: Task, count: ObjectCount, compiled_before: Sequence[Task]) -> str:
    if not count.compiled:
        return "its build ran no C or C++ compiler from PATH, CC or CXX"
    if not compiled_before:
        return "no earlier build of these sources left an object that fits"
    alike = [other for other in compiled_before if _flags(other) == _flags(task)]
    nearest = (alike or compiled_before)[-1]
    differences = " and in ".join(_differences(task, nearest))
    if differences:
        return f"its build differs from that for {nearest.interpreter.tag} in {differences}"
    return "each object depends on Python's headers or on a path of its own, or is one that ccache cannot keep"


def _differences(task: Task, other: Task) -> Iterator[str]:
    """Yield what is known to differ. Which of these reached the compiler is not known."""
    ours, theirs = (installed_versions(one.paths.environment) for one in (task, other))
    if tools := [f"{name} {ours[name]}" for name in sorted(ours.keys() & theirs.keys()) if ours[name] != theirs[name]]:
        yield f"the versions of its build requirements ({', '.join(tools)})"
    if flags := sorted(map(os.path.basename, {*_flags(task)} ^ {*_flags(other)})):
        yield f"the flags that setuptools passes to a compiler ({' '.join(flags)})"
