"""The python step: from the cache, by updating the last thin wheel, or built against the native wheel."""

import time
from dataclasses import replace

import msgspec
from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.building import keys
from orchestrator.building.history import last_inputs, remember, why_rebuilt
from orchestrator.building.phase import Task, Workshop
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
    """A repaired thin wheel; without `native`, an ordinary wheel as the project builds it."""
    project, started = task.project, time.monotonic()
    wheel = native.wheel if native else None
    configured = keys.python_configuration(project, task.job, task.interpreter, wheel)
    inputs = keys.python_inputs(project, task.job, configured, wheel)
    with project.locked(task.path):
        built = None if project.settings.force else _reused(task, inputs)
        built = built or _build(task, native, configured, inputs)
    return replace(built, seconds=time.monotonic() - started)


def _reused(task: Task, inputs: Inputs) -> Built | None:
    project = task.project
    if (hit := project.store.get("python", inputs.key)) and hit.wheel:
        with project.progress.step(task.title("python")):
            project.progress.say("reused from the cache")
            remember(task, inputs)
            return Built(peek_wheel(hit.wheel), hit.entry.sha256, "cached")
    last = last_inputs(task)
    if last and last.facts == inputs.facts and (hit := project.store.get("python", last.key)) and hit.wheel:
        read = msgspec.json.decode(hit.entry.data, type=list[str])
        if wheel := updated_wheel(project, peek_wheel(hit.wheel), last.files, read):
            with project.progress.step(task.title("python")):
                project.progress.say(
                    f"updating the last wheel without a build: {summary_of(inputs.changes_since(last))}"
                )
                return _keep(task, wheel, inputs, read, "updated")
    return None


def _build(task: Task, native: Built | None, configured: dict[str, str], inputs: Inputs) -> Built:
    project = task.project
    workshop = Workshop(task, native.wheel if native else None)
    configuration = workshop.configuration_of(configured, inputs)
    if workshop.needs_clean(configuration):
        workshop.clean()
    with project.progress.step(task.title("python")):
        project.progress.say(f"building because {why_rebuilt(task, inputs, last_inputs(task))}")
        wheel = _as_planned(task, workshop.build(configuration), native)
        read = sorted(path for path in workshop.sources_read() or () if path.endswith(".py"))
    with project.progress.step(task.title("repair")):
        if native:
            full = NativeWheel.of(read_sound_wheel(native.path, project.scratch))
            wheel = thin_of_phase(wheel, full, project.recipe, project.scratch)
        return _keep(task, wheel, None if workshop.source_changed() else inputs, read, "built")


def _as_planned(task: Task, raw: Wheel, native: Built | None) -> Wheel:
    """Check the name and the version of what the phase made, and stamp it."""
    recipe, stamp = task.project.recipe, task.job.version
    if raw.key != canonicalize_name(recipe.project.name):
        hint = f"Correct `project.name`, or make the build honour {recipe.build.python_flag}."
        raise BuildError(f"The python phase made {raw.label}, not a wheel of {recipe.project.name}.", hint)
    if native and native.built_as and Version(raw.version) not in map(Version, filter(None, (native.built_as, stamp))):
        message = f"The phases' versions differ: native is {native.built_as}, python is {raw.version}."
        hint = "Make both read the version from one place. If it follows the clock or git, give --set-version."
        if not (stamp and recipe.project.version_env):
            raise BuildError(message, hint)
    return raw.with_field("Version", [stamp]) if stamp else raw


def _keep(task: Task, wheel: Wheel, inputs: Inputs | None, read: list[str], origin: Origin) -> Built:
    staged = stage(wheel, task.project.scratch)
    if inputs is None:
        task.project.progress.warn("The checkout changed during the build, so this wheel is not cached.")
        return Built(staged, sha256_of(staged.path), origin)
    entry = task.project.store.put("python", inputs.key, staged.filename, read, staged.path)
    remember(task, inputs)
    return Built(staged, entry.sha256, origin)
