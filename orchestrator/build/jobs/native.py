"""The native job: from the cache if its inputs are unchanged, else built and repaired."""

import os
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from orchestrator.base.errors import InputError
from orchestrator.base.files import remove, sha256_of
from orchestrator.build.backend import keys
from orchestrator.build.backend.environment import preparing_environments
from orchestrator.build.backend.phase import PhaseBuild, settled_version
from orchestrator.build.freshness.freshness import Evidence
from orchestrator.build.freshness.key import Inputs
from orchestrator.build.freshness.marks import source_marks
from orchestrator.build.jobs.history import BuildNotes, cached_wheel, remember, store_reads, why_rebuilt
from orchestrator.build.jobs.withheld import refuse_unread_flags
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import Task
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.read import peek_wheel, read_sound_wheel
from orchestrator.formats.wheels.write import stage
from orchestrator.host.cache import Store
from orchestrator.recipe.globs import any_of
from orchestrator.recipe.model import Recipe
from orchestrator.split.finish.shipment import Built, Origin
from orchestrator.split.repair.generated.package import with_version

_RAW = ".raw"
_RAW_KEY = "last"


class _NativeNotes(BuildNotes, frozen=True):
    declared: str | None
    """The version that the source declared when this was built."""


class _RawNotes(_NativeNotes, frozen=True):
    key: str
    """Of its inputs, by what the build read."""


@dataclass(frozen=True)
class NativeLookup:
    """What the cache has for the present inputs."""

    built: Built | None = None
    evidence: Evidence | None = None
    objections: Sequence[str] = ()
    """Why the wheel that it has will not do."""


def native_wheel(task: Task, may_build: bool, followers: Sequence[Task] = ()) -> Built:
    """Return the repaired native wheel. Raise InputError if it has to be built and may not be.

    `followers` are the tasks that will build against it.
    """
    project = task.project
    with project.progress.step(task.title("native")):
        started = time.monotonic()
        base = keys.native_inputs(project, task.spec)
        is_forced = project.settings.force and may_build
        found = NativeLookup() if is_forced else look_up_native(task, base)
        if not found.built and not may_build:
            hint = "Run `split-build all`, or give a finished native wheel with --native-wheel."
            raise InputError(
                f"There is no native wheel for this source: {why_rebuilt(task, base, found.objections)}.", hint
            )
        built = found.built or _build_unless_cached(task, base, followers)
        return replace(built, seconds=time.monotonic() - started)


def look_up_native(task: Task, base: Inputs) -> NativeLookup:
    """Never builds. `base` has every file that is not python-only. Only a build could tell which of them count."""
    found = cached_wheel(task, "native", base, base, _NativeNotes)
    if found.hit is None:
        return NativeLookup(objections=found.objections)
    hit = found.hit
    found.remember_use(task)
    task.project.progress.say("reused from the cache")
    built = Built(peek_wheel(hit.path), hit.sha256, "cached")
    return NativeLookup(_stamped(task, built, hit.notes), hit.notes.evidence)


def repaired_native(raw: Wheel, inputs: Inputs, project: SourceProject, recipe: Recipe) -> NativeWheel[Wheel]:
    """Repair the phase's wheel by `recipe`. A copy of a file that is no input stays out: nothing would renew it."""
    # Imported late, because start-up time counts in a rebuild that changes nothing.
    from orchestrator.split.cutting.phases import native_of_phase

    def names_and_digests(paths: Collection[str]) -> set[tuple[str, str | None]]:
        return {(base_name(path), project.snapshot[path].wheel_digest) for path in paths}

    traced = {path for path in project.snapshot if inputs.counts_contents_of(path)}
    untraced = names_and_digests(project.snapshot.keys() - traced) - names_and_digests(traced)

    def is_python_only(file: WheelFile) -> bool:
        return (base_name(file.path), file.digest) in untraced

    return native_of_phase(raw, recipe, project.scratch, is_python_only)


def _build_unless_cached(task: Task, base: Inputs, followers: Sequence[Task]) -> Built:
    with task.locked():
        # Another run may have built it while we waited for the lock.
        found = NativeLookup() if task.project.settings.force else look_up_native(task, base)
        if found.built:
            return found.built
        if not task.project.settings.force and (built := _cut_again(task, base)):
            return built
        refuse_unread_flags(task.project)
        task.project.progress.say(f"building because {why_rebuilt(task, base, found.objections)}")
        with preparing_environments(followers):
            return _build(task, base)


