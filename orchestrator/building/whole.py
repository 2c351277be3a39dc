"""`mode = "whole"`: ordinary wheels are built, and then cut."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.building.pythons import oldest_first, python_wheels, wheel_for
from orchestrator.building.reuse import Reused
from orchestrator.building.task import Task
from orchestrator.cutting.reuse import EarlierNatives
from orchestrator.finish.shipment import Built
from orchestrator.recipe.variants import variants_of
from orchestrator.system.files import sha256_of
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.read import read_sound_wheel
from orchestrator.wheels.write import stage


@dataclass(frozen=True, kw_only=True)
class CutWheel(Built):
    unsplit: StoredWheel
    """The wheel that it was cut from, with which verification compares it."""


def build_whole(
    tasks: Sequence[Task], wholes: Sequence[Built] | None = None, earlier: EarlierNatives | None = None
) -> tuple[Built, list[Built]]:
    """Return the native wheel, and a thin wheel for each task. `wholes`, one a task, are built unless given.

    There are no thin wheels if the variant wants none, or if nothing in the project depends on Python.
    """
    # Imported late: a build in two phases cuts nothing, and its start-up time counts.
    from orchestrator.cutting.splitting import split_built

    project = tasks[0].project
    whole_of = dict(zip((task.name for task in tasks), wholes or python_wheels(tasks, None), strict=True))
    distinct: list[Built] = []
    for task in oldest_first(tasks):
        whole_of[task.name] = wheel_for(task, distinct) or whole_of[task.name]
        if whole_of[task.name] not in distinct:
            distinct.append(whole_of[task.name])

    def stored(wheel: Wheel, index: int) -> Built:
        staged, whole = stage(wheel, project.scratch), distinct[index]
        return CutWheel(staged, sha256_of(staged.path), whole.origin, whole.seconds, unsplit=unsplit[index])

    def find_earlier(native: Wheel) -> StoredWheel | None:
        return earlier.unchanged(native, project.progress) if earlier else None

    with project.progress.step("split"):
        unsplit = [read_sound_wheel(built.path, project.scratch) for built in distinct]
        first, *thins = split_built(unsplit, project.recipe, project.scratch, find_earlier)
        if earlier and isinstance(first, StoredWheel) and first in earlier.wheels:
            native: Built = Reused(first, sha256_of(first.path), "given", earlier=first)
        else:
            native = stored(first, 0)
        if not thins or "python" not in variants_of(project.recipe)[tasks[0].job.variant].phases:
            return native, []
        cut = [stored(thin, index) for index, thin in enumerate(thins)]
    return native, [cut[distinct.index(whole_of[task.name])] for task in tasks]
