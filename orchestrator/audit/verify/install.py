"""One trial of a wheel set: install it in a fresh environment, import it, and run the recipe's commands."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from orchestrator.audit.check.judging import judge
from orchestrator.audit.linkage.system import is_host_library, is_system_library
from orchestrator.audit.verify.commands import command_requirements, run_commands
from orchestrator.audit.verify.comparison import Comparison
from orchestrator.audit.verify.imports import (
    Attempt,
    Imports,
    extension_modules,
    main_imports,
    missing_dependency,
    own_names,
    take_survey,
    try_alone,
    try_imports,
)
from orchestrator.audit.verify.mapped import ForeignCopy, OwnLibraries
from orchestrator.audit.verify.targets import InstallTarget
from orchestrator.base.findings import Finding, Severity, has_errors
from orchestrator.base.findings.linkage import MISSING_LIBRARY, NOT_CHECKED
from orchestrator.base.findings.running import COMMAND_FAILED, IMPORT_FAILED, WRONG_LIBRARY_LOADED
from orchestrator.base.process import CommandError
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeRef
from orchestrator.formats.wheels.packages import identifier, lineage
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.formats.wheels.platforms import Platform
from orchestrator.formats.wheels.sets import BuildWheels
from orchestrator.host.environments import requirements_of
from orchestrator.recipe.model import Recipe

# Whether a failed import is the wheels' fault.


class Blame(NamedTuple):
    severity: Severity
    remark: str = ""


@dataclass(frozen=True)
class Judge:
    recipe: Recipe
    platform: Platform | None
    main_imports: Collection[str]
    """The recipe's `verify.imports`, or else the packages that hold the bindings."""
    own_libraries: Collection[str]
    """The file names of the wheels' binaries."""

    def against_unsplit(self, failure: Attempt, unsplit: Attempt) -> Blame:
        """`unsplit` is the same import, from the wheel that was cut."""
        if not unsplit.error:
            return Blame("error", "It imports from the unsplit wheel.")
        if self._fails_earlier(failure, unsplit):
            return Blame("error", f"From the unsplit wheel it loads further: {unsplit.error}")
        is_demanded = _leads_to(failure.module, self.recipe.verify.imports)
        return Blame("error" if is_demanded else "warning", "It fails unsplit too.")

    def _fails_earlier(self, failure: Attempt, unsplit: Attempt) -> bool:
        """A module that fails anyway, say for want of a GPU, must not hide a library that the split has lost."""
        if failure.loader_message and not unsplit.loader_message:
            return True
        missing = failure.missing_library
        return missing in self.own_libraries and missing != unsplit.missing_library

    def alone(self, failure: Attempt) -> Blame:
        """With nothing to compare, a module may fail for reasons of its own, such as an optional dependency."""
        if _leads_to(failure.module, self.main_imports):
            return Blame("error")
        if not failure.loader_message:
            return Blame("warning", "The system's loader did not refuse it, and there is no unsplit wheel to compare.")
        missing = failure.missing_library
        if missing and self._is_for_the_machine_to_supply(missing):
            return Blame("warning", f"The user's system is to supply {missing}, and this one does not.")
        return Blame("error")

    def _is_for_the_machine_to_supply(self, library: str) -> bool:
        if library in self.own_libraries:
            return False
        if is_host_library(library) or (self.platform and is_system_library(library, self.platform)):
            return True
        accepted = (rule for rule in self.recipe.accepted if rule.code == MISSING_LIBRARY.code)
        return any(fnmatchcase(library, rule.pattern) for rule in accepted)


def _leads_to(module: str, wanted: Collection[str]) -> bool:
    """Whether importing one of `wanted` imports `module` on the way."""
    return any(module in lineage(name) for name in wanted)


# One trial of a wheel set: install it in a fresh environment, import it, and run the recipe's commands.

_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


