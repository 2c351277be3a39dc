"""The python job: from the cache, by updating or restamping an earlier wheel, or built against the native wheel."""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from packaging.version import Version

from orchestrator.audit.pycode.module import SourceModule
from orchestrator.base.errors import BuildError
from orchestrator.base.files import sha256_of
from orchestrator.build.backend import keys
from orchestrator.build.backend.from_release import completed
from orchestrator.build.backend.phase import PhaseBuild
from orchestrator.build.freshness.key import Inputs
from orchestrator.build.jobs.history import BuildNotes, cached_wheel, last_run, remember, store_reads, why_rebuilt
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import Task
from orchestrator.build.source.snapshot import SourceFile
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.read import peek_wheel, read_sound_wheel
from orchestrator.formats.wheels.write import stage
from orchestrator.split.finish.shipment import Built, Origin
from orchestrator.split.repair.job import module_key

# Putting edited `.py` files into the last thin wheel, when that provably equals a full build.


def updated_wheel(
    project: SourceProject, last: Wheel, before: Mapping[str, str], edited: Collection[str]
) -> Wheel | None:
    """Return `last` with the edited files in it, or None if only a build can tell what they do.

    `before` has the fingerprints of the source that it was built from.
    """
    if not all(before.get(path, "").startswith(("file:", "exec:")) and path in project.snapshot for path in edited):
        return None
    patched = {patch.file for patch in project.recipe.patches}
    copies_in_source = Counter(before.values())
    copies_in_wheel = Counter(file.digest for file in last.files.values())
    compiled = {module_key(path) for path in last.files if path.endswith((".so", ".pyd"))}
    replacements = []
    for path in edited:
        was, edit = SourceFile.from_fingerprint(before[path]), project.snapshot[path]
        old = _copy_in(last, path)
        if old is None or old.digest != was.wheel_digest or old.path in patched or edit.kind != was.kind:
            return None
        if module_key(old.path) in compiled:
            return None  # mypyc or Cython made a module of it
        if copies_in_wheel[old.digest] > copies_in_source[before[path]]:
            return None  # the build put this file in several places
        new = old.rewritten((project.source / path).read_bytes())
        if new.digest != edit.wheel_digest:
            return None  # edited again since the snapshot
        if any(SourceModule(file).opens_libraries.is_possible for file in (old, new)):
            return None  # the repair looks at how Python code opens libraries
        replacements.append(new)
    return last.adding(replacements)


def _copy_in(wheel: Wheel, source_path: str) -> WheelFile | None:
    """A wheel lacks the folders above a package, such as src/."""
    parts = source_path.split("/")
    places = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((wheel.files[place] for place in places if place in wheel.files), None)


# The python job: from the cache, by updating or restamping an earlier wheel, or built against the native wheel.


class _PythonNotes(BuildNotes, frozen=True):
    read: list[str]
    """The `.py` files that the build did more with than pack."""


def python_wheel(task: Task, native: Built) -> Built:
    """Return a repaired thin wheel."""
    started = time.monotonic()
    step = _PythonStep(task, native, keys.python_inputs(task, native.wheel))
    with task.locked(), task.project.progress.step(task.title("python")):
        built = step.run()
    return replace(built, seconds=time.monotonic() - started)


