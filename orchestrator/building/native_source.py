"""Where the native wheel comes from: it is built or cached, given by the user, or reused from an earlier release."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from orchestrator.building.native import native_wheel
from orchestrator.building.prebuilt import prebuilt_native
from orchestrator.building.project import SourceProject
from orchestrator.building.task import Task
from orchestrator.cutting.reuse import EarlierNatives, as_reused
from orchestrator.errors import InputError
from orchestrator.finish.shipment import Built
from orchestrator.system.files import sha256_of
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.write import stage


@dataclass(frozen=True)
class PinnedNative:
    """The native wheel that a variant's thin wheels pin, wherever it came from."""

    built: Built
    """What they are built and repaired against."""
    reused: StoredWheel | None = None
    """The earlier release's wheel with the same contents. It is published already, so `built` is not delivered."""

    @property
    def wheel(self) -> StoredWheel:
        """The one that users install."""
        return self.reused or self.built.wheel


@dataclass(frozen=True)
class NativeSource:
    """What the command line allows."""

    may_build: bool = True
    prebuilt: Path | None = None
    """A finished wheel, to use whatever the cache has."""
    earlier: EarlierNatives = field(default_factory=EarlierNatives)
    """Published wheels, to pin if the new one turns out to be the same."""

    @classmethod
    def reusing(cls, paths: Sequence[Path], project: SourceProject) -> "NativeSource":
        """For --reuse-native. Raise InputError if the files of --native-wheel, or the recipe, do not allow it."""
        split = project.recipe.split
        if split.gpu_arch or split.relocate == "bindings":
            message = '--reuse-native goes neither with --gpu-arch nor with `relocate = "bindings"`.'
            raise InputError(message, "Leave one of them out.")
        earlier = EarlierNatives.read(paths, project.scratch)
        if project.recipe_path:
            earlier.check_projects([project.recipe.project.name])
        return cls(earlier=earlier)

    def obtain(self, task: Task, followers: Sequence[Task]) -> PinnedNative:
        """Return the task's native wheel. `followers` are the tasks that will build against it."""
        if self.prebuilt:
            return PinnedNative(prebuilt_native(task, self.prebuilt))
        new = native_wheel(task, self.may_build, followers)
        unchanged = self.earlier.unchanged(new.wheel, task.project.progress)
        if unchanged is None:
            return PinnedNative(new)
        stamped = stage(as_reused(unchanged, new.wheel), task.project.scratch)
        return PinnedNative(replace(new, wheel=stamped, sha256=sha256_of(unchanged.path), origin="given"), unchanged)
