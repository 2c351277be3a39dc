"""The jobs that make one variant's wheels, and the order among them. A new kind of job is added here.

In two phases:  native -> python, for each Python -> verify, for each Python
Whole:          python, for each Python -> extract and cut -> verify, for each Python
"""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from orchestrator.audit.verify.depth import Depth
from orchestrator.base.errors import BuildError, SplitBuildError
from orchestrator.base.files import cores
from orchestrator.build.backend.compilers import folder_of_links
from orchestrator.build.backend.sharing import names_its_tree, object_counts
from orchestrator.build.freshness.build_scripts import top_level_text
from orchestrator.build.jobs.native_source import NativeSource, PinnedNative
from orchestrator.build.jobs.python import python_wheel
from orchestrator.build.jobs.verifying import verified
from orchestrator.build.jobs.whole import CutVariant, CutWheel, cut_whole_wheels, refusal_of, whole_wheel
from orchestrator.build.planning.graph import MOST_AT_ONCE, Job, JobGraph
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import Task, VariantTasks
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.split.finish.shipment import Built, Outcome, Passed

_STABLE_ABI = re.compile(r"abi3|limited[-_]api|py[-_]api|USE_SABI|STABLE_ABI", re.I)


class VariantJobs:
    """Adds a variant's jobs to a graph. When that has run, they hold the results."""

    def __init__(self, graph: JobGraph, plan: VariantTasks, source: NativeSource, folder: Path, depth: Depth) -> None:
        self.plan, self._source, self._folder, self._depth = plan, source, folder, depth
        # An abi3 wheel is safe on Pythons later than the one that built it, and not on earlier ones.
        self._pythons = sorted(plan.pythons, key=lambda task: task.interpreter.version)
        self._one_may_serve_all = len(plan.pythons) > 1 and _speaks_of_stable_abi(plan.first.project)
        self._cut_wheels: dict[Path, CutWheel] = {}
        self._proved: dict[str, Passed] = {}
        """By the name of the task, what the cut has verified already."""
        self.cut: CutVariant | None = None
        """What became of whole wheels."""
        self.native: Job[PinnedNative | None]
        """Its result is None if the wheels stay whole."""
        self.builds: dict[str, Job[Built]] = {}
        """By the name of the task."""

        if plan.native:
            self.native = graph.add(Job("native", plan.native, self._obtain_native))
        for task in self._pythons:
            needs = [self.native] if plan.native else []
            self.builds[task.name] = graph.add(Job("python", task, self._build_python, needs, self._awaited_by(task)))
        builds = list(self.builds.values())
        if not plan.native:
            self.native = graph.add(Job("split", plan.first, self._cut, after=builds))
        self.verifications: list[Job[Passed | None]] = [
            graph.add(Job("verify", task, self._verify, [self.native], after=builds))
            for task in plan.pythons or [plan.first]
        ]

    @property
    def passed(self) -> list[Passed]:
        return [job.result for job in self.verifications if job.status == "ok" and job.result]

    @property
    def remarks(self) -> Outcome:
        """What the builds compiled, and why their wheels were cut as they were."""
        if self.cut is None:
            return Outcome()
        tasks = [job.task for job in self.builds.values() if job.status == "ok"]
        return Outcome(
            findings=list(self.cut.findings), objects=object_counts(tasks), bytes_saved=self.cut.saved_by_merging
        )

    def thin_for(self, task: Task) -> Built | None:
        """Return the task's thin wheel, or its whole one if that stays whole.

        Return None if its build failed, the variant has no thin wheels, or nothing depends on Python.
        """
        built = self._built_for(task)
        return self._cut_wheels.get(built.path) if built and not self.plan.native else built

    def _awaited_by(self, task: Task) -> list[Job[Built]]:
        """Plain builds take turns, until the first has shown that the others may run side by side."""
        return list(self.builds.values()) if self._one_may_serve_all or task.is_plain else []

    def _let_the_others_run_side_by_side(self) -> None:
        first, *others = self.builds.values()
        for job in others:
            job.task, job.after = replace(job.task, builds_apart=True), [first]

    def _obtain_native(self, task: Task) -> PinnedNative | None:
        sure_to_build = self._pythons[:1] if self._one_may_serve_all else self._pythons
        return self._source.obtain(task, sure_to_build)

    def _build_python(self, task: Task) -> Built:
        if older := self._built_for(task):
            return older
        if native := self.native.result if self.plan.native else None:
            return python_wheel(task, native.built)
        built = whole_wheel(task)
        is_first_of_several = task.has_siblings and task.name == self._pythons[0].name
        if is_first_of_several and not self._one_may_serve_all and not names_its_tree(task, built.wheel):
            self._let_the_others_run_side_by_side()
        return built

    def _cut(self, task: Task) -> PinnedNative | None:
        wholes = {built.path: built for built in map(self._built_for, self._pythons) if built}
        if not wholes:
            # Only a run that goes on past failures comes here.
            raise BuildError("No Python's wheel was built, so there is nothing to cut.")
        built = [replace(one, wheel=read_sound_wheel(one.path, task.project.scratch)) for one in wholes.values()]
        if not task.extracts or self.plan.kept == "whole" or not task.project.recipe.split.extracts(len(built) > 1):
            return self._cut_as(task, built).native
        # Imported late: a build in two phases extracts nothing, and its start-up time counts.
        from orchestrator.build.jobs.extracting import extracted

        with task.project.progress.step("extract"):
            extraction = extracted([one.wheel for one in built], folder_of_links(task), task.project.scratch)
        if extraction.wheels and (failure := self._try_cutting(task, built, extraction.wheels)):
            extraction = extraction.given_up(failure)
        cut = self.cut if self.cut and extraction.wheels else self._cut_as(task, built)
        self.cut = replace(cut, findings=[*cut.findings, *extraction.findings])
        return cut.native

    def _cut_as(self, task: Task, built: Sequence[Built], extracted: Sequence[Wheel] = ()) -> CutVariant:
        self.cut = cut_whole_wheels(task, built, self._source.earlier, self.plan.kept, extracted)
        self._cut_wheels = dict(zip((one.path for one in built), self.cut.wheels, strict=False))
        return self.cut

    def _try_cutting(self, task: Task, built: Sequence[Built], extracted: Sequence[Wheel]) -> str | None:
        """Cut wheels whose libraries were taken out, and prove them at once. Return why they will not do, or None."""
        try:
            cut = self._cut_as(task, built, extracted)
            native = cut.native
            if native is None and cut.saved_by_merging <= 0:
                return "the wheels stay whole"
            thins = {one.name: (one, thin) for one in self._pythons if (thin := self.thin_for(one))}
            with ThreadPoolExecutor(jobs_at_once(self.plan)) as pool:
                passed = pool.map(
                    lambda pair: verified(pair[0], native, pair[1], self._folder, self._depth), thins.values()
                )
                self._proved = dict(zip(thins, passed, strict=True))
        except SplitBuildError as error:
            return refusal_of(error)
        return None

    def _verify(self, task: Task) -> Passed | None:
        """Where there is no thin wheel at all, the first of these jobs verifies the native wheel alone."""
        if task.name in self._proved:
            return self._proved[task.name]
        thin = self.thin_for(task)
        is_first = task.name == self.verifications[0].task.name
        if thin or (is_first and not any(map(self.thin_for, self._pythons))):
            return verified(task, self.native.result, thin, self._folder, self._depth)
        return None

    def _built_for(self, task: Task) -> Built | None:
        """Return the wheel of the oldest Python that serves this one too, as an abi3 wheel does, or else its own."""
        for name, job in self.builds.items():
            if job.status == "ok" and (name == task.name or task.interpreter.can_install(job.result.wheel.tags)):
                return job.result
        return None


def jobs_at_once(plan: VariantTasks) -> int:
    """Return how many jobs may run side by side."""
    # Whoever sets MAX_JOBS is short of memory, and means all builds together.
    variables = {name for task in (plan.first, *plan.pythons) for name in task.spec.env}
    is_limited = "MAX_JOBS" in variables or "CMAKE_BUILD_PARALLEL_LEVEL" in variables
    # There is only one checkout to build in.
    return 1 if is_limited or plan.first.project.settings.in_place else min(cores(), MOST_AT_ONCE)


def _speaks_of_stable_abi(project: SourceProject) -> bool:
    """This only sets the order of the builds. The first wheel's tags tell for certain."""
    return _STABLE_ABI.search(top_level_text(project.source) + repr(project.recipe.python)) is not None