def _build(task: Task, base: Inputs) -> Built:
    project = task.project
    raw = PhaseBuild(task).run()
    notes = _NativeNotes(raw.evidence, project.declared_version.written if project.declared_version else None)
    if not raw.disturbance:
        # Before the repair, which may refuse it.
        _keep_raw(task, base, raw.wheel, notes)
    return _finished(task, base, raw.wheel, notes, may_cache=not raw.disturbance)


def _keep_raw(task: Task, base: Inputs, raw: Wheel, notes: _NativeNotes) -> None:
    """Keep the wheel as it was built, so that a change in how to cut it compiles nothing."""
    project = task.project
    raw_base = keys.without_cutting(base, project, task.spec)
    key = task.judge.inputs_by(notes.evidence.reads, raw_base).key
    stored = raw if isinstance(raw, StoredWheel) else stage(raw, project.scratch)
    remove(task.paths.beside(_RAW))
    _raw_store(task).put_wheel("native", _RAW_KEY, stored.path, _RawNotes(notes.evidence, notes.declared, key))


def _raw_store(task: Task) -> Store:
    """Only the last build's wheel is kept, with its tree. Other machines want the finished one."""
    return Store(task.paths.beside(_RAW), task.project.scratch, None)


def _cut_again(task: Task, base: Inputs) -> Built | None:
    """Return an earlier build's wheel, repaired anew, if nothing has changed but how to cut it."""
    project = task.project
    raw_base = keys.without_cutting(base, project, task.spec)
    hit = _raw_store(task).get_wheel("native", _RAW_KEY, _RawNotes)
    if hit is None:
        return None
    inputs = task.judge.inputs_by(hit.notes.evidence.reads, raw_base)
    if inputs.key != hit.notes.key or task.judge.objections_to(hit.notes.evidence, inputs):
        return None
    project.progress.say("nothing that the build sees has changed, so its last files are used again")
    raw = read_sound_wheel(hit.path, project.scratch)
    notes = _NativeNotes(task.judge.for_new_repair(hit.notes.evidence, raw), hit.notes.declared)
    return _finished(task, base, raw, notes, may_cache=True)


def _finished(task: Task, base: Inputs, raw: Wheel, notes: _NativeNotes, may_cache: bool) -> Built:
    project = task.project
    reads = notes.evidence.reads
    with project.progress.step(task.title("repair")):
        possible_inputs = task.judge.with_files(base, reads.listed)
        native = repaired_native(raw, possible_inputs, project, project.recipe)
        manifest = native.manifest.updated(sources=source_marks(possible_inputs, reads, project.size_of))
        wheel = stage(native.wheel.with_manifest(manifest), project.scratch)
    if may_cache:
        inputs = task.judge.inputs_by(reads, base)
        sha256 = project.store.put_wheel("native", inputs.key, wheel.path, notes)
        store_reads(task, base, reads)
        remember(task, inputs, reads)
    else:
        sha256 = sha256_of(wheel.path)
    return _stamped(task, Built(peek_wheel(wheel.path), sha256, "built"), notes)


def _stamped(task: Task, built: Built, notes: _NativeNotes) -> Built:
    """Give the wheel the version that was asked for, or the one that the source has come to have."""
    project = task.project
    declared = project.declared_version
    own_version = built.wheel.version
    if declared and declared.written != notes.declared:
        own_version = declared.normal
    own_version = settled_version(task) or own_version
    version = task.spec.version or own_version
    built_as = None if keys.has_only_the_stamp(project, task.spec) else own_version
    built = replace(built, built_as=built_as, outside_folders=_outside_folders(project.recipe, notes.evidence))
    if version == built.wheel.version:
        return built
    wheel = stage(with_version(built.wheel, version), project.scratch)
    project.progress.say(f"stamped as {version}")
    origin: Origin = "restamped" if built.origin == "cached" else "built"
    return replace(built, wheel=wheel, sha256=sha256_of(wheel.path), origin=origin)


def _outside_folders(recipe: Recipe, evidence: Evidence) -> list[str]:
    globs = tuple(glob for rule in recipe.repair.external for glob in rule.libraries)
    used = [path for path, digest in evidence.system.files.items() if digest] if globs else []
    return sorted({os.path.dirname(path) for path in used if any_of(globs)(os.path.basename(path))})
