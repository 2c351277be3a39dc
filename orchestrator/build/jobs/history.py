"""What earlier builds read, which says where to look in the cache, and why a job builds again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from orchestrator.base import records
from orchestrator.build.freshness.freshness import Evidence, SourceReads
from orchestrator.build.freshness.key import Inputs, summary_of
from orchestrator.build.planning.task import Task
from orchestrator.host.cache import CachedWheel

_SUFFIX = ".last-run.json"
_KIND = "reads"
_RECENT = 12
"""Each branch that was built lately may have read other files."""


class BuildNotes(msgspec.Struct, frozen=True):
    """What the cache keeps with a wheel."""

    evidence: Evidence = msgspec.field(name="provenance")


Notes = TypeVar("Notes", bound=BuildNotes)


class LastRun(msgspec.Struct, frozen=True):
    inputs: Inputs
    reads: SourceReads


@dataclass(frozen=True)
class CacheAnswer(Generic[Notes]):
    inputs: Inputs
    hit: CachedWheel[Notes] | None = None
    objections: Sequence[str] = ()
    """Why a wheel that was built from the same source will not do."""
    last: LastRun | None = None

    def remember_use(self, task: Task) -> None:
        """Note that this run of the task gives the wheel that was found, unless the last run gave it too."""
        if self.hit and self.last != LastRun(self.inputs, self.hit.notes.evidence.reads):
            remember(task, self.inputs, self.hit.notes.evidence.reads)


def last_run(task: Task) -> LastRun | None:
    return records.load(task.paths.beside(_SUFFIX), LastRun)


def remember(task: Task, inputs: Inputs, reads: SourceReads) -> None:
    records.save(task.paths.beside(_SUFFIX), LastRun(inputs, reads))


def store_reads(task: Task, base: Inputs, reads: SourceReads) -> None:
    """Note what a build with the inputs `base` read: for this very source, and among the recent ones."""
    store, name, label = task.project.store, records.digest(reads), f"{task.project.recipe.project.name} {task.name}"
    recent = [other for other in store.get(_KIND, _recent_key(task, base), list[str]) or () if other != name]
    store.put(_KIND, name, label, reads)
    store.put(_KIND, base.key, label, [name])
    store.put(_KIND, _recent_key(task, base), label, [name, *recent][:_RECENT])


def cached_wheel(task: Task, kind: str, base: Inputs, seen_by_build: Inputs, form: type[Notes]) -> CacheAnswer[Notes]:
    """Look for a current wheel with the inputs `base`, among the builds whose reads were stored for `seen_by_build`."""
    objections: list[str] = []
    last = last_run(task)
    for reads in _likely_reads(task, last, seen_by_build):
        inputs = task.judge.inputs_by(reads, base)
        hit = task.project.store.get_wheel(kind, inputs.key, form)
        if hit is None:
            continue
        # Two builds may have the same inputs, and have looked for different files that were not there.
        own_inputs = (
            inputs if hit.notes.evidence.reads == reads else task.judge.inputs_by(hit.notes.evidence.reads, base)
        )
        objections = own_inputs.changes_since(inputs) or task.judge.objections_to(hit.notes.evidence, inputs)
        if not objections:
            return CacheAnswer(inputs, hit, last=last)
    return CacheAnswer(base, objections=objections)


def _likely_reads(task: Task, last: LastRun | None, base: Inputs) -> Iterator[SourceReads]:
    """Yield what earlier builds read, the likeliest first. Each gives one key to try."""
    store = task.project.store
    if last:
        yield last.reads
    tried = {records.digest(last.reads)} if last else set()
    # Another machine's build of this very source is found even if our own list of recent ones lacks it.
    for key in (base.key, _recent_key(task, base)):
        for name in store.get(_KIND, key, list[str]) or ():
            if name not in tried and (reads := store.get(_KIND, name, SourceReads)):
                tried.add(name)
                yield reads


def _recent_key(task: Task, base: Inputs) -> str:
    return records.digest("recent", task.spec.phase, base.facts)


def why_rebuilt(task: Task, base: Inputs, objections: Sequence[str]) -> str:
    """Finish the sentence "building because". `objections` are those to a cached wheel with these inputs."""
    last = last_run(task)
    changes = task.judge.inputs_by(last.reads, base).changes_since(last.inputs) if last else []
    if task.project.settings.force and last and not changes:
        return "of --force"
    if reasons := [*objections, *changes]:
        return summary_of(reasons)
    return "the cache no longer has it" if last else "it has not been built here before"
