"""Keeping the python phase's raw wheel where it provably would be the same under another version."""

import re
from dataclasses import dataclass

import msgspec
from packaging.version import Version

from orchestrator.building import keys
from orchestrator.building.phase import RawBuild
from orchestrator.building.task import Provenance, Task
from orchestrator.cache.inputs import Inputs
from orchestrator.system import records
from orchestrator.toolchain.environments import other_requirements
from orchestrator.wheels.metadata import Metadata
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.read import read_sound_wheel

# As in -DMINOR=4. Python's own flags, and the C library's, start with Py or an underscore.
_NUMBER_AS_MACRO = re.compile(r"""(?<!\w)[-/]D\s?["']?(?!_|Py)\w+=\S*\d""")
_COMPILE_COMMAND = re.compile(r" [-/]c ")


class BuildNotes(msgspec.Struct, frozen=True):
    """What the cache keeps beside a wheel of the python phase."""

    read: list[str]
    """The `.py` files that Ninja ran or parsed."""
    provenance: Provenance


@dataclass(frozen=True)
class KeptRaw:
    wheel: Wheel
    notes: BuildNotes


def keep_raw(task: Task, native: Wheel | None, raw: RawBuild, notes: BuildNotes) -> None:
    """Store the raw wheel, if a later run that differs only in its version could use it."""
    if not isinstance(raw.wheel, StoredWheel):
        return
    if _is_free_of_version(task, native, raw):
        task.project.store.put_wheel("python", _key_for_any_version(task, native), raw.wheel.path, notes)
    elif _cannot_see_stamp(task):
        task.project.store.put_wheel("python", _key_for_any_stamp(task, native), raw.wheel.path, notes)


def kept_raw(task: Task, native: Wheel | None) -> KeptRaw | None:
    """Return the wheel that the phase would build now, if an earlier one differs from it by its version at most."""
    project = task.project
    if version := _version_given(task):
        hit = project.store.get_wheel("python", _key_for_any_version(task, native), BuildNotes)
        if hit and not task.objections_to(hit.notes.provenance):
            return KeptRaw(read_sound_wheel(hit.path, project.scratch).with_field("Version", [version]), hit.notes)
    if _cannot_see_stamp(task):
        hit = project.store.get_wheel("python", _key_for_any_stamp(task, native), BuildNotes)
        if hit and not task.objections_to(hit.notes.provenance):
            return KeptRaw(read_sound_wheel(hit.path, project.scratch), hit.notes)
    return None


def _cannot_see_stamp(task: Task) -> bool:
    """Whether --set-version reaches nothing of the build, and is applied only to the wheel that it made."""
    recipe = task.project.recipe
    return not recipe.project.version_env and not task.job.names_the_version


def _version_given(task: Task) -> str | None:
    """Return the version that the build is given, if the recipe says that no library holds it."""
    project = task.project
    if not keys.is_restampable(project, task.job) or project.history:
        return None
    if task.job.version and not _cannot_see_stamp(task):
        return task.job.version
    is_from_shell = any(name in task.job.env for name in project.recipe.project.version_env)
    return project.declared_version.normal if project.declared_version and not is_from_shell else None


def _key_for_any_stamp(task: Task, native: Wheel | None) -> str:
    facts = keys.python_configuration(task, native) | keys.version_facts(task.project, task.job)
    return records.digest("for any stamp", Inputs(facts, task.project.fingerprints).key)


def _key_for_any_version(task: Task, native: Wheel | None) -> str:
    files = keys.without_version(task.project, task.project.fingerprints)
    return records.digest("for any version", Inputs(keys.python_configuration(task, native), files).key)


def _is_free_of_version(task: Task, native: Wheel | None, raw: RawBuild) -> bool:
    """Whether the build was given a version, and nothing but the wheel's own name can have come of it."""
    project, wheel = task.project, raw.wheel
    version = _version_given(task)
    if version is None or Version(version) != Version(wheel.version):
        return False
    version_file = project.declared_version.file if project.declared_version else None

    # A compiler can get a version as separate numbers, from a macro or from a generated header.
    shows_its_commands = raw.read is not None or _COMPILE_COMMAND.search(raw.commands)
    if not shows_its_commands or _NUMBER_AS_MACRO.search(raw.commands):
        return False
    if any(path == version_file or path not in project.snapshot for path in raw.compiled):
        return False

    # So can a generated module. Only copies of source files are beyond doubt.
    copies = {file.wheel_digest for path, file in project.snapshot.items() if path != version_file}
    lent = {file.digest for file in native.files.values()} if native else set()
    for file in wheel.files.values():
        if file.binary and wheel.version.encode() in file.read():
            return False
        if not file.binary and file.digest not in copies and file.digest not in lent:
            return False
    return wheel.version.encode() not in _other_metadata(wheel, native).to_bytes()


def _other_metadata(wheel: Wheel, native: Wheel | None) -> Metadata:
    """Return the metadata without what a restamp writes anew."""
    lines = wheel.metadata.get_all("Requires-Dist")
    others = other_requirements(lines, [native] if native else [])
    extras = [line for line in lines if "extra" in line]
    metadata = wheel.metadata.with_field("Requires-Dist", [*others, *extras])
    return metadata.with_field("Version", []).with_field("Metadata-Version", [])
