"""Importing modules in an installed environment, with `runtime/probe.py`."""

import re
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from orchestrator import runtime
from orchestrator.binaries.names import base_name
from orchestrator.system.process import CommandError
from orchestrator.verify.survey import SurveyPlan
from orchestrator.verify.targets import InstallTarget
from orchestrator.wheels.packages import lineage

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
        shutil.copyfile(Path(runtime.__file__).with_name(name), folder / f"split_build_{name}")
    (folder / "plan.json").write_bytes(msgspec.json.encode(imports))
    (folder / "report.jsonl").write_bytes(b"")
    target.log.run([*target.python, "split_build_probe.py", "plan.json", "report.jsonl"], folder, target.env)


def _read_report(target: InstallTarget) -> list[Attempt]:
    return msgspec.json.Decoder(Attempt).decode_lines((target.folder / "report.jsonl").read_bytes())