@dataclass(frozen=True)
class Candidate:
    """Wheels that one environment can hold, and what is known about them."""

    wheels: Sequence[StoredWheel]
    recipe: Recipe
    others: Collection[Wheel] = ()
    """Those of `wheels` that are only there to be used. Their own modules are not tried."""
    unsplit: Sequence[StoredWheel] = ()
    """The wheels that were cut, for any Python."""
    source: Path | None = None

    @cached_property
    def named(self) -> list[StoredWheel]:
        """The wheels that users ask for by name."""
        return [wheel for wheel in self.wheels if wheel not in self.pinned]

    @cached_property
    def pinned(self) -> list[StoredWheel]:
        """The wheels that took a new name. An installer may put them in another prefix."""
        return list(filter(is_pinned, self.wheels))

    @property
    def subject(self) -> StoredWheel:
        """The wheel that the trial is reported under: the one that holds the bindings, if any does."""
        own = [wheel for wheel in self.wheels if wheel not in self.others]
        return max(own or self.wheels, key=lambda wheel: (wheel.role != "native", bool(self.modules[wheel])))

    @cached_property
    def modules(self) -> dict[Wheel, dict[str, str]]:
        return {wheel: extension_modules(wheel) for wheel in self.wheels}

    @cached_property
    def own_names(self) -> set[str]:
        """The project's packages and modules, even those that the wheels have lost."""
        project = self.recipe.project
        names = {name for wheel in (*self.wheels, *self.unsplit) for name in own_names(wheel)}
        return names | {project.package or identifier(project.name)}

    @cached_property
    def imports(self) -> Imports:
        apart = [module for wheel in self.wheels if wheel not in self.others for module in self.modules[wheel]]
        if self.named and self.recipe.verify.imports:
            return Imports(self.recipe.verify.imports, apart)
        first = []
        for wheel in self.named or self.wheels:
            # Relocated bindings are imported through the packages of the wheel that pins them.
            extensions = [
                module for holder in BuildWheels.around(wheel, self.wheels) for module in self.modules[holder]
            ]
            first += main_imports(wheel, extensions)
        return Imports(list(dict.fromkeys(first)), apart)


@dataclass
class Result:
    findings: list[Finding] = field(default_factory=list)
    failed_imports: list[str] = field(default_factory=list)
    """Whether or not they are the wheels' fault."""
    was_compared: bool = False
    ran_commands: bool = False
    failed_commands: int = 0
    prefixes: int = 1


