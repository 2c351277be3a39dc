"""A native wheel from elsewhere, such as last night's or one cut from a release, and whether it fits this source."""

from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.building import keys
from orchestrator.building.from_release import for_linking
from orchestrator.building.task import Task
from orchestrator.errors import InputError
from orchestrator.finish.shipment import Built
from orchestrator.inputs.key import NAME_ONLY, summary_of
from orchestrator.inputs.marks import differences_from, mark_of
from orchestrator.system.files import sha256_of
from orchestrator.verify.targets import host_platform
from orchestrator.wheels.manifest import Manifest
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.native import NativeWheel
from orchestrator.wheels.pins import is_pinned
from orchestrator.wheels.read import read_sound_wheel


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
    return differences_from(manifest.sources, inputs)
