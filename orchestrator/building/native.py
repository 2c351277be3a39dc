"""The native step: from the cache if its inputs are unchanged, else built and repaired."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import msgspec

from orchestrator.binaries.names import base_name
from orchestrator.building import keys
from orchestrator.building.ahead import preparing_environments
from orchestrator.building.history import last_inputs, remember, why_rebuilt
from orchestrator.building.phase import PhaseBuild, RawBuild
from orchestrator.building.project import Project
from orchestrator.building.task import Provenance, Task
from orchestrator.cache.inputs import NAME_ONLY, Inputs, source_marks
from orchestrator.cutting.phases import native_of_phase
from orchestrator.errors import InputError
from orchestrator.finish.shipment import Built
from orchestrator.recipe.globs import matcher
from orchestrator.repair.package import with_version
from orchestrator.system.files import sha256_of
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_header
from orchestrator.wheels.read import peek_wheel
from orchestrator.wheels.write import stage


class _Reads(msgspec.Struct, frozen=True):
    """What the last build with these inputs made of the files that the recipe lists as python-only."""

    listed: list[str]
    """Those that count as native inputs all the same."""
    header_names: set[str]
    """The names of all headers that it read. A new listed file with such a name may hide one."""
    namesakes: set[str]
    """The listed files that had such names then."""


class _Notes(msgspec.Struct, frozen=True):
    declared: str | None
    """The version that the source declared when this was built."""
    provenance: Provenance


@dataclass(frozen=True)
class _Miss:
    objections: Sequence[str] = ()
    """Why the wheel that the cache has for these inputs will not do. Empty if it has none."""


def native_wheel(task: Task, may_build: bool, followers: Sequence[Task] = ()) -> Built:
    """Return the repaired native wheel. Raise InputError if it has to be built and may not be.

    `followers` are the tasks that will build against it.
    """
    project = task.project
    with project.progress.step(task.title("native")):
        started = time.monotonic()
        base = keys.native_inputs(project, task.job)
        is_forced = project.settings.force and may_build
        result = _Miss() if is_forced else _look_up(task, base)
        if isinstance(result, _Miss) and not may_build:
            hint = "Run `split-build all`, or give a finished native wheel with --native-wheel."
            raise InputError(f"There is no native wheel for this source: {_why(task, base, result)}.", hint)
        if isinstance(result, _Miss):
            with task.locked():
                # Another run may have built it while we waited.
                result = result if is_forced else _look_up(task, base)
                if isinstance(result, _Miss):
                    project.progress.say(f"building because {_why(task, base, result)}")
                    with preparing_environments(followers):
                        result = _build(task, base)
        return replace(result, seconds=time.monotonic() - started)


def cached_native(task: Task) -> Built | None:
    """Return the native wheel if the cache has a current one. Never build."""
    result = _look_up(task, keys.native_inputs(task.project, task.job))
    return None if isinstance(result, _Miss) else result


def listed_files_read(project: Project, read: Collection[str] | None) -> list[str]:
    """Return the files that count as native inputs although the recipe lists them, given `RawBuild.read`."""
    if read is None:
        return list(filter(matcher(project.recipe.project.shared_sources), project.snapshot))
    return sorted(filter(keys.may_skip_native(project), project.snapshot.keys() & read))


def _look_up(task: Task, base: Inputs) -> Built | _Miss:
    project = task.project
    reads = project.store.get("reads", base.key, _Reads)
    if reads is None:
        return _Miss()
    inputs = keys.with_reads(project, base, reads.listed)
    hit = project.store.get_wheel("native", inputs.key, _Notes)
    if hit is None:
        return _Miss()
    hiding = sorted(_namesakes(project, base, reads.header_names) - reads.namesakes)
    if objections := [*(f"{path} was added" for path in hiding), *task.objections_to(hit.notes.provenance)]:
        return _Miss(objections)
    remember(task, inputs)
    project.progress.say("reused from the cache")
    return _stamped(task, Built(peek_wheel(hit.path), hit.sha256, "cached"), hit.notes.declared)


def _namesakes(project: Project, base: Inputs, names: Collection[str]) -> set[str]:
    return {path for path in project.snapshot.keys() - base.files.keys() if base_name(path) in names}


def _build(task: Task, base: Inputs) -> Built:
    project = task.project
    raw = PhaseBuild(task).run()
    reads = _reads_of(project, base, raw)
    inputs = keys.with_reads(project, base, reads.listed)
    with project.progress.step(task.title("repair")):
        wheel = stage(_repaired(project, raw.wheel, inputs), project.scratch)
    declared = project.declared_version.written if project.declared_version else None
    if raw.disturbance:
        project.progress.warn(f"{raw.disturbance} during the build, so this native wheel is not cached.")
        sha256 = sha256_of(wheel.path)
    else:
        sha256 = project.store.put_wheel("native", inputs.key, wheel.path, _Notes(declared, raw.provenance))
        project.store.put("reads", base.key, wheel.filename, reads)
        remember(task, inputs)
    return _stamped(task, Built(peek_wheel(wheel.path), sha256, "built"), declared)


def _reads_of(project: Project, base: Inputs, raw: RawBuild) -> _Reads:
    listed = {*listed_files_read(project, raw.read), *listed_files_read(project, raw.compiled)}
    if listed:
        # The build may have come to those files through any of the links.
        links = [path for path, file in project.snapshot.items() if file.kind == "link"]
        listed.update(listed_files_read(project, links))
    used = [*raw.compiled, *raw.provenance.surroundings.files]
    header_names = {base_name(path) for path in used if is_header(path)}
    return _Reads(sorted(listed), header_names, _namesakes(project, base, header_names))


def _repaired(project: Project, raw: Wheel, inputs: Inputs) -> Wheel:
    """A copy of a file that is not a native input must stay out, or it would go stale in the cache."""

    def names_and_digests(paths: Collection[str]) -> set[tuple[str, str | None]]:
        return {(base_name(path), project.snapshot[path].wheel_digest) for path in paths}

    watched = {path for path in project.snapshot if inputs.counts_contents_of(path)}
    unwatched = names_and_digests(project.snapshot.keys() - watched) - names_and_digests(watched)

    def is_python_only(file: WheelFile) -> bool:
        return (base_name(file.path), file.digest) in unwatched

    native = native_of_phase(raw, project.recipe, project.scratch, is_python_only)
    return native.wheel.with_manifest(native.manifest.updated(sources=source_marks(inputs.files)))


def _stamped(task: Task, built: Built, declared_then: str | None) -> Built:
    """Give the wheel the version that was asked for, or the one that the source has come to declare."""
    project = task.project
    declared = project.declared_version
    own_version = built.wheel.version
    if declared and declared.written != declared_then:
        own_version = declared.normal
    version = task.job.version or own_version
    built_as = None if keys.has_only_the_stamp(project, task.job) else own_version
    if version == built.wheel.version:
        return replace(built, built_as=built_as)
    wheel = stage(with_version(built.wheel, version), project.scratch)
    project.progress.say(f"stamped as {version}")
    if built.origin == "cached":
        return Built(wheel, sha256_of(wheel.path), "restamped", built_as=built_as)
    return Built(wheel, sha256_of(wheel.path), "built", built_as=built_as)


def _why(task: Task, base: Inputs, miss: _Miss) -> str:
    last = last_inputs(task)
    if last is None:
        return why_rebuilt(task, base, None, miss.objections)
    is_listed = keys.may_skip_native(task.project)
    read_then = [path for path, value in last.files.items() if value != NAME_ONLY and is_listed(path)]
    return why_rebuilt(task, keys.with_reads(task.project, base, read_then), last, miss.objections)
