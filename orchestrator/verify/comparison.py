"""Whether installed wheels look to their users as the unsplit wheel does."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from pathlib import Path

from orchestrator.findings import Finding, Kind, Severity
from orchestrator.findings.running import ENTRY_POINT_BROKEN, MODULES_DIFFER, NAMES_DIFFER, PROGRAM_BROKEN
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Recipe
from orchestrator.verify.imports import Imports, try_imports
from orchestrator.verify.programs import NOT_EXECUTABLE, ProgramInspector, programs_of
from orchestrator.verify.survey import Survey, SurveyPlan, entry_points_of, take_survey
from orchestrator.verify.targets import InstallTarget
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import lineage, module_name
from orchestrator.wheels.paths import is_test_path

_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Deviation:
    """One way in which the wheels differ from the unsplit one."""

    kind: Kind
    text: str
    file: str | None = None
    severity: Severity = "error"

    def finding(self, setting: str, wheel: Wheel) -> Finding:
        message = f"in {setting}, {self.text}"
        return self.kind.finding(message, self.kind.remedy, wheel=wheel.label, file=self.file, severity=self.severity)


@dataclass(frozen=True)
class UnsplitRun:
    """What one installation of the unsplit wheel showed."""

    survey: Survey
    all_imported: bool
    programs: Mapping[str, set[str]]
    """For each program's path, what keeps it from starting even there."""


