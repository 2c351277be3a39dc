"""Importing a wheel's modules in an installed environment, and recording what a user can see of them."""

import re
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from orchestrator.audit.verify.targets import InstallTarget
from orchestrator.base.process import CommandError
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import DATA
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import declares_namespace, defines_module, lineage, main_package, module_name
from orchestrator.formats.wheels.sets import BuildWheels
from orchestrator.payload.probes import PROBES

# Which modules a wheel offers for import, going by its files.

_PYTHON_ONLY_SUFFIX = re.compile(r"\.(cpython-[^/]*|pypy[^/]*|abi3\.so|pyd)$")


def extension_modules(wheel: Wheel) -> dict[str, str]:
    """Map the import name of each extension module to its path in the wheel."""
    build = BuildWheels.around(wheel)
    modules = {}
    for path, binary in sorted(wheel.binaries.items()):
        if binary.extension and not binary.executable and not path.startswith(DATA):
            original = build.original_path(path)
            name = module_name(original)
            # A plain library may hold another module's entry point.
            is_module = _PYTHON_ONLY_SUFFIX.search(original) or defines_module(original, binary)
            # Importing a `__main__` would start the project's program.
            if is_module and _is_importable(name) and not name.endswith(".__main__"):
                modules[name] = path
    return modules


def _is_importable(name: str) -> bool:
    return all(part.isidentifier() for part in name.split("."))


def main_imports(wheel: Wheel, extensions: Iterable[str]) -> list[str]:
    """Return what a user of `wheel` imports: its main package, and the outermost packages around `extensions`."""
    packages = []
    main = main_package(wheel, wheel.name)
    if f"{main}/__init__.py" in wheel.files and _is_importable(main):
        packages.append(main)
    loose = []
    for module in extensions:
        package = _outermost_package(wheel, module)
        if package:
            packages.append(package)
        else:
            loose.append(module)
    return list(dict.fromkeys(packages)) or loose[:1]


def _outermost_package(wheel: Wheel, module: str) -> str | None:
    for package in lineage(module)[:-1]:
        init = wheel.files.get(f"{package.replace('.', '/')}/__init__.py")
        if init and not declares_namespace(init):
            return package
    return None


def all_modules(wheel: Wheel) -> set[str]:
    """Return the packages and modules that the wheel has a file for."""
    modules = {module_name(path) for path in wheel.files if path.endswith(".py")}
    return set(filter(_is_importable, modules | extension_modules(wheel).keys()))


def own_names(wheel: Wheel) -> set[str]:
    """Return the outermost packages and modules that are this wheel's alone. Namespaces are shared."""
    modules = {module_name(path) for path in wheel.files if path.endswith(".py") and "site-packages/" not in path}
    modules |= extension_modules(wheel).keys()
    names = set()
    for module in filter(_is_importable, modules):
        names.add(_outermost_package(wheel, f"{module}.__init__") or module)
    return names


# An exception quotes the name, and `python -m` does not.
_MISSING_MODULE = re.compile(r"No module named '?(\w+(?:\.\w+)*)")


def missing_dependency(error: str, own: Collection[str]) -> str | None:
    """Return the module that `error` misses, if another distribution could supply it. `own` is from `own_names`."""
    around_own = {package for name in own for package in lineage(name)}
    for module in _MISSING_MODULE.findall(error):
        is_own = module in around_own or any(package in own for package in lineage(module))
        if not is_own and lineage(module)[0] not in sys.stdlib_module_names:
            return str(module)
    return None


# What `probes/survey.py` is asked to record about an installed project, and what it found.

_GROUP = re.compile(r"\[(.+)\]")
_ENTRY_POINT = re.compile(r"(?P<name>[^#;=][^=]*?)\s*=\s*(?P<module>[\w.]+)\s*(:\s*(?P<attribute>[\w.]+))?\s*(\[.*)?")


@dataclass(frozen=True)
class EntryPoint:
    label: str
    """Its group and name, as in `console_scripts: demo`."""
    module: str
    attribute: str


def entry_points_of(wheel: Wheel) -> Iterator[EntryPoint]:
    file = wheel.info.get("entry_points.txt")
    lines = file.read().decode(errors="replace").splitlines() if file else []
    group = ""
    for line in map(str.strip, lines):
        if header := _GROUP.fullmatch(line):
            group = header[1]
        elif entry := _ENTRY_POINT.fullmatch(line):
            yield EntryPoint(f"{group}: {entry['name']}", entry["module"], entry["attribute"] or "")


@dataclass(frozen=True)
class SurveyPlan:
    tops: Sequence[str]
    """The project's top-level packages and modules."""
    packages: Sequence[str]
    """Whose modules are listed. The empty name stands for the top level."""
    entry_points: Sequence[EntryPoint]

    @classmethod
    def of(cls, wheel: Wheel) -> "SurveyPlan":
        names = {name for module in all_modules(wheel) for name in lineage(module)}
        return cls(
            tops=sorted(name for name in names if "." not in name),
            packages=sorted({name.rpartition(".")[0] for name in names}),
            entry_points=list(entry_points_of(wheel)),
        )

    def names_only(self) -> "SurveyPlan":
        return replace(self, packages=(), entry_points=())


