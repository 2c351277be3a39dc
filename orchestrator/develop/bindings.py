"""Bringing an editable's Python half up to date, with the least work."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.binaries.names import base_name
from orchestrator.building import keys
from orchestrator.building.phase import PhaseBuild
from orchestrator.building.released import completed
from orchestrator.building.task import Task
from orchestrator.cache.inputs import Inputs, summary_of
from orchestrator.check.judging import judge
from orchestrator.develop import unbundled
from orchestrator.develop.compile_commands import update_database
from orchestrator.develop.half import Action, Half, State, payload_of
from orchestrator.develop.installed import Link
from orchestrator.develop.modules import Modules, Placer, sources_of
from orchestrator.develop.native import NativeStep
from orchestrator.develop.relinking import Relinker
from orchestrator.errors import BuildError
from orchestrator.findings import stop_on_errors
from orchestrator.finish.usage import unused_native
from orchestrator.recipe.globs import matcher
from orchestrator.system import records
from orchestrator.toolchain.environments import requirements_of
from orchestrator.toolchain.interpreters import find_interpreter
from orchestrator.toolchain.refresh import is_compile_unit
from orchestrator.toolchain.uv import run_uv
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.native import NativeWheel
from orchestrator.wheels.packages import identifier
from orchestrator.wheels.paths import folder_of, join
from orchestrator.wheels.read import read_sound_wheel


class BindingsStep:
    """Without a native half, it builds and installs the project's ordinary wheel."""

    half: Half
    """What is installed, once `run` has returned."""

    def __init__(self, task: Task, native: NativeStep | None) -> None:
        self.task, self._native = task, native
        self._project = task.project
        self._last = Half.find(task)

    def run(self) -> Action:
        last, inputs = self._last, self._inputs()
        objections = last.objections(self.task) if last else ["it is not installed"]
        if last and inputs == last.state.inputs and not objections:
            self.half = last
            return "unchanged"
        reasons = [*objections, *(inputs.changes_since(last.state.inputs) if last else ())]
        with self._project.progress.step(self.task.title("python")), self.task.locked():
            if last and inputs.facts == last.state.inputs.facts and not objections:
                self.half = last
                if action := self._update(last, inputs):
                    self._project.progress.say(f"{action} without a full build: {summary_of(reasons)}")
                    return action
            self._project.progress.say(f"building because {summary_of(reasons)}")
            self._build()
        return "built"

    def _inputs(self) -> Inputs:
        project, interpreter = self._project, self.task.interpreter
        facts = keys.configuration(project, self.task.job) | keys.version_facts(project, self.task.job)
        facts["the checkout's place"] = str(project.source)
        facts["the interpreter"] = records.digest(interpreter.tag, interpreter.version)
        ours = {identifier(project.recipe.project.name)}
        if native := self._installed_native():
            facts["the native half"] = records.digest(native.ref)
            ours.add(identifier(native.wheel.name))
        if not project.recipe.python.isolated:
            packages = [name for name in interpreter.packages if identifier(name.partition("-")[0]) not in ours]
            facts["the environment's packages"] = records.digest(packages)
        return Inputs(facts, project.fingerprints)

    def _installed_native(self) -> NativeWheel[StoredWheel] | None:
        """Return the native half's name and manifest, without reading its files."""
        if self._native is None:
            return None
        installed = self._native.half.installed
        return NativeWheel.of(installed.without_files().stored_at(installed.folder))

    def _update(self, last: Half, inputs: Inputs) -> Action | None:
        """Bring in edits that need no full build. Return None if there are others."""
        changed = last.changed_files(inputs)
        places = self._places_of_modules(changed, last.state)
        to_compile = {path for path in changed - places.keys() if not self._is_library_source(path, last.state)}
        wheel = last.installed.without_files()
        # First what can fail without leaving a trace: a patch may no longer apply.
        placer = Placer(last.state.modules, wheel, self._project.source, self._project.recipe.patches)
        removed = [place for source, place in places.items() if source not in inputs.files]
        modules = [placer.place(place, source) for source, place in places.items() if source in inputs.files]
        binaries = self._relinked(last, to_compile, wheel) if to_compile else []
        if binaries is None:
            return None
        for place in removed:
            placer.modules.forget(place)
        last.state.inputs = inputs
        last.change(self.task, [*binaries, *modules, *placer.finder_files()], removed)
        return "relinked" if binaries else "updated"

    def _places_of_modules(self, changed: Collection[str], state: State) -> dict[str, str]:
        """Map those of the changed files that a build would only copy to their places in site-packages."""
        is_verbatim = matcher(self._project.recipe.project.verbatim)
        known: dict[str, list[str]] = {}
        for place, source in state.modules.sources.items():
            known.setdefault(source, []).append(place)
        packages = {folder: package for package, folder in state.modules.folders.items()}
        places = {}
        for path in changed:
            if not path.endswith(".py") or not is_verbatim(path) or path in (state.read or ()):
                continue
            is_new = path not in state.inputs.files
            if len(known.get(path, ())) == 1:
                places[path] = known[path][0]
            elif is_new and folder_of(path) in packages:
                place = join(packages[folder_of(path)], base_name(path))
                if place not in state.paths:
                    places[path] = place
        return places

    def _is_library_source(self, path: str, state: State) -> bool:
        """Whether Ninja's records show that the native phase compiles this file, and the python phase does not."""
        if self._native is None or state.read is None or path in state.read or not is_compile_unit(path):
            return False
        return path in (self._native.half.state.read or ()) and path in self._project.snapshot

    def _relinked(self, last: Half, edited: Collection[str], wheel: Wheel) -> list[WheelFile] | None:
        if self._native and self._native.half.digest != last.state.linked_with:
            # The tree would link against libraries that may lack a new function.
            return None
        return Relinker(self.task).relink(last.state.build, edited, wheel, self._installed_native())

    def _build(self) -> None:
        project = self._project
        native = NativeWheel.of(self._native.built.wheel) if self._native else None
        raw = PhaseBuild(self.task, native).run()
        wheel = self._finished(raw.wheel)
        self._install_requirements([wheel, *([native.wheel] if native else [])])
        state = State(
            inputs=self._inputs(),
            read=None if raw.read is None else raw.read & project.snapshot.keys(),
            provenance=raw.provenance,
            extensions=[path for path, binary in wheel.binaries.items() if binary.extension],
            linked_with=self._native.half.digest if self._native else "",
        )
        contents = self._with_live_modules(wheel, raw.wheel, state.modules)
        Relinker(self.task).note(state.build, raw, wheel, {})
        update_database(self.task)
        self.half = Half.install(self.task, self._last, wheel, contents, state)

    def _finished(self, raw: Wheel) -> Wheel:
        """Raise BuildError if the build made another project's wheel, or bindings that ignore the native half."""
        project, recipe = self._project, self._project.recipe
        if raw.key != canonicalize_name(recipe.project.name):
            hint = f"Correct `project.name`, or make the build honour {recipe.build.python_flag}."
            raise BuildError(f"The python phase made {raw.label}, not a wheel of {recipe.project.name}.", hint)
        if self._native is None:
            return unbundled.uncut(raw, project)
        built = self._native.built
        native = NativeWheel.of(read_sound_wheel(built.path, project.scratch))
        thin = unbundled.thin_half(completed(raw, built, project), native, project)
        findings = [judge(finding, recipe.accepted) for finding in unused_native(thin, native.wheel)]
        stop_on_errors(findings, "The bindings do not use the native half, so they were not installed.")
        return thin

    def _install_requirements(self, wheels: list[Wheel]) -> None:
        task, project = self.task, self._project
        if requirements := sorted(set(requirements_of(wheels))):
            python = Path(task.interpreter.executable)
            log = project.log(task.job.variant, "requirements")
            run_uv(log, "pip", "install", "--python", python, "--", *requirements, source=project.source)
            # The next run must not take these packages for a change.
            self.task = replace(task, interpreter=find_interpreter(str(python)))

    def _with_live_modules(self, wheel: Wheel, raw: Wheel, modules: Modules) -> list[WheelFile | Link]:
        project = self._project
        placer = Placer(modules, wheel, project.source, project.recipe.patches)
        sources = sources_of(raw, project.snapshot)
        contents = [
            placer.place_finished(file, raw.files[file.path], sources[file.path]) if file.path in sources else file
            for file in payload_of(wheel)
        ]
        return [*contents, *placer.finder_files()]
