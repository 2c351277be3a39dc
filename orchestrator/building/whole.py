"""`mode = "whole"`: cutting the ordinary wheels that were built."""

from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.building.native_source import PinnedNative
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


def cut_whole_wheels(
    task: Task, wholes: Sequence[Built], earlier: EarlierNatives
) -> tuple[PinnedNative, list[CutWheel]]:
    """Return the native wheel, and a thin wheel for each of `wholes`.

    There are no thin wheels if the variant wants none, or if nothing in the project depends on Python.
    """
    # Imported late: a build in two phases cuts nothing, and its start-up time counts.
    from orchestrator.cutting.splitting import split_built

    project = task.project

    def stored(wheel: Wheel, index: int) -> CutWheel:
        staged, whole = stage(wheel, project.scratch), wholes[index]
        return CutWheel(staged, sha256_of(staged.path), whole.origin, whole.seconds, unsplit=unsplit[index])

    with project.progress.step("split"):
        unsplit = [read_sound_wheel(built.path, project.scratch) for built in wholes]
        first, *thins = split_built(
            unsplit, project.recipe, project.scratch, lambda native: earlier.unchanged(native, project.progress)
        )
        if isinstance(first, StoredWheel) and first in earlier.wheels:
            native = PinnedNative(Built(first, sha256_of(first.path), "given"), reused=first)
        else:
            native = PinnedNative(stored(first, 0))
        if "python" not in variants_of(project.recipe)[task.spec.variant].phases:
            return native, []
        return native, [stored(thin, index) for index, thin in enumerate(thins)]