class Survey(msgspec.Struct):
    listed: set[str] = set()
    """The modules that `pkgutil` lists."""
    names: dict[str, set[str]] = {}
    """The public names of each module that was loaded."""
    entry_points: dict[str, str | None] = {}
    """Why each does not load, or None if it does. One that ended its process is absent."""
    library_path: str = ""
    """The LD_LIBRARY_PATH that the project gives the programs that it starts."""

    def add(self, other: "Survey") -> None:
        self.listed |= other.listed
        for module, names in other.names.items():
            self.names.setdefault(module, set()).update(names)
        self.entry_points |= other.entry_points
        self.library_path = self.library_path or other.library_path


def take_survey(target: InstallTarget) -> Survey:
    """Return all that the target's processes have recorded since the last call."""
    report = target.folder / "survey.jsonl"
    survey = Survey()
    if report.exists():
        for part in msgspec.json.Decoder(Survey).decode_lines(report.read_bytes()):
            survey.add(part)
        report.unlink()
    return survey


# Importing modules in an installed environment, with `probes/probe.py`.

# How glibc, musl and macOS name a library that they cannot find. Windows names none.
_MISSING_LIBRARY = re.compile(
    r"(\S+): cannot open shared object file|Error loading shared library (\S+):|Library not loaded: (\S+)"
)
_LOADER_EXIT_STATUS = 127
"""glibc's loader ends the process with this when a function that it binds at first call is absent."""


class Attempt(msgspec.Struct, frozen=True):
    """How one import went."""

    module: str
    error: str | None = None
    loader_message: str | None = None
    """What the system's loader said, if it was the loader that failed."""
    mapped: Sequence[str] = ()
    """The files that the process had mapped afterwards. Those in the target's folder are relative to it."""

    @property
    def missing_library(self) -> str | None:
        found = _MISSING_LIBRARY.search(self.loader_message or "")
        return base_name(found[found.lastindex or 0]) if found else None


@dataclass(frozen=True)
class Imports:
    """The modules to try."""

    first: Sequence[str]
    """Imported in order, in one process, as a user's program would."""
    apart: Sequence[str]
    """Each is imported after those, with none of the others loaded."""
    survey: SurveyPlan | None = None
    """What else the same processes are to record."""

    def without(self, failed: Iterable[str]) -> "Imports":
        """Leave out these modules, and all that lie inside them."""
        gone = set(failed)
        return replace(
            self,
            first=[module for module in self.first if gone.isdisjoint(lineage(module))],
            apart=[module for module in self.apart if gone.isdisjoint(lineage(module))],
        )


def try_imports(target: InstallTarget, imports: Imports) -> list[Attempt]:
    """Import every module. Where a package fails, the package is reported, and not each module inside it."""
    attempts: dict[str, Attempt] = {}
    for attempt in _probe(target, imports):
        # A package is reported again for each module in it. Only the report that loaded it has the mapped files.
        if not attempt.error:
            attempts.setdefault(attempt.module, attempt)
    failed: set[str] = set()
    for module in dict.fromkeys([*imports.first, *imports.apart]):
        if module in attempts or not failed.isdisjoint(lineage(module)):
            continue
        # Sharing a process may have caused the failure, or a crash may have ended it before this module's turn.
        before = [earlier for earlier in imports.first if earlier in attempts and earlier not in failed]
        for attempt in try_alone(target, module, before, imports.survey):
            if attempt.error or attempt.module not in attempts:
                attempts[attempt.module] = attempt
            if attempt.error:
                failed.add(attempt.module)
    return list(attempts.values())


def try_alone(
    target: InstallTarget, module: str, before: Sequence[str], survey: SurveyPlan | None = None
) -> list[Attempt]:
    """Import `before`, then `module`, in a fresh process. The last attempt is the module's, or the one that failed."""
    steps = lineage(module)
    crash = None
    try:
        _run_probe(target, Imports(first=before, apart=[module], survey=survey and survey.names_only()))
    except CommandError as error:
        crash = error
    attempts = [attempt for attempt in _read_report(target) if attempt.module in steps]
    if attempts and (attempts[-1].error or attempts[-1].module == module):
        return attempts
    reached = {attempt.module for attempt in attempts}
    culprit = next((step for step in steps if step not in reached), module)
    return [*attempts, _ended_process(culprit, crash)]


def _ended_process(module: str, crash: CommandError | None) -> Attempt:
    if crash is None:
        return Attempt(module, "it ends the process")
    last_words = crash.output.strip().rpartition("\n")[2]
    ending = f"signal {-crash.status}" if crash.status < 0 else f"exit status {crash.status}"
    loader_message = last_words if crash.status == _LOADER_EXIT_STATUS else None
    return Attempt(module, f"it ends the process with {ending}. {last_words}".strip(), loader_message)


def _probe(target: InstallTarget, imports: Imports) -> list[Attempt]:
    try:
        _run_probe(target, imports)
    except CommandError:
        target.log.progress.output("An import ended the process; trying the rest one at a time.")
    return _read_report(target)


def _run_probe(target: InstallTarget, imports: Imports) -> None:
    folder = target.folder
    for name in ("probe.py", "survey.py"):
        shutil.copyfile(PROBES / name, folder / f"split_build_{name}")
    (folder / "plan.json").write_bytes(msgspec.json.encode(imports))
    (folder / "report.jsonl").write_bytes(b"")
    target.log.run([*target.python, "split_build_probe.py", "plan.json", "report.jsonl"], folder, target.env)


def _read_report(target: InstallTarget) -> list[Attempt]:
    return msgspec.json.Decoder(Attempt).decode_lines((target.folder / "report.jsonl").read_bytes())
