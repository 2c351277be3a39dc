"""Bringing an editable's native half up to date, with the least work."""

from functools import cached_property
from pathlib import Path

from orchestrator.building import keys
from orchestrator.building.given import given_native, recorded_reads
from orchestrator.building.native import cached_native, listed_files_read
from orchestrator.building.phase import PhaseBuild
from orchestrator.building.task import Task
from orchestrator.cache.inputs import Inputs, summary_of
from orchestrator.develop import unbundled
from orchestrator.develop.compile_commands import update_database
from orchestrator.develop.half import Action, Half, State, payload_of
from orchestrator.develop.relinking import Relinker
from orchestrator.finish.shipment import Built
from orchestrator.system import records
from orchestrator.system.files import sha256_of
from orchestrator.toolchain.hashing import signature
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.native import NativeWheel
from orchestrator.wheels.read import peek_wheel, read_sound_wheel
from orchestrator.wheels.write import stage


class NativeStep:
    """Builds the native half from the checkout."""

    half: Half
    """What is installed, once `run` has returned."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self._project = task.project
        self._last = Half.find(task)

    def run(self) -> Action:
        last = self._last
        inputs = self._inputs(last.state.read if last else None)
        reasons = ["it is not installed"]
        if last:
            self.half = last
            objections = last.objections(self.task)
            if inputs == last.state.inputs and not objections:
                return "unchanged"
            reasons = [*objections, *inputs.changes_since(last.state.inputs)]
        with self._project.progress.step(self.task.title("native")), self.task.locked():
            return self._renew(inputs, summary_of(reasons))

    @cached_property
    def built(self) -> Built:
        """The half as a wheel file, which a full build of the bindings installs into its own environment."""
        wheel = stage(self.half.installed.as_wheel(self.half.state.paths), self._project.scratch)
        return Built(wheel, sha256_of(wheel.path), "built")

    def _inputs(self, read: set[str] | None) -> Inputs:
        project = self._project
        inputs = keys.with_reads(project, keys.native_inputs(project, self.task.job), listed_files_read(project, read))
        declared = project.declared_version.written if project.declared_version else None
        # The key of a wheel may leave the version out, because a wheel can be stamped afterwards.
        own = {"the declared version": records.digest(declared), "the checkout's place": str(project.source)}
        return Inputs(inputs.facts | own, inputs.files)

    def _renew(self, inputs: Inputs, reason: str) -> Action:
        last = self._last
        if last and last.state.inputs.facts == inputs.facts and not last.objections(self.task):
            self._project.progress.say(f"building because {reason}")
            if self._relink(last, inputs):
                return "relinked"
        elif not self._project.settings.force and self._take_from_cache():
            return "cached"
        else:
            self._project.progress.say(f"building because {reason}")
        self._build()
        return "built"

    def _relink(self, last: Half, inputs: Inputs) -> bool:
        edited = last.changed_files(inputs)
        binaries = Relinker(self.task).relink(last.state.build, edited, last.installed.without_files(), None)
        if binaries:
            last.state.inputs = inputs
            last.change(self.task, binaries)
        return bool(binaries)

    def _take_from_cache(self) -> bool:
        cached = cached_native(self.task)
        if cached is None:
            return False
        wheel = read_sound_wheel(cached.path, self._project.scratch)
        read = recorded_reads(self._project, NativeWheel.of(wheel).manifest)
        self._install(wheel, State(inputs=self._inputs(read), read=read))
        update_database(self.task)
        return True

    def _build(self) -> None:
        raw = PhaseBuild(self.task).run()
        read = None if raw.read is None else raw.read & self._project.snapshot.keys()
        state = State(inputs=self._inputs(read), read=read, provenance=raw.provenance)
        wheel = unbundled.native_half(raw.wheel, state.inputs, self._project)
        Relinker(self.task).note(state.build, raw, wheel, NativeWheel.of(wheel).manifest.moved)
        update_database(self.task)
        self._install(wheel, state)

    def _install(self, wheel: Wheel, state: State) -> None:
        self.half = Half.install(self.task, self._last, wheel, payload_of(wheel), state)


class GivenNativeStep(NativeStep):
    """Installs a finished native wheel, and compiles no library."""

    def __init__(self, task: Task, path: Path) -> None:
        super().__init__(task)
        self._path = path

    @cached_property
    def built(self) -> Built:
        return given_native(self.task, self._path)

    def _inputs(self, read: set[str] | None) -> Inputs:
        """The wheel has to be compared with the source again when something that it records has changed."""
        inputs = super()._inputs(read)
        records_sources = NativeWheel.of(peek_wheel(self._path)).manifest.sources
        facts = inputs.facts | {"the given wheel": signature(self._path.stat())}
        return Inputs(facts, inputs.files if records_sources else {})

    def _renew(self, inputs: Inputs, reason: str) -> Action:
        wheel = read_sound_wheel(self.built.path, self._project.scratch)
        read = recorded_reads(self._project, NativeWheel.of(wheel).manifest)
        self._install(wheel, State(inputs=self._inputs(read), read=read))
        return "given"
