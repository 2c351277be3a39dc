"""Bringing an editable's native distribution up to date, with the least work."""

from functools import cached_property
from pathlib import Path

from orchestrator.base import records
from orchestrator.base.files import sha256_of
from orchestrator.build.backend import keys
from orchestrator.build.backend.phase import PhaseBuild
from orchestrator.build.develop import unbundled
from orchestrator.build.develop.compile_commands import update_database
from orchestrator.build.develop.distribution import Action, Distribution, EditableState, changes_since, payload_of
from orchestrator.build.develop.relinking import NinjaShortcut
from orchestrator.build.freshness.freshness import Changes, Evidence, SourceReads
from orchestrator.build.freshness.hashing import signature
from orchestrator.build.freshness.key import Inputs
from orchestrator.build.jobs.native import look_up_native
from orchestrator.build.jobs.native_source import prebuilt_native, recorded_reads
from orchestrator.build.planning.task import Task
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.read import peek_wheel, read_sound_wheel
from orchestrator.formats.wheels.write import stage
from orchestrator.split.finish.shipment import Built


class NativeStep:
    """Builds the native distribution from the checkout, or installs the finished wheel `prebuilt`."""

    distribution: Distribution
    """What is installed, once `run` has returned."""

    def __init__(self, task: Task, prebuilt: Path | None) -> None:
        self.task, self._prebuilt = task, prebuilt
        self._project = task.project
        self._last = Distribution.find(task)

    def run(self) -> Action:
        changes = changes_since(self._last, self.task, self._inputs)
        if self._last:
            self.distribution = self._last
        if not changes:
            return "unchanged"
        with self._project.progress.step(self.task.title("native")), self.task.locked():
            return self._renew(changes)

    @cached_property
    def built(self) -> Built:
        """It as a wheel file, which a full build of the bindings installs into its own environment."""
        if self._prebuilt:
            return prebuilt_native(self.task, self._prebuilt)
        distribution = self.distribution
        wheel = stage(distribution.installed.as_wheel(distribution.state.paths), self._project.scratch)
        return Built(wheel, sha256_of(wheel.path), "built")

    @cached_property
    def _wheel_inputs(self) -> Inputs:
        return keys.native_inputs(self._project, self.task.spec)

    @cached_property
    def _inputs(self) -> Inputs:
        project = self._project
        declared = project.declared_version.written if project.declared_version else None
        # The key of a wheel may leave the version out, because a wheel can be stamped afterwards.
        own = {"the declared version": records.digest(declared), "the checkout's place": str(project.source)}
        inputs = self._wheel_inputs.with_facts(own)
        if self._prebuilt is None:
            return inputs
        inputs = inputs.with_facts({"the given wheel": signature(self._prebuilt.stat())})
        # A given wheel is compared with the source again only when something that it records has changed.
        records_sources = NativeWheel.of(peek_wheel(self._prebuilt)).manifest.sources
        return inputs if records_sources else Inputs(inputs.facts, {})

    def _renew(self, changes: Changes) -> Action:
        if self._prebuilt:
            listed = recorded_reads(self.task, NativeWheel.of(self.built.wheel).manifest)
            self._install_finished(self.built, Evidence(reads=SourceReads(sorted(listed))))
            return "given"
        if not self._project.settings.force:
            found = look_up_native(self.task, self._wheel_inputs)
            if found.built and found.evidence:
                self._install_finished(found.built, found.evidence)
                update_database(self.task)
                return "cached"
        self._project.progress.say(f"building because {changes}")
        if changes.edited and self._relink(changes):
            return "relinked"
        self._build()
        return "built"

    def _relink(self, changes: Changes) -> bool:
        last = self.distribution
        binaries = NinjaShortcut(self.task).relink(last, changes.edited or (), None)
        if binaries:
            last.state.inputs = changes.inputs
            last.change(self.task, binaries)
        return bool(binaries)

    def _install_finished(self, built: Built, evidence: Evidence) -> None:
        inputs = self.task.judge.inputs_by(evidence.reads, self._inputs)
        state = EditableState(inputs=inputs, read=set(evidence.reads.listed), evidence=evidence)
        self._install(read_sound_wheel(built.path, self._project.scratch), state)

    def _build(self) -> None:
        raw = PhaseBuild(self.task).run()
        state = EditableState.of(self.task, self._inputs, raw)
        wheel = unbundled.native(
            raw.wheel, self.task.judge.with_files(self._inputs, raw.evidence.reads.listed), self._project
        )
        NinjaShortcut(self.task).note(state.build, raw, wheel, NativeWheel.of(wheel).manifest.moved)
        update_database(self.task)
        self._install(wheel, state)

    def _install(self, wheel: Wheel, state: EditableState) -> None:
        self.distribution = Distribution.install(self.task, self._last, wheel, payload_of(wheel), state)
