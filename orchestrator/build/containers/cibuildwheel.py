"""`cibuildwheel`: the project's own set-up builds the wheels, and we cut them."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from orchestrator.base.errors import BuildError, InputError, SplitBuildError
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import BUILT_AS_EVER
from orchestrator.base.process import CommandError, Log, capture
from orchestrator.build.backend.compilers import why_no_ccache
from orchestrator.build.backend.sharing import object_count
from orchestrator.build.containers.engine import Engine
from orchestrator.build.jobs.extracting import Extraction, extracted
from orchestrator.build.jobs.whole import refusal_of
from orchestrator.build.planning.project import SourceProject
from orchestrator.formats.wheels.model import Wheel
from orchestrator.payload.compiler.container import BUILD
from orchestrator.payload.compiler.settings import CallRecord, load, read_records
from orchestrator.split.cutting.groups import by_platform, read_unsplit
from orchestrator.split.cutting.splitting import Splitter
from orchestrator.split.finish.shipment import ObjectCount, Outcome
from orchestrator.split.finish.standard import Standard

_LINES_SHOWN = 80


@dataclass(frozen=True)
class Cibuildwheel:
    project: SourceProject
    arguments: Sequence[str]
    """The user's own, for cibuildwheel."""
    splitter: Splitter
    standard: Standard
    out: Path

    def run(self) -> Outcome:
        """Raise an error, and deliver nothing, unless every build, test and check passes."""
        package = os.path.join(".", os.path.relpath(self.project.source, self._top))
        command = [*_program(), *self._checked_arguments()]
        extracts = sys.platform == "linux" and self._extracts(command, package)
        engine = Engine(self.project, extracts) if sys.platform == "linux" else None
        with engine.removing_containers() if engine else nullcontext():
            wheels = self._build(command, package, engine)
            if engine:
                engine.wake()
            builds = _builds_in(engine.shared) if engine else []
            extractions = self._extracted(wheels, engine.links) if engine and builds and extracts else {}
        outcome = self._cut(wheels, extractions) if wheels else Outcome()
        outcome.add(Outcome(findings=_unhelped(len(wheels), len(builds)), objects=_object_counts(builds)))
        return outcome

    def _checked_arguments(self) -> Sequence[str]:
        if any(word.startswith("--o") and "--output-dir".startswith(word.partition("=")[0]) for word in self.arguments):
            raise InputError("cibuildwheel's --output-dir is ours to set.", "Give --out, before the `--`.")
        return self.arguments

    @property
    def _top(self) -> Path:
        """cibuildwheel copies its working folder into the container, and the package must lie in that."""
        here = Path.cwd().resolve()
        return here if self.project.source.is_relative_to(here) else self.project.top

    def _extracts(self, command: list[str], package: str) -> bool:
        """cibuildwheel is asked for its Pythons only if their number decides."""
        rules = self.project.recipe.split
        if rules.extracts(for_several_pythons=False):
            return True
        return rules.extracts(for_several_pythons=True) and self._may_build_several_pythons(command, package)

    def _may_build_several_pythons(self, command: list[str], package: str) -> bool:
        """Preparing an extraction can cost a compile. If cibuildwheel cannot say, the build will report why."""
        try:
            listing = capture([*command, "--print-build-identifiers", package], self._top)
        except CommandError:
            return True
        # As in cp312-manylinux_x86_64.
        platforms = [identifier.partition("-")[2] for identifier in listing.split()]
        return len(set(platforms)) < len(platforms)

    def _build(self, command: list[str], package: str, engine: Engine | None) -> list[Path]:
        project, wheelhouse = self.project, self.project.scratch / "wheelhouse"
        env = {"SOURCE_DATE_EPOCH": str(project.source_date), **os.environ, "PYTHONUNBUFFERED": "1"}
        log = Log.start(project.folder / "cibuildwheel.log", project.progress)
        if engine and (reason := why_no_ccache(os.environ)):
            project.progress.warn(f"Each Python and each run compiles everything, because {reason}.")
        try:
            with project.progress.step("cibuildwheel"):
                words = [*command, f"--output-dir={wheelhouse}", package]
                log.run(words, self._top, engine.in_front(env) if engine else env)
        except CommandError as error:
            if engine and engine.missing:
                hint = "Install it. To use the other of Docker and Podman, set CIBW_CONTAINER_ENGINE."
                raise InputError(f"cibuildwheel needs {engine.missing}, which is not on PATH.", hint) from error
            last = log.path.read_text("utf-8").splitlines()[-_LINES_SHOWN:]
            raise BuildError("\n  ".join(["cibuildwheel failed:", *last]), log=log.path) from error
        return sorted(wheelhouse.glob("*.whl"))

    def _extracted(self, wheels: Sequence[Path], links: Path) -> dict[tuple[str, ...], Extraction]:
        """Return what became of each platform's wheels, by their names."""
        scratch = self.project.scratch
        with self.project.progress.step("extract"):
            platforms = [
                siblings
                for siblings in by_platform(read_unsplit(wheels, scratch))
                if any(binary.format == "elf" for binary in siblings[0].binaries.values())
                if self.project.recipe.split.extracts(len(siblings) > 1)
            ]
            return {tuple(one.label for one in siblings): extracted(siblings, links, scratch) for siblings in platforms}

    def _cut(self, wheels: Sequence[Path], extractions: dict[tuple[str, ...], Extraction]) -> Outcome:
        changed: dict[str, Wheel] = {}
        for labels, extraction in extractions.items():
            changed.update(zip(labels, extraction.wheels, strict=False))
        try:
            outcome = replace(self.splitter, extracted=changed).split(wheels, self.out, self.standard)
            failure = (
                None if outcome.bytes_saved or any(wheel.role for wheel in outcome.wheels) else "the wheels stay whole"
            )
        except SplitBuildError as error:
            if not changed:
                raise
            outcome, failure = self.splitter.split(wheels, self.out, self.standard), refusal_of(error)
        for extraction in extractions.values():
            outcome.add(Outcome(findings=(extraction.given_up(failure) if failure else extraction).findings))
        return outcome