class Trial:
    def __init__(self, candidate: Candidate, new_target: Callable[[], InstallTarget]) -> None:
        self._candidate = candidate
        self._new_target = new_target
        self._target = new_target()
        self._homes: dict[Wheel, Path] = dict.fromkeys(candidate.wheels, self._target.site)
        self._requirements: list[str] = []
        self._result = Result()
        self._only_imports = False

    def import_only(self) -> Result:
        self._only_imports = True
        self._install(requirements=[])
        self._import(self._candidate.imports, "one prefix", self._blame)
        return self._result

    def run_fully(self) -> Result:
        """Import, compare with the unsplit wheel and run the recipe's commands. Then repeat that in two prefixes."""
        candidate = self._candidate
        self._install(self._command_requirements())
        self._import_and_compare("one prefix", self._blame)
        self._run_commands("one prefix")
        if candidate.named and candidate.pinned and not has_errors(self._result.findings):
            for wheel in candidate.pinned:
                self._homes[wheel] = self._target.move_to_second_prefix(wheel)
            self._result.prefixes = 2
            self._import_and_compare("two prefixes", lambda failure: Blame("error", "It imports in one prefix."))
            self._run_commands("two prefixes")
        if not has_errors(self._result.findings):
            self._import_without_optional_parts()
        return self._result

    def _import_without_optional_parts(self) -> None:
        candidate = self._candidate
        needs = [needed for wheel in candidate.named for needed in NativeRef.all_needed_by(wheel) if needed.is_optional]
        wheels = [wheel for wheel in candidate.wheels if not any(needed.names(wheel) for needed in needs)]
        if len(wheels) == len(candidate.wheels):
            return
        self._target = self._new_target()
        self._homes = dict.fromkeys(wheels, self._target.site)
        self._target.install_requirements(self._requirements)
        self._target.install_wheels(wheels)
        optional = [name for wheel in wheels if wheel.manifest for name in wheel.manifest.optional_modules]
        imports = candidate.imports.without([*optional, *self._result.failed_imports])
        self._import(imports, "without extras", lambda failure: Blame("error", "List it under `split.optional` too."))

    def _command_requirements(self) -> list[str]:
        candidate = self._candidate
        if not candidate.named:
            return []
        project = candidate.subject if candidate.subject in candidate.named else candidate.named[0]
        return command_requirements(candidate.recipe.verify, project, candidate.wheels, candidate.source)

    def _install(self, requirements: list[str]) -> None:
        self._requirements = [*requirements_of(self._candidate.wheels), *requirements]
        self._target.install_requirements(self._requirements)
        self._target.install_wheels(self._candidate.wheels)

    def _import_and_compare(self, setting: str, blame: Callable[[Attempt], Blame]) -> None:
        failed = self._result.failed_imports
        imports = self._candidate.imports.without(failed)
        comparison = self._comparison
        if comparison is None:
            self._import(imports, setting, blame)
            return
        imports = replace(imports, survey=comparison.plan)
        self._import(imports, setting, blame)
        survey = take_survey(self._target)
        if has_errors(self._result.findings):
            return
        if imports.without(failed) != imports:
            # A failed import leaves some of its work behind, so both sides are compared without it.
            imports = imports.without(failed)
            try_imports(self._target, imports)
            survey = take_survey(self._target)
        try:
            differences = comparison.differences(self._target, self._homes, survey, imports, failed)
        except CommandError as error:
            # A cut mends some faults of an archive, for which installers refuse the unsplit wheel.
            message = f"it was not compared with the unsplit wheel, which does not install. {error.message}"
            hint = f"See {self._target.log.path}"
            self._report(NOT_CHECKED.finding(message, hint, wheel=self._candidate.subject.label, severity="warning"))
            self._comparison = None
            return
        self._result.was_compared = True
        for difference in differences:
            self._report(difference.finding(setting, self._candidate.subject))

    @cached_property
    def _comparison(self) -> Comparison | None:
        candidate = self._candidate
        if self._unsplit is None or not candidate.named:
            return None
        return Comparison(self._unsplit, candidate.wheels, candidate.recipe, self._unsplit_targets())

    def _import(self, imports: Imports, setting: str, blame: Callable[[Attempt], Blame]) -> None:
        attempts = try_imports(self._target, imports)
        for attempt in attempts:
            if attempt.error:
                self._result.failed_imports.append(attempt.module)
                self._report(self._import_failure(attempt, setting, blame(attempt)))
        for finding in dict.fromkeys(self._wrong_libraries(imports, attempts, setting)):
            self._report(finding)

    def _blame(self, failure: Attempt) -> Blame:
        candidate = self._candidate
        libraries = {base_name(path) for wheel in candidate.wheels for path in wheel.binaries}
        verdicts = Judge(candidate.recipe, candidate.subject.platform, candidate.imports.first, libraries)
        if self._unsplit is None:
            return verdicts.alone(failure)
        before = candidate.imports.without(self._result.failed_imports).first
        return verdicts.against_unsplit(failure, try_alone(self._unsplit_target, failure.module, before)[-1])

    @cached_property
    def _unsplit(self) -> StoredWheel | None:
        """The wheel that was cut, for this Python."""
        fitting = [wheel for wheel in self._candidate.unsplit if self._target.can_install(wheel)]
        same_python = [wheel for wheel in fitting if wheel.interpreters == self._candidate.subject.interpreters]
        return next(iter(same_python or fitting), None)

    @cached_property
    def _unsplit_target(self) -> InstallTarget:
        return self._new_unsplit_target()

    def _unsplit_targets(self) -> Iterator[InstallTarget]:
        """Yield environments with the wheel that was cut. Each is made only when it is asked for."""
        yield self._unsplit_target
        while True:
            yield self._new_unsplit_target()

    def _new_unsplit_target(self) -> InstallTarget:
        target = self._new_target()
        target.install_requirements(self._requirements)
        target.install_wheels([self._unsplit] if self._unsplit else [])
        return target

    def _import_failure(self, failure: Attempt, setting: str, blame: Blame) -> Finding:
        modules = self._candidate.modules
        owner = next((wheel for wheel in modules if failure.module in modules[wheel]), self._candidate.subject)
        return IMPORT_FAILED.finding(
            f"importing {failure.module} fails in {setting}: {failure.error}\n{blame.remark}".strip(),
            self._import_hint(failure),
            wheel=owner.label,
            file=modules[owner].get(failure.module),
            library=failure.missing_library,
            severity=blame.severity,
        )

    def _import_hint(self, failure: Attempt) -> str:
        see_log = f"See {self._target.log.path}"
        module = missing_dependency(failure.error or "", self._candidate.own_names)
        if module is None:
            return see_log
        when = ", which is installed only with --verify" if self._only_imports else ""
        return (
            f"If the project needs {module} at run time, declare it among the dependencies in the project's metadata. "
            f"If it is optional, add its distribution to `verify.requires`{when}. {see_log}"
        )

    def _command_hint(self, reason: str) -> str:
        see_log = f"See {self._target.log.path}"
        module = missing_dependency(reason, self._candidate.own_names)
        if module is None:
            return see_log
        return (
            f"Add the distribution that supplies {module} to `verify.requires`. "
            f"If the project itself needs it at run time, declare it in the project's metadata instead. {see_log}"
        )

    def _wrong_libraries(self, imports: Imports, attempts: Sequence[Attempt], setting: str) -> Iterator[Finding]:
        copies = _foreign_copies(self._target, self._homes, attempts)
        unsplit_too = self._foreign_to_unsplit(imports) if copies else set()
        for path, library, owner in copies:
            message = f"in {setting}, {library} was loaded from {path}, not from {owner.name}."
            yield WRONG_LIBRARY_LOADED.finding(
                f"{message} That happens unsplit too." if path in unsplit_too else message,
                "Something loads that copy first, or a search path is missing.",
                wheel=owner.label,
                library=library,
                # Python and drivers load the system's libraries. Any other copy is a stray, and can be removed.
                severity="warning" if path in unsplit_too and path.startswith(_SYSTEM_FOLDERS) else "error",
            )

    def _foreign_to_unsplit(self, imports: Imports) -> set[str]:
        """Return the files that the wheel which was cut loads in place of its own libraries."""
        if self._unsplit is None:
            return set()
        target = self._unsplit_target
        attempts = try_imports(target, replace(imports, survey=None))
        return {copy.path for copy in _foreign_copies(target, {self._unsplit: target.site}, attempts)}

    def _run_commands(self, setting: str) -> None:
        candidate = self._candidate
        if not candidate.named or has_errors(self._result.findings):
            return
        self._result.ran_commands = bool(candidate.recipe.verify.commands)
        for reason in run_commands(candidate.recipe.verify, self._target, self._homes, candidate.source):
            self._result.failed_commands += 1
            message = f"a verify command fails in {setting}: {reason}"
            self._report(COMMAND_FAILED.finding(message, self._command_hint(reason), wheel=candidate.subject.label))

    def _report(self, finding: Finding) -> None:
        self._result.findings.append(judge(finding, self._candidate.recipe.accepted))


def _foreign_copies(
    target: InstallTarget, homes: Mapping[Wheel, Path], attempts: Sequence[Attempt]
) -> list[ForeignCopy]:
    libraries = OwnLibraries({wheel: home.relative_to(target.folder).as_posix() for wheel, home in homes.items()})
    return [copy for attempt in attempts for copy in libraries.foreign_copies(attempt.mapped)]
