"""A native wheel from elsewhere, such as last night's, and whether it fits this source."""

from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.building import keys
from orchestrator.building.phase import Task
from orchestrator.building.project import Project
from orchestrator.cache.inputs import mark_of, source_marks, summary_of
from orchestrator.errors import InputError
from orchestrator.finish.shipment import Built
from orchestrator.system.files import sha256_of
from orchestrator.verify.targets import host_platform
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.read import read_sound_wheel


def given_native(task: Task, path: Path) -> Built:
    wheel = read_sound_wheel(path, task.project.scratch)
    if problem := _misfit(task, wheel):
        hint = "Use one that was built from this source, or build one with `split-build all`."
        raise InputError(f"{path.name} does not fit: {problem}.", hint)
    return Built(wheel, sha256_of(path), "given")


def completed(raw: Wheel, native: Built, project: Project) -> Wheel:
    """Return the python phase's wheel, with what only a native phase would have made."""
    return raw


def _misfit(task: Task, wheel: Wheel) -> str | None:
    project, manifest = task.project, wheel.manifest
    name = project.recipe.project.name
    if not manifest or manifest.role != "native":
        return "it is not a native wheel that split-build made"
    if canonicalize_name(manifest.project) != canonicalize_name(name):
        return f"it belongs to {manifest.project}, not to {name}"
    if wheel.platform and not wheel.platform.overlaps(host_platform()):
        return f"it is for {wheel.platform}, and this machine is {host_platform()}"
    declared = project.declared_version
    if (
        declared
        and project.recipe.project.version_in_libraries
        and Version(declared[1]).release != Version(wheel.version).release
    ):
        return f"it is version {wheel.version}, and this source is {declared[1]}"
    if not manifest.sources:
        project.progress.warn(f"{wheel.label} does not record its sources, so only its symbols can be checked.")
        return None
    # Listed files that its build read are recorded by content, like any other input.
    unread = mark_of("shared")
    read = [
        path
        for path in filter(keys.may_skip_native(project), project.snapshot)
        if manifest.sources.get(mark_of(path), unread) != unread
    ]
    files = keys.with_reads(project, keys.native_inputs(project, task.job), read).files
    ours = source_marks(files)
    changes = [
        f"{path} {'differs' if mark_of(path) in manifest.sources else 'is new'}"
        for path in files
        if manifest.sources.get(mark_of(path)) != ours[mark_of(path)]
    ]
    if removed := len(manifest.sources.keys() - ours.keys()):
        changes.append(f"{removed} of its source files are not here")
    return f"it was built from other native sources ({summary_of(changes)})" if changes else None