class Comparison:
    def __init__(
        self, unsplit: Wheel, wheels: Sequence[Wheel], recipe: Recipe, targets: Iterator[InstallTarget]
    ) -> None:
        """Each of `targets` is a further environment in which `unsplit` is installed."""
        self._unsplit = unsplit
        self._wheels = wheels
        self._recipe = recipe
        self._targets = targets
        self._runs: list[UnsplitRun] = []

    @cached_property
    def plan(self) -> SurveyPlan:
        """What to record about the wheels: the unsplit wheel's packages, and its entry points as they declare them."""
        plan = SurveyPlan.of(self._unsplit)
        labels = {entry.label for entry in plan.entry_points}
        own = [wheel for wheel in self._wheels if wheel.project == self._unsplit.project]
        declared = [entry for wheel in own for entry in entry_points_of(wheel) if entry.label in labels]
        return replace(plan, entry_points=declared)

    def differences(
        self,
        target: InstallTarget,
        homes: Mapping[Wheel, Path],
        survey: Survey,
        imports: Imports,
        failed: Collection[str],
    ) -> list[Deviation]:
        """Compare the wheels in `target` with the unsplit one.

        `survey` is what `imports` showed there. `failed` are the modules that import on neither side.
        """
        # Only its import shows a package the modules that it has in another prefix.
        unlisted = set(failed) if len(set(homes.values())) > 1 else set()
        if not self._runs:
            self._run_unsplit(imports)
        found = list(self._in_python(survey, unlisted))
        if found and len(self._runs) == 1:
            # The unsplit wheel may not agree with itself either.
            self._run_unsplit(imports)
            found = list(self._in_python(survey, unlisted))
        return [*found, *self._in_programs(ProgramInspector(target, homes, survey.library_path))]

    def _run_unsplit(self, imports: Imports) -> None:
        target = next(self._targets)
        self._remove_dropped(target)
        attempts = try_imports(target, replace(imports, survey=SurveyPlan.of(self._unsplit)))
        survey = take_survey(target)
        inspector = ProgramInspector(target, {self._unsplit: target.site}, survey.library_path)
        programs = {
            path: inspector.obstacles(path, path in self._unsplit.binaries)
            for path in programs_of(self._unsplit, target)
        }
        self._runs.append(UnsplitRun(survey, not any(attempt.error for attempt in attempts), programs))

    def _remove_dropped(self, target: InstallTarget) -> None:
        """Whatever follows from the recipe's `split.drop` then happens on both sides."""
        for path in filter(matcher(self._recipe.split.drop), self._unsplit.files.keys() - self._paths):
            file = target.installed(path)
            file.unlink(missing_ok=True)
            # Python takes an empty folder for a package.
            with suppress(OSError):
                for folder in file.parents:
                    folder.rmdir()

    @cached_property
    def _paths(self) -> set[str]:
        return {path for wheel in self._wheels for path in wheel.files}

    def _in_python(self, survey: Survey, unlisted: set[str]) -> Iterator[Deviation]:
        yield from self._in_listings(survey, unlisted)
        yield from self._in_names(survey)
        yield from self._in_entry_points(survey)

    def _changes(self, before: Sequence[set[str]], now: set[str]) -> tuple[set[str], set[str]]:
        """Return what was lost and what was gained. `before` has a set for each run of the unsplit wheel."""
        always, ever = set.intersection(*before), set.union(*before)
        # Where those runs differ, or broke off, they do not show all that the unsplit wheel can have.
        is_complete = always == ever and all(run.all_imported for run in self._runs)
        return always - now, now - ever if is_complete else set()

    def _in_listings(self, survey: Survey, unlisted: set[str]) -> Iterator[Deviation]:
        lost, gained = self._changes([run.survey.listed for run in self._runs], survey.listed)
        lost = {module for module in lost if unlisted.isdisjoint(lineage(module)[:-1])}
        for verb, modules in (("no longer lists", lost - self._plain_libraries), ("also lists", gained - self._added)):
            for package, group in groupby(sorted(_outermost(modules), key=_parent), _parent):
                text = f"pkgutil {verb} {_some(group)}."
                yield Deviation(MODULES_DIFFER, text, self._files.get(package))

    def _in_names(self, survey: Survey) -> Iterator[Deviation]:
        always_loaded = set.intersection(*(set(run.survey.names) for run in self._runs))
        for module in sorted(_outermost(always_loaded - survey.names.keys())):
            yield Deviation(NAMES_DIFFER, f"{module} is no longer imported with the rest.", self._files.get(module))
        patched = {module_name(patch.file) for patch in self._recipe.patches}
        for module in sorted((always_loaded & survey.names.keys()) - patched):
            lost, gained = self._changes([run.survey.names[module] for run in self._runs], survey.names[module])
            gained = {name for name in gained if f"{module}.{name}" not in self._added}
            changes = [f"{verb} {_some(names)}" for verb, names in (("lacks", lost), ("gains", gained)) if names]
            if changes:
                yield Deviation(NAMES_DIFFER, f"{module} {', and '.join(changes)}.", self._files.get(module))

    def _in_entry_points(self, survey: Survey) -> Iterator[Deviation]:
        declared = {entry.label for entry in self.plan.entry_points}
        for entry in entry_points_of(self._unsplit):
            if any(run.survey.entry_points.get(entry.label, "it crashed") for run in self._runs):
                continue
            unrecorded = "it ends the process" if entry.label in declared else "no wheel declares it"
            if problem := survey.entry_points.get(entry.label, unrecorded):
                text = f"the entry point `{entry.label}` no longer loads: {problem}"
                yield Deviation(ENTRY_POINT_BROKEN, text, self._files.get(entry.module))

    def _in_programs(self, inspector: ProgramInspector) -> Iterator[Deviation]:
        for path, known in self._runs[0].programs.items():
            if NOT_EXECUTABLE in known:
                continue
            if obstacles := inspector.obstacles(path, path in self._unsplit.binaries) - known:
                text = f"{path} can no longer be run: {_some(obstacles)}."
                yield Deviation(PROGRAM_BROKEN, text, path, "warning" if is_test_path(path) else "error")

    @cached_property
    def _files(self) -> dict[str, str]:
        """The unsplit wheel's file for each module."""
        files = self._unsplit.files
        return {module_name(path): path for path in sorted(files) if path.endswith((".py", ".so", ".pyd"))}

    @cached_property
    def _plain_libraries(self) -> set[str]:
        """`pkgutil` takes `libcore.so` for a module, which nobody can import."""
        libraries = [path for path, binary in self._unsplit.binaries.items() if not binary.extension]
        return {name for name, path in self._files.items() if path in libraries}

    @cached_property
    def _added(self) -> set[str]:
        """The names under which `pkgutil` may list the files that we generated or renamed."""
        added = self._paths - self._unsplit.files.keys()
        return {name for path in added for name in lineage(module_name(path))}


def _parent(module: str) -> str:
    return module.rpartition(".")[0]


def _outermost(modules: Collection[str]) -> list[str]:
    return [module for module in modules if not any(package in modules for package in lineage(module)[:-1])]


def _some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    rest = f" and {len(ordered) - _NAMES_SHOWN} more" if len(ordered) > _NAMES_SHOWN else ""
    return ", ".join(ordered[:_NAMES_SHOWN]) + rest
