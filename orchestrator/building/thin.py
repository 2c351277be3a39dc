"""The python step: from the cache, by updating or restamping an earlier wheel, or built against the native wheel."""

import time
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.building import keys
from orchestrator.building.history import last_inputs, remember, why_rebuilt
from orchestrator.building.phase import PhaseBuild
from orchestrator.building.released import completed
from orchestrator.building.restamp import BuildNotes, keep_raw, kept_raw
from orchestrator.building.task import Task
from orchestrator.building.verbatim import updated_wheel
from orchestrator.cache.inputs import Inputs, summary_of
from orchestrator.cutting.phases import thin_of_phase
from orchestrator.errors import BuildError
from orchestrator.finish.outcome import Origin
from orchestrator.finish.shipment import Built
from orchestrator.system.files import sha256_of
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.native import NativeWheel
from orchestrator.wheels.read import peek_wheel, read_sound_wheel
from orchestrator.wheels.write import stage


def python_wheel(task: Task, native: Built | None) -> Built:
    """Return a repaired thin wheel; without `native`, an ordinary wheel as the project builds it."""
    started = time.monotonic()
    step = _PythonStep(task, native, keys.python_inputs(task, native.wheel if native else None))
    with task.locked():
        built = step.run()
    return replace(built, seconds=time.monotonic() - started)


@dataclass(frozen=True)
class _PythonStep:
    task: Task
    native: Built | None
    inputs: Inputs

    def run(self) -> Built:
        """Take the cheapest way that is certain to give what a build from nothing would."""
        task, project = self.task, self.task.project
        if project.settings.force:
            return self._built([])
        hit = project.store.get_wheel("python", self.inputs.key, BuildNotes)
        if hit is None:
            return self._updated() or self._restamped() or self._built([])
        if objections := task.objections_to(hit.notes.provenance):
            return self._built(objections)
        with project.progress.step(task.title("python")):
            project.progress.say("reused from the cache")
            remember(task, self.inputs)
            return Built(peek_wheel(hit.path), hit.sha256, "cached")

    @property
    def _native_wheel(self) -> Wheel | None:
        return self.native.wheel if self.native else None

    def _updated(self) -> Built | None:
        task, project = self.task, self.task.project
        last = last_inputs(task)
        if last is None or last.facts != self.inputs.facts:
            return None
        hit = project.store.get_wheel("python", last.key, BuildNotes)
        if hit is None or task.objections_to(hit.notes.provenance):
            return None
        wheel = updated_wheel(project, peek_wheel(hit.path), last.files, hit.notes.read)
        if wheel is None:
            return None
        with project.progress.step(task.title("python")):
            changes = summary_of(self.inputs.changes_since(last))
            project.progress.say(f"updating the last wheel without a build: {changes}")
            return self._cached(wheel, hit.notes, "updated")

    def _restamped(self) -> Built | None:
        kept = kept_raw(self.task, self._native_wheel)
        if kept is None:
            return None
        progress = self.task.project.progress
        with progress.step(self.task.title("python")):
            progress.say("only the version changed, so the last build's files are used again")
            return self._cached(self._finished(kept.wheel), kept.notes, "restamped")

    def _built(self, objections: list[str]) -> Built:
        task, progress = self.task, self.task.project.progress
        with progress.step(task.title("python")):
            progress.say(f"building because {why_rebuilt(task, self.inputs, last_inputs(task), objections)}")
            raw = PhaseBuild(task, NativeWheel.of(self.native.wheel) if self.native else None).run()
        with progress.step(task.title("repair")):
            wheel = self._finished(raw.wheel)
            if raw.disturbance:
                progress.warn(f"{raw.disturbance} during the build, so this wheel is not cached.")
                staged = stage(wheel, task.project.scratch)
                return Built(staged, sha256_of(staged.path), "built")
            notes = BuildNotes(sorted(path for path in raw.read or () if path.endswith(".py")), raw.provenance)
            keep_raw(task, self._native_wheel, raw, notes)
            return self._cached(wheel, notes, "built")

    def _finished(self, raw: Wheel) -> Wheel:
        project, stamp = self.task.project, self.task.job.version
        self._check_identity(raw)
        wheel = raw.with_field("Version", [stamp]) if stamp else raw
        if self.native is None:
            return wheel
        native = NativeWheel.of(read_sound_wheel(self.native.path, project.scratch))
        complete = completed(wheel, self.native, project)
        return thin_of_phase(complete.wheel, native, complete.recipe, project.scratch)

    def _check_identity(self, raw: Wheel) -> None:
        """Raise BuildError if the phase made a wheel of another project, or of another version than the native one."""
        recipe, stamp = self.task.project.recipe, self.task.job.version
        if raw.key != canonicalize_name(recipe.project.name):
            hint = f"Correct `project.name`, or make the build honour {recipe.build.python_flag}."
            raise BuildError(f"The python phase made {raw.label}, not a wheel of {recipe.project.name}.", hint)
        native_version = self.native.built_as if self.native else None
        if native_version is None or (stamp and recipe.project.version_env):
            return
        if Version(raw.version) not in (Version(native_version), Version(stamp or native_version)):
            message = f"The phases' versions differ: native is {native_version}, python is {raw.version}."
            hint = "Make both read the version from one place. If it follows the clock or git, give --set-version."
            raise BuildError(message, hint)

    def _cached(self, wheel: Wheel, notes: BuildNotes, origin: Origin) -> Built:
        project = self.task.project
        staged = stage(wheel, project.scratch)
        sha256 = project.store.put_wheel("python", self.inputs.key, staged.path, notes)
        remember(self.task, self.inputs)
        return Built(staged, sha256, origin)
