"""A native wheel from elsewhere, such as last night's or one cut from a release, and whether it fits this source."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.binaries.names import base_name, unhashed
from orchestrator.building import keys
from orchestrator.building.project import Project
from orchestrator.building.task import Task
from orchestrator.cache.inputs import NAME_ONLY, mark_of, source_marks, summary_of
from orchestrator.errors import BadWheelError, InputError
from orchestrator.finish.shipment import Built
from orchestrator.system.files import sha256_of
from orchestrator.verify.targets import host_platform
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.manifest import Manifest
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.native import NativeRef, NativeWheel
from orchestrator.wheels.packages import identifier, is_header
from orchestrator.wheels.paths import folder_of, join
from orchestrator.wheels.read import peek_wheel, read_sound_wheel


def given_native(task: Task, path: Path) -> Built:
    """Read the wheel of --native-wheel. Raise InputError if it does not fit the task's source."""
    wheel = read_sound_wheel(path, task.project.scratch)
    if problem := _misfit(task, wheel):
        hint = "Use one that was built from this source, or build one with `split-build all`."
        raise InputError(f"{path.name} does not fit: {problem}.", hint)
    native = NativeWheel.of(wheel)
    if not native.manifest.sources:
        compared = "its version and its symbols" if task.project.declared_version else "its symbols"
        message = f"{wheel.label} does not record its sources, so only {compared} are compared with this source."
        task.project.progress.warn(message)
        wheel = _for_linking(native, task.project)
    return Built(wheel, sha256_of(path), "given")


def recorded_reads(project: Project, manifest: Manifest) -> set[str]:
    """Return the files that the recipe lists as python-only, and that the wheel's build read all the same."""
    unread = mark_of(NAME_ONLY)
    listed = filter(keys.may_skip_native(project), project.snapshot)
    return {path for path in listed if manifest.sources.get(mark_of(path), unread) != unread}


def completed(raw: Wheel, native: Built, project: Project) -> Wheel:
    """Return the python phase's wheel, with what only a native phase would have made.

    Cutting a release leaves its headers in the thin wheel, and any library that Python opens by path. They are taken
    from that thin wheel, if it lies beside the native one.
    """
    if native.origin != "given" or NativeWheel.of(native.wheel).manifest.sources:
        return raw
    thin = _thin_beside(native.wheel, project)
    if thin is None:
        return raw
    # A patched file cannot be patched again.
    not_wanted = {*raw.files, *thin.links.python_dependent(), *(patch.file for patch in project.recipe.patches)}
    lent = [file for file in thin.files.values() if file.path not in not_wanted and _is_native_output(file)]
    if lent:
        project.progress.say(f"taking {len(lent)} headers and other files of the library from {thin.label}")
    return raw.adding(lent)


def _is_native_output(file: WheelFile) -> bool:
    if file.binary:
        return not file.binary.is_forwarder
    return is_header(file.path) or file.path.endswith((".cmake", ".pc"))


def _thin_beside(native: StoredWheel, project: Project) -> StoredWheel | None:
    start = f"{identifier(project.recipe.project.name)}-{native.version}-".lower()
    for path in sorted(native.path.parent.glob("*.whl")):
        if not path.name.lower().startswith(start):
            continue
        try:
            needed = NativeRef.needed_by(peek_wheel(path))
        except BadWheelError:
            continue  # the user did not name this file
        if needed and needed.is_met_by(native):
            return read_sound_wheel(path, project.scratch)
    return None


def _for_linking(native: NativeWheel[StoredWheel], project: Project) -> StoredWheel:
    """Return a wheel that was cut from a release as a build's environment should have it. Its file stays as it is."""
    wheel = native.wheel
    thin = _thin_beside(wheel, project)
    borrowed = _needed_to_build(thin, native.manifest) if thin else []
    complete = wheel.with_files([*borrowed, *wheel.files.values()])
    # `-lfoo` looks for libfoo.so, but a release may have only libfoo-1a2b3c4d.so.3.1. Each former name gets a link.
    former_names = dict(native.manifest.moved)
    for path, binary in complete.binaries.items():
        if not binary.executable and not binary.is_forwarder:
            plain = re.sub(r"\.so\.[\d.]+$", ".so", unhashed(base_name(path)))
            former_names.setdefault(join(folder_of(path), plain), path)
    return complete.with_manifest(native.manifest.updated(moved=former_names)).stored_at(wheel.path)


def _needed_to_build(thin: Wheel, manifest: Manifest) -> list[WheelFile]:
    """Return the thin wheel's headers and Python-free libraries, at the paths where a build looks for them."""
    library_folder = next(iter(manifest.library_folders), manifest.package)
    bindings = thin.links.python_dependent()
    files = []
    for path, file in thin.files.items():
        _, is_included, header = path.partition("/include/")
        binary = thin.binaries.get(path)
        if is_included:
            files.append(file.moved_to(f"{manifest.package}/include/{header}"))
        elif binary and not (binary.executable or binary.is_forwarder or path in bindings):
            files.append(file.moved_to(join(library_folder, base_name(path))))
    return files


def _misfit(task: Task, wheel: Wheel) -> str | None:
    """Return why the wheel cannot be this source's native wheel, or None if it can."""
    project, manifest = task.project, wheel.manifest
    name = project.recipe.project.name
    if not manifest or manifest.role != "native":
        return "it is not a native wheel that split-build made"
    if canonicalize_name(manifest.project) != canonicalize_name(name):
        return f"it belongs to {manifest.project}, not to {name}"
    if manifest.layout != "libraries":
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
    project = task.project
    inputs = keys.with_reads(project, keys.native_inputs(project, task.job), recorded_reads(project, manifest))
    ours, theirs = source_marks(inputs.files), manifest.sources
    changes = []
    for path in inputs.files:
        mark = mark_of(path)
        if mark not in theirs:
            changes.append(f"{path} is new")
        elif theirs[mark] != ours[mark]:
            changes.append(f"{path} differs")
    if removed := len(theirs.keys() - ours.keys()):
        changes.append(f"{removed} of its source files are not here")
    return changes
