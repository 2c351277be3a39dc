"""Compiling once in whole mode: in what order the builds run, and what they saved."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from orchestrator.build.backend.compilers import why_no_cache
from orchestrator.build.planning.task import Task, VariantTasks
from orchestrator.formats.wheels.model import Wheel
from orchestrator.payload.compiler.settings import CallRecord
from orchestrator.split.finish.shipment import ObjectCount


def names_its_tree(task: Task, wheel: Wheel) -> bool:
    """Whether a file of the wheel holds the path at which it was built. At another path it would differ."""
    path = os.fsencode(task.paths.tree.parent)
    return any(path in file.read() for file in wheel.files.values())


def warn_if_unshared(plans: Sequence[VariantTasks]) -> None:
    """Warn, before the long wait, that the library will be compiled again and again."""
    for task in [plan.first for plan in plans if plan.first.spec.shares_objects][:1]:
        reason = why_no_cache(task)
        if reason and (len(plans[0].pythons) > 1 or "CCACHE_DISABLE" not in task.spec.env):
            task.project.progress.warn(f"Each Python and each run compiles everything, because {reason}.")


def object_counts(tasks: Iterable[Task]) -> list[ObjectCount]:
    """Say what each Python compiled, and why it reused nothing where that is known. `tasks` are in their order."""
    counts = []
    first: list[CallRecord] | None = None
    for task in tasks:
        variant, python = task.spec.variant, task.interpreter.tag
        calls = task.project.compiler_calls.get((variant, python))
        if calls is None:
            counts.append(ObjectCount(variant, python, 0, 0, "an older Python's wheel serves it"))
        elif reason := why_no_cache(task):
            counts.append(ObjectCount(variant, python, None, 0, reason))
        else:
            counts.append(object_count(variant, python, calls, first))
            first = first or calls
    return counts


def object_count(
    variant: str, python: str, calls: Sequence[CallRecord], first: Sequence[CallRecord] | None
) -> ObjectCount:
    """`first` are the calls of the run's first build, unless this is that one."""
    objects = [call for call in calls if call.source or call.obstacle]
    reused = sum(call.is_reused for call in objects)
    reason = None if reused else _why_none_reused(objects, first)
    return ObjectCount(variant, python, len(objects) - reused, reused, reason)


def _why_none_reused(calls: Sequence[CallRecord], first: Sequence[CallRecord] | None) -> str | None:
    if not calls:
        return "its build ran no compiler from PATH, CC or CXX with -c"
    if first is None:
        return "no earlier build left an object that fits"
    flags_by_name = {PurePath(call.source).name: call.flags for call in first}
    reasons = Counter(_why_compiled(call, flags_by_name.get(PurePath(call.source).name)) for call in calls)
    known = [f"for {count} of them, {reason}" for reason, count in reasons.most_common() if reason]
    return "; ".join(known[:3]) or None


def _why_compiled(call: CallRecord, first_flags: list[str] | None) -> str:
    if call.obstacle:
        return call.obstacle
    if call.reads_python:
        return "it includes Python's headers"
    if first_flags is not None and (differing := {*call.flags} ^ {*first_flags}):
        return f"the flags differ from the first Python's in {' '.join(sorted(differing))}"
    return ""