def _program() -> list[str]:
    if find_spec("cibuildwheel"):
        return [sys.executable, "-m", "cibuildwheel"]
    if found := shutil.which("cibuildwheel"):
        return [found]
    raise InputError(
        "cibuildwheel is not installed.", "Install split-build with its extra: `split-build[cibuildwheel]`."
    )


@dataclass(frozen=True)
class _Build:
    """One wheel's build in a container."""

    platform: str
    python: str
    calls: list[CallRecord] | None
    """None if no cache was there to count them."""


def _builds_in(shared: Path) -> list[_Build]:
    builds = []
    for folder in sorted(shared.glob(f"{BUILD}-*")):
        abi, minor, is_cached = load(str(folder / "python"))
        # As in cpython-313t-x86_64-linux-musl, or pypy311-pp73.
        own = re.match(r"cpython-(\w+)", abi)
        python = f"cp{own[1]}" if own else f"{abi.partition('-')[0]} (3.{minor})"
        calls = read_records(str(folder / "calls")) if is_cached else None
        builds.append(_Build("musllinux" if "musl" in abi else "manylinux", python, calls))
    return builds


def _object_counts(builds: Sequence[_Build]) -> list[ObjectCount]:
    counts = []
    first: dict[str, list[CallRecord]] = {}
    for build in builds:
        if build.calls is None:
            counts.append(ObjectCount(build.platform, build.python, None, 0, "it had no ccache"))
        else:
            counts.append(object_count(build.platform, build.python, build.calls, first.get(build.platform)))
            first.setdefault(build.platform, build.calls)
    return counts


def _unhelped(wheels: int, builds: int) -> list[Finding]:
    message = f"{wheels - builds} of {wheels} wheels were built as cibuildwheel alone builds them, and then cut."
    hint = "Objects are shared, and libraries extracted, in Linux containers for this machine's own processor."
    return [BUILT_AS_EVER.finding(message, hint)] if wheels > builds else []
