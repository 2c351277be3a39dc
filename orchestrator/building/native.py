"""The native step: from the cache if its inputs are unchanged, else built and repaired."""

import time
from dataclasses import replace

import msgspec

from orchestrator.binaries.names import base_name
from orchestrator.building import keys
from orchestrator.building.history import last_inputs, remember, why_rebuilt
from orchestrator.building.phase import Task, Workshop
from orchestrator.cache.inputs import Inputs, source_marks
from orchestrator.cutting.phases import native_of_phase
from orchestrator.errors import InputError
from orchestrator.finish.shipment import Built
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.version import normal_version
from orchestrator.repair.package import with_version
from orchestrator.system.files import sha256_of
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.read import peek_wheel
from orchestrator.wheels.record import encode_digest
from orchestrator.wheels.write import stage


class _Facts(msgspec.Struct):
    declared: str | None
    """The version that the source declared when this was built."""


def native_wheel(task: Task, may_build: bool) -> Built:
    project = task.project
    with project.progress.step(task.title("native")):
        started = time.monotonic()
        base = keys.native_inputs(project, task.job)
        built = None if project.settings.force and may_build else _cached(task, base)
        if built is None and not may_build:
            hint = "Run `split-build all`, or give a finished native wheel with --native-wheel."
            raise InputError(f"There is no native wheel for this source: {_why(task, base)}.", hint)
        if built is None:
            with project.locked(task.path):
                # Another run may have built it while we waited.
                built = (None if project.settings.force else _cached(task, base)) or _build(task, base)
        return replace(built, seconds=time.monotonic() - started)


def _cached(task: Task, base: Inputs) -> Built | None:
    store = task.project.store
    reads = store.get("reads", base.key)
    if reads is None:
        return None
    inputs = keys.with_reads(task.project, base, msgspec.json.decode(reads.entry.data, type=list[str]))
    hit = store.get("native", inputs.key)
    if hit is None or hit.wheel is None:
        return None
    remember(task, inputs)
    task.project.progress.say("reused from the cache")
    declared = msgspec.json.decode(hit.entry.data, type=_Facts).declared
    return _stamped(task, Built(peek_wheel(hit.wheel), hit.entry.sha256, "cached"), declared)


def _build(task: Task, base: Inputs) -> Built:
    project = task.project
    project.progress.say(f"building because {_why(task, base)}")
    workshop = Workshop(task)
    configuration = workshop.configuration_of(keys.configuration(project, task.job), base)
    if workshop.needs_clean(configuration):
        workshop.tree.clean()
    raw = workshop.build(configuration)
    reads = _listed_files_read(task, workshop.sources_read())
    inputs = keys.with_reads(project, base, reads)
    with project.progress.step(task.title("repair")):
        wheel = stage(_repaired(task, raw, inputs), project.scratch)
    declared = project.declared_version[1] if project.declared_version else None
    if workshop.source_changed():
        project.progress.warn("The checkout changed during the build, so this native wheel is not cached.")
    else:
        project.store.put("native", inputs.key, wheel.filename, _Facts(declared), wheel.path)
        project.store.put("reads", base.key, wheel.filename, reads)
        remember(task, inputs)
    return _stamped(task, Built(peek_wheel(wheel.path), sha256_of(wheel.path), "built"), declared)


def _listed_files_read(task: Task, read: set[str] | None) -> list[str]:
    """The files that count as native inputs although the recipe lists them."""
    project = task.project
    if read is None:
        return list(filter(matcher(project.recipe.project.shared_sources), project.snapshot))
    return sorted(filter(keys.may_skip_native(project), read & project.snapshot.keys()))


def _repaired(task: Task, raw: Wheel, inputs: Inputs) -> Wheel:
    """A copy of a file that is not a native input must stay out, or it would go stale in the cache."""

    def copies(paths: set[str]) -> set[tuple[str, str]]:
        values = ((path, task.project.snapshot[path].partition(":")) for path in paths)
        return {
            (base_name(p), encode_digest("sha256", bytes.fromhex(v))) for p, (kind, _, v) in values if kind != "link"
        }

    counted = {path for path in task.project.snapshot if inputs.files.get(path, "shared") != "shared"}
    unwatched = copies(task.project.snapshot.keys() - counted) - copies(counted)

    def is_python_only(file: WheelFile) -> bool:
        return (base_name(file.path), file.digest) in unwatched

    native = native_of_phase(raw, task.project.recipe, task.project.scratch, is_python_only)
    return native.wheel.with_manifest(native.manifest.updated(sources=source_marks(inputs.files)))


def _stamped(task: Task, built: Built, declared_then: str | None) -> Built:
    project = task.project
    declared = project.declared_version[1] if project.declared_version else None
    own = (declared and declared != declared_then and normal_version(declared)) or built.wheel.version
    version = task.job.version or own
    if version == built.wheel.version:
        return replace(built, built_as=own)
    wheel = stage(with_version(built.wheel, version), project.scratch)
    project.progress.say(f"stamped as {version}")
    return Built(wheel, sha256_of(wheel.path), "restamped" if built.origin == "cached" else "built", built_as=own)


def _why(task: Task, base: Inputs) -> str:
    last = last_inputs(task)
    reads = [
        path
        for path, value in (last.files if last else {}).items()
        if base.files.get(path, "shared") == "shared" != value
    ]
    listed = keys.may_skip_native(task.project)
    return why_rebuilt(task, keys.with_reads(task.project, base, list(filter(listed, reads))), last)
