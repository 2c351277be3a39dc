"""Bringing an editable's Python distribution up to date, with the least work."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from orchestrator.audit.check import judging
from orchestrator.base import records
from orchestrator.base.findings import stop_on_errors
from orchestrator.build.backend import keys
from orchestrator.build.backend.from_release import completed
from orchestrator.build.backend.observing import RawBuild
from orchestrator.build.backend.phase import PhaseBuild
from orchestrator.build.develop import unbundled
from orchestrator.build.develop.compile_commands import update_database
from orchestrator.build.develop.distribution import Action, Distribution, EditableState, changes_since, payload_of
from orchestrator.build.develop.modules import Modules, Placer, copied_data, sources_of
from orchestrator.build.develop.native import NativeStep
from orchestrator.build.develop.overlay import finder_files
from orchestrator.build.develop.relinking import NinjaShortcut
from orchestrator.build.freshness.key import Inputs
from orchestrator.build.freshness.observation import is_compile_unit
from orchestrator.build.planning.task import Task
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import top_of
from orchestrator.formats.wheels.paths import folder_of, join, search_folders
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.host.environments import install_requirements, requirements_of
from orchestrator.host.interpreters import find_interpreter
from orchestrator.split.finish.examining import unused_native


class BindingsStep:
    """Without a native distribution, it builds and installs the project's ordinary wheel."""

    distribution: Distribution
    """What is installed, once `run` has returned."""

    def __init__(self, task: Task, native: NativeStep | None) -> None:
        self.task, self._native = task, native
        self._project = task.project
        self._last = Distribution.find(task)

    def run(self) -> Action:
        changes = changes_since(self._last, self.task, self._inputs(self._last.state.native_used if self._last else ()))
        if self._last:
            self.distribution = self._last
        if not changes:
            return "unchanged"
        with self._project.progress.step(self.task.title("python")), self.task.locked():
            if changes.edited and (action := self._update(self.distribution, changes.edited, changes.inputs)):
                self._project.progress.say(f"{action} without a full build: {changes}")
                return action
            self._project.progress.say(f"building because {changes}")
            self._build()
        return "built"

    def _inputs(self, native_used: Collection[str]) -> Inputs:
        facts = {"the checkout's place": str(self._project.source), **keys.cutting_facts(self._project, self.task.spec)}
        facts["[develop] in the recipe"] = records.digest(self._project.recipe.develop)
        if native := self._installed_native():
            # By its identity and not its contents, so that an edit inside a library leaves the bindings as they are.
            facts["the native distribution"] = records.digest(native.ref)
        if self._native and native_used:
            rows = self._native.distribution.installed.rows
            facts["a native binary that the build runs"] = records.digest([rows.get(path) for path in native_used])
        return keys.unstamped_python_inputs(self.task, None, native.wheel.name if native else "").with_facts(facts)

    def _installed_native(self) -> NativeWheel[StoredWheel] | None:
        """Return the native distribution's name and manifest, without reading its files."""
        if self._native is None:
            return None
        installed = self._native.distribution.installed
        return NativeWheel.of(installed.without_files().stored_at(installed.folder))

    def _update(self, last: Distribution, changed: set[str], inputs: Inputs) -> Action | None:
        """Bring in edits that need no full build. Return None if there are others."""
        places = self._places_of_modules(changed, last.state)
        to_compile = {path for path in changed - places.keys() if not self._is_library_source(path, last.state)}
        wheel = last.installed.without_files()
        # First what can fail without leaving a trace: a patch may no longer apply.
        placer = Placer(last.state.modules, wheel, self._project.source, self._project.recipe.patches)
        removed = [place for source, place in places.items() if source not in inputs.files]
        copies = {place: placer.place(place, source) for source, place in places.items() if source in inputs.files}
        binaries = self._relinked(last, to_compile) if to_compile else []
        if binaries is None:
            return None
        for place in removed:
            placer.modules.forget(place)
        removed += [place for place, copy in copies.items() if copy is None and place in last.state.paths]
        last.state.inputs = inputs
        last.change(
            self.task, [*binaries, *filter(None, copies.values()), *self._finder(wheel, placer.modules)], removed
        )
        return "relinked" if binaries else "updated"

    def _places_of_modules(self, changed: Collection[str], state: EditableState) -> dict[str, str]:
        """Map those of the changed files that a build would only copy to their places in site-packages."""
        judge = self.task.judge
        known: dict[str, list[str]] = {}
        for place, source in state.modules.sources.items():
            known.setdefault(source, []).append(place)
        packages = {folder: package for package, folder in state.modules.folders.items()}
        places = {}
        for path in set(changed) - state.compiled_modules:
            if not judge.is_only_copied(path, state.read):
                continue
            is_new = path not in state.inputs.files
            if len(known.get(path, ())) == 1:
                places[path] = known[path][0]
            elif is_new and folder_of(path) in packages:
                place = join(packages[folder_of(path)], base_name(path))
                if place not in state.paths:
                    places[path] = place
        return places

    def _is_library_source(self, path: str, state: EditableState) -> bool:
        """Whether the native phase is known to compile this file, and the python phase not to."""
        if self._native is None or state.read is None or path in state.read or not is_compile_unit(path):
            return False
        return path in (self._native.distribution.state.read or ()) and path in self._project.snapshot

    def _relinked(self, last: Distribution, edited: Collection[str]) -> list[WheelFile] | None:
        if self._native and self._native.distribution.digest != last.state.linked_with:
            # The tree would link against libraries that may lack a new function.
            return None
        return NinjaShortcut(self.task).relink(last, edited, self._installed_native())

    def _build(self) -> None:
        native = NativeWheel.of(self._native.built.wheel) if self._native else None
        raw = PhaseBuild(self.task, native).run()
        wheel = self._finished(raw.wheel)
        self._install_requirements([wheel, *([native.wheel] if native else [])])
        native_used = self._native_used(raw)
        state = EditableState.of(self.task, self._inputs(native_used), raw)
        state.native_used = native_used
        state.extensions = [path for path, binary in wheel.binaries.items() if binary.extension]
        state.linked_with = self._native.distribution.digest if self._native else ""
        contents = self._with_live_modules(wheel, raw.wheel, state.modules)
        NinjaShortcut(self.task).note(state.build, raw, wheel, {})
        update_database(self.task)
        self.distribution = Distribution.install(self.task, self._last, wheel, contents, state)

    def _native_used(self, raw: RawBuild) -> list[str]:
        """Return the native files that the build ran, such as a code generator. Linking one is not running it."""
        if self._native is None:
            return []
        state = self._native.distribution.state
        if raw.ran is None:
            return sorted(state.paths) if state.has_programs else []
        return sorted(state.paths & {path.partition("/site-packages/")[2] for path in raw.ran})

    def _finished(self, raw: Wheel) -> Wheel:
        """Raise BuildError if the build made bindings that ignore the libraries."""
        project = self._project
        if self._native is None:
            return unbundled.uncut(raw, project)
        built = self._native.built
        native = NativeWheel.of(read_sound_wheel(built.path, project.scratch))
        thin = unbundled.thin(completed(raw, built, project), native, project)
        findings = [judging.judge(finding, project.recipe.accepted) for finding in unused_native(thin, native.wheel)]
        stop_on_errors(findings, "The bindings do not use the native libraries, so they were not installed.")
        return thin

    def _install_requirements(self, wheels: list[Wheel]) -> None:
        if requirements := requirements_of(wheels):
            python = Path(self.task.interpreter.executable)
            install_requirements(self.task.log("requirements"), python, requirements, self._project.source)
            # The next run must not take these packages for a change.
            self.task = replace(self.task, interpreter=find_interpreter(str(python)))

    def _with_live_modules(self, wheel: Wheel, raw: Wheel, modules: Modules) -> list[WheelFile]:
        """Return what to install: the built files, the patched modules, and the finder for all others."""
        project = self._project
        placer = Placer(modules, wheel, project.source, project.recipe.patches)
        sources = sources_of(raw, project.snapshot)
        contents = [
            placer.place_finished(file, raw.files[file.path], sources[file.path]) if file.path in sources else file
            for file in payload_of(wheel)
        ]
        modules.data = copied_data(wheel, modules, project.snapshot)
        searched = (folder for path, binary in wheel.binaries.items() for folder in search_folders(binary, path))
        modules.neighbours = {top_of(path) for path in (*searched, *wheel.binaries)} - {"", "..", top_of(DATA)}
        # Native code may read a copy of data beside itself. Type checkers would read a copy of a stub.
        installed = [
            file for file in contents if file and not (file.path.endswith(".pyi") and file.path in modules.data)
        ]
        return [*installed, *self._finder(wheel, modules)]

    def _finder(self, wheel: Wheel, modules: Modules) -> list[WheelFile]:
        return finder_files(wheel, modules, self._project.source, self._project.recipe)
