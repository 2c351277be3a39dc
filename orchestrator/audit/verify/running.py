"""The install test of a wheel set: choose where each part of it can run, try it there, and say what was shown."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from orchestrator.audit.check.interpreters import environments_of
from orchestrator.audit.verify.commands import reads_source
from orchestrator.audit.verify.depth import Depth
from orchestrator.audit.verify.install import Candidate, Result, Trial
from orchestrator.audit.verify.targets import (
    ForeignTarget,
    InstallTarget,
    LocalTarget,
    find_fitting,
    find_oldest,
    fits,
    host_platform,
    runner_for,
    wanted_python,
    wheel_python,
)
from orchestrator.base.errors import BuildError
from orchestrator.base.files import new_folder, private_temporary_folder, scratch_folder
from orchestrator.base.findings import Finding, has_errors
from orchestrator.base.findings.linkage import NOT_CHECKED
from orchestrator.base.process import Log
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.host.interpreters import Interpreter
from orchestrator.recipe.model import Recipe, Verify


@dataclass
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    verified: list[str] = field(default_factory=list)
    """What was run, and what was only checked statically."""

    def add(self, other: "Verdict") -> None:
        self.findings += other.findings
        self.verified += other.verified


@dataclass(frozen=True)
class InstallTest:
    """How and where to run a wheel set."""

    logs: Path
    progress: Progress
    interpreters: Sequence[Interpreter] = ()
    runner: Sequence[str] = ()
    depth: Depth = "full"
    source: Path | None = None
    """The project's source folder, for `{source}` and dependency groups."""

    def run(
        self,
        wheels: WheelSet[StoredWheel],
        recipe: Recipe,
        unsplit: Sequence[StoredWheel] = (),
        others: Collection[Wheel] = (),
    ) -> Verdict:
        """`unsplit` are the wheels that were cut. `others` are those of `wheels` that are only there to be used."""
        verdict = Verdict()
        if self.depth == "full" and reads_source(recipe.verify) and not self.source:
            without_commands = Verify(imports=recipe.verify.imports, runners=recipe.verify.runners)
            recipe = msgspec.structs.replace(recipe, verify=without_commands)
            message = "`verify.commands` did not run: they need the project's source."
            verdict.findings.append(NOT_CHECKED.finding(message, "Run `verify --source DIR`.", severity="warning"))
        for environment in self._wanted(environments_of(wheels), wheels):
            verdict.add(self._run_candidate(Candidate(environment.wheels, recipe, others, unsplit, self.source)))
        return verdict

    def _wanted(
        self, environments: list[WheelSet[StoredWheel]], given: WheelSet[StoredWheel]
    ) -> list[WheelSet[StoredWheel]]:
        """A merged wheel is run on each of its Pythons, or on those that were named."""
        if len(environments) == len(given.environments):
            return environments
        return [
            one for one in environments if any(fits(python, one.wheels) for python in self.interpreters)
        ] or environments

    def _run_candidate(self, candidate: Candidate) -> Verdict:
        subject = candidate.subject
        # A pure wheel goes wherever the others go.
        model = next((wheel for wheel in (subject, *candidate.wheels) if wheel.platform), subject)
        platform = model.platform or host_platform()
        runner = self.runner or runner_for(model, candidate.recipe.verify.runners)
        if runner:
            log = self._start_log(subject)
            how = f"through {Path(runner[0]).name}"
            return self._try(candidate, how, lambda at: ForeignTarget(at, runner, platform, wheel_python(subject), log))
        if subject.is_foreign or not platform.overlaps(host_platform()):
            why = f"this machine cannot run {subject.platform_tags[0] if subject.is_foreign else platform}"
            return _static_only(subject, why, "Give --runner, or set `verify.runners`.")
        return self._run_here(candidate)

    def _run_here(self, candidate: Candidate) -> Verdict:
        interpreters = self._interpreters_for(candidate)
        if not interpreters:
            why = f"Python {wanted_python(candidate.wheels)} was not found"
            return _static_only(candidate.subject, why, "Give it with --python.")
        log, verdict = self._start_log(candidate.subject), Verdict()
        for interpreter in interpreters:
            verdict.add(self._try_with(interpreter, candidate, log))
        if self.depth == "full" and not has_errors(verdict.findings):
            verdict.add(self._run_on_oldest(candidate, min(interpreters, key=lambda one: one.version), log))
        return verdict

    def _run_on_oldest(self, candidate: Candidate, tried: Interpreter, log: Log) -> Verdict:
        oldest = find_oldest(candidate.wheels, tried)
        if oldest is None:
            return Verdict()
        try:
            verdict = self._try_with(oldest, candidate, log)
        except BuildError as error:
            # Its requirements may have left that Python behind.
            message = f"it was not run on its oldest Python, {oldest.tag}. {error.message}"
            return Verdict([NOT_CHECKED.finding(message, f"See {log.path}", wheel=candidate.subject.label)])
        version = wanted_python(candidate.wheels)
        return Verdict(
            [replace(finding, message=f"on Python {version}, {finding.message}") for finding in verdict.findings],
            verdict.verified,
        )

    def _interpreters_for(self, candidate: Candidate) -> list[Interpreter]:
        """Several of those that were named fit an abi3 wheel."""
        if named := [interpreter for interpreter in self.interpreters if fits(interpreter, candidate.wheels)]:
            return named
        if self.interpreters:
            wanted = wanted_python(candidate.wheels)
            self.progress.warn(f"No --python fits {candidate.subject.label}; looking for Python {wanted}.")
        found = find_fitting(candidate.wheels)
        return [found] if found else []

    def _start_log(self, wheel: Wheel) -> Log:
        name = f"verify-{wheel.label.removesuffix('.whl')}.log"
        try:
            return Log.start(self.logs / name, self.progress)
        except OSError:
            # The cache lies in the home folder, which containers and build services often make read-only.
            return Log.start(private_temporary_folder() / name, self.progress)

    def _try_with(self, interpreter: Interpreter, candidate: Candidate, log: Log) -> Verdict:
        how = f"with {interpreter.tag}"
        return self._try(candidate, how, lambda at: LocalTarget(at, interpreter, log, self.source))

    def _try(self, candidate: Candidate, how: str, target_in: Callable[[Path], InstallTarget]) -> Verdict:
        # Outside the cache and the source, where no build tree is near.
        with scratch_folder() as scratch:
            trial = Trial(candidate, lambda: target_in(new_folder(scratch)))
            result = trial.run_fully() if self.depth == "full" else trial.import_only()
        shown = self._what_was_shown(candidate, result, how)
        return Verdict(result.findings, [f"{candidate.subject.label}: {shown}"] if shown else [])

    def _what_was_shown(self, candidate: Candidate, result: Result, how: str) -> str | None:
        """Return the words for `verified`, or None if the wheels cannot be said to work."""
        if has_errors(result.findings) or result.failed_commands:
            return None
        working = candidate.imports.without(result.failed_imports)
        if len(working.first) < len(candidate.imports.first):
            return None
        if self.depth != "full":
            shown = f"installed and imported, {how}"
        elif result.prefixes == 2:
            shown = f"installed and ran in one prefix and in two, {how}"
        else:
            shown = f"installed and ran, {how}"
        if variant := next((wheel.variant for wheel in candidate.pinned if wheel.variant), None):
            shown += f", on the variant {variant}"
        if result.failed_imports:
            shown += f", except for {', '.join(result.failed_imports)}"
        if result.ran_commands:
            shown += "; `verify.commands` passed"
        return f"{shown}; compared with the whole wheel" if result.was_compared else shown


def _static_only(wheel: Wheel, why: str, hint: str) -> Verdict:
    note = NOT_CHECKED.finding(f"only static checks ran: {why}.", hint, wheel=wheel.label)
    return Verdict([note], [f"{wheel.label}: only static checks ran"])