@dataclass(frozen=True)
class _PythonStep:
    task: Task
    native: Built
    inputs: Inputs
    """With every source file. Only a build can tell which of them count."""

    def run(self) -> Built:
        """Take the cheapest way that is certain to give what a build from nothing would."""
        task, project = self.task, self.task.project
        if project.settings.force:
            return self._built()
        found = cached_wheel(task, "python", self.inputs, self._raw_inputs, _PythonNotes)
        if found.objections:
            return self._built(found.objections)
        if found.hit is None:
            return self._updated() or self._restamped() or self._built()
        project.progress.say("reused from the cache")
        found.remember_use(task)
        wheel = peek_wheel(found.hit.path)
        if wheel.manifest and wheel.manifest.built_from != self._built_from:
            return self._cached(wheel, found.hit.notes, "cached")
        return Built(wheel, found.hit.sha256, "cached")

    @property
    def _built_from(self) -> str | None:
        """An editable is never released."""
        return None if self.task.purpose else self.task.project.source_id

    def _updated(self) -> Built | None:
        """Return the last wheel with edited modules put into it, if a build would only copy those."""
        task, project = self.task, self.task.project
        last = run.inputs if (run := last_run(task)) else None
        hit = project.store.get_wheel("python", last.key, _PythonNotes) if last else None
        if last is None or hit is None:
            return None
        changes = task.judge.changes_since(last, hit.notes.evidence, self.inputs)
        if not changes.edited or not all(task.judge.is_only_copied(path, hit.notes.read) for path in changes.edited):
            return None
        wheel = updated_wheel(project, peek_wheel(hit.path), last.files, changes.edited)
        if wheel is None:
            return None
        project.progress.say(f"updating the last wheel without a build: {changes}")
        return self._cached(wheel, hit.notes, "updated")

    def _restamped(self) -> Built | None:
        """Return an earlier build's wheel, finished anew, if nothing that reaches the build has changed."""
        project = self.task.project
        hit = cached_wheel(self.task, "python", self._raw_inputs, self._raw_inputs, _PythonNotes).hit
        if hit is None:
            return None
        project.progress.say("only the version or the cut changed, so the last build's files are used again")
        raw = read_sound_wheel(hit.path, project.scratch)
        notes = _PythonNotes(self.task.judge.for_new_repair(hit.notes.evidence, raw), hit.notes.read)
        return self._cached(self._finished(raw), notes, "restamped")

    def _built(self, objections: Sequence[str] = ()) -> Built:
        task, project = self.task, self.task.project
        project.progress.say(f"building because {why_rebuilt(task, self.inputs, objections)}")
        raw = PhaseBuild(task, NativeWheel.of(self.native.wheel), self.native.outside_folders).run()
        notes = _PythonNotes(raw.evidence, sorted(path for path in raw.read or () if path.endswith(".py")))
        # Before the repair, which may refuse it.
        if isinstance(raw.wheel, StoredWheel) and not raw.disturbance:
            key = task.judge.inputs_by(raw.evidence.reads, self._raw_inputs).key
            project.store.put_wheel("python", key, raw.wheel.path, notes)
        if not raw.disturbance:
            store_reads(task, self._raw_inputs, raw.evidence.reads)
        with project.progress.step(task.title("repair")):
            wheel = self._finished(raw.wheel)
            if raw.disturbance:
                staged = stage(wheel.recording(built_from=self._built_from), project.scratch)
                return Built(staged, sha256_of(staged.path), "built")
            return self._cached(wheel, notes, "built")

    @cached_property
    def _raw_inputs(self) -> Inputs:
        return keys.raw_python_inputs(self.task, self.inputs)

    def _finished(self, raw: Wheel) -> Wheel:
        # Imported late, because start-up time counts in a rebuild that changes nothing.
        from orchestrator.split.cutting.phases import thin_of_phase

        project, stamp = self.task.project, self.task.spec.version
        self._check_version(raw)
        wheel = raw.with_version(stamp) if stamp else raw
        native = NativeWheel.of(read_sound_wheel(self.native.path, project.scratch))
        complete = completed(wheel, self.native, project)
        return thin_of_phase(complete.wheel, native, complete.recipe, project.scratch)

    def _check_version(self, raw: Wheel) -> None:
        """Raise BuildError if the phase made a wheel of another version than the native one."""
        recipe, stamp = self.task.project.recipe, self.task.spec.version
        native_version = self.native.built_as
        if native_version is None or (stamp and recipe.project.version_env):
            return
        if Version(raw.version) not in (Version(native_version), Version(stamp or native_version)):
            message = f"The phases' versions differ: native is {native_version}, python is {raw.version}."
            hint = "Make both read the version from one place. If it follows the clock or git, give --set-version."
            raise BuildError(message, hint)

    def _cached(self, wheel: Wheel, notes: _PythonNotes, origin: Origin) -> Built:
        project = self.task.project
        staged = stage(wheel.recording(built_from=self._built_from), project.scratch)
        inputs = self.task.judge.inputs_by(notes.evidence.reads, self.inputs)
        sha256 = project.store.put_wheel("python", inputs.key, staged.path, notes)
        remember(self.task, inputs, notes.evidence.reads)
        return Built(staged, sha256, origin)
