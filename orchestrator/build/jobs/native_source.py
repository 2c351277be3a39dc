"""Where the native wheel comes from: it is built or cached, given by the user, or reused from an earlier release."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.audit.verify.targets import host_platform
from orchestrator.base.errors import InputError
from orchestrator.base.files import sha256_of
from orchestrator.build.backend import keys
from orchestrator.build.backend.from_release import for_linking
from orchestrator.build.freshness.key import NAME_ONLY, summary_of
from orchestrator.build.freshness.marks import differences_from, mark_of
from orchestrator.build.jobs.native import native_wheel
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import Task
from orchestrator.formats.wheels.manifest import Manifest
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.formats.wheels.write import stage
from orchestrator.split.cutting.reuse import EarlierNatives, as_reused
from orchestrator.split.finish.shipment import Built

# A native wheel from elsewhere, such as last night's or one cut from a release, and whether it fits this source.


def prebuilt_native(task: Task, path: Path) -> Built:
    """Read the wheel of --native-wheel. Raise InputError if it does not fit the task's source."""
    wheel = read_sound_wheel(path, task.project.scratch)
    if problem := _misfit(task, wheel):
        hint = "Use one that was built from this source, or build one with `split-build all`."
        raise InputError(f"{path.name} does not fit: {problem}.", hint)
    native = NativeWheel.given(wheel)
    if not native.manifest.sources:
        compared = "its version and its symbols" if task.project.declared_version else "its symbols"
        message = f"{wheel.label} does not record its sources, so only {compared} are compared with this source."
        task.project.progress.warn(message)
        wheel = for_linking(native, task.project)
    return Built(wheel, sha256_of(path), "given")


def recorded_reads(task: Task, manifest: Manifest) -> set[str]:
    """Return the files that the recipe lists as python-only, and that the wheel's build read all the same."""
    unread = mark_of(NAME_ONLY)
    listed = task.judge.listed_among(task.project.snapshot)
    return {path for path in listed if manifest.sources.get(mark_of(path), unread) != unread}


def _misfit(task: Task, wheel: Wheel) -> str | None:
    """Return why the wheel cannot be this source's native wheel, or None if it can."""
    project, manifest = task.project, wheel.manifest
    name = project.recipe.project.name
    if not manifest or manifest.role != "native":
        return "it is not a native wheel that split-build made"
    if canonicalize_name(manifest.project) != canonicalize_name(name):
        return f"it belongs to {manifest.project}, not to {name}"
    if not is_pinned(wheel):
        return "it was cut with --relocate bindings, so it holds the Python code too"
    if wheel.platform and not wheel.platform.overlaps(host_platform()):
        return f"it is for {wheel.platform}, and this machine is {host_platform()}"
    declared = project.declared_version
    # Where the sources cannot be compared, the version has to stand for them.
    version_matters = project.recipe.project.version_in_libraries or not manifest.sources
    if declared and version_matters and Version(declared.normal).release != Version(wheel.version).release:
        return f"it is version {wheel.version}, and this source is {declared.written}"
    changes = _source_changes(task, manifest) if manifest.sources else []
    return f"it was built from other native sources ({summary_of(changes)})" if changes else None


def _source_changes(task: Task, manifest: Manifest) -> list[str]:
    inputs = task.judge.with_files(keys.native_inputs(task.project, task.spec), recorded_reads(task, manifest))
    return differences_from(manifest.sources, inputs, task.project.size_of)


# Where the native wheel comes from: it is built or cached, given by the user, or reused from an earlier release.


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
