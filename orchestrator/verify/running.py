"""The verify step: the static checks, then the install test wherever the wheels can run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.recipe.model import Recipe
from orchestrator.system.files import scratch_folder
from orchestrator.system.process import Log
from orchestrator.system.progress import Progress
from orchestrator.toolchain.interpreters import Interpreter, default_python, find_interpreter
from orchestrator.verify.install import install_test
from orchestrator.verify.targets import ForeignTarget, LocalTarget, Target, host_platform, runner_for, wheel_python
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.sets import WheelSet

Depth = Literal["none", "import", "full"]


@dataclass(frozen=True)
class Verdict:
    findings: list[Finding]
    verified: list[str]
    """What was run, and what was only checked statically."""


@dataclass(frozen=True)
class InstallTest:
    """How and where to run a wheel set."""

    logs: Path
    progress: Progress
    interpreters: Sequence[Interpreter] = ()
    runner: Sequence[str] = ()
    depth: Depth = "full"

    def run(self, wheels: WheelSet[StoredWheel], recipe: Recipe) -> Verdict:
        verdicts = [self._run_group(environment.wheels, recipe) for environment in wheels.environments]
        return Verdict(
            findings=[finding for verdict in verdicts for finding in verdict.findings],
            verified=[line for verdict in verdicts for line in verdict.verified],
        )

    def _run_group(self, wheels: Sequence[StoredWheel], recipe: Recipe) -> Verdict:
        subject = max(wheels, key=lambda wheel: (wheel.role != "native", wheel_python(wheel) is not None))
        model = next((wheel for wheel in (subject, *wheels) if wheel.platform), subject)
        runner = list(self.runner) or runner_for(model, recipe.verify.runners)
        interpreter = None
        if not runner:
            if model.platform and not model.platform.overlaps(host_platform()):
                return _static_only(
                    subject, f"this machine cannot run {model.platform}", "Give --runner, or set `verify.runners`."
                )
            if not (interpreter := self._interpreter_for(subject)):
                return _static_only(subject, f"Python {wheel_python(subject)} was not found", "Give it with --python.")
        log = Log.start(self.logs / f"verify-{subject.label.removesuffix('.whl')}.log", self.progress)
        # Outside the cache and the source, where no build tree is near.
        with scratch_folder() as folder:
            target: Target
            if interpreter:
                target = LocalTarget(folder, interpreter, log)
            else:
                target = ForeignTarget(folder, runner or [], model, wheel_python(subject), log)
            findings = install_test(wheels, recipe, target, folder, log, self.depth == "full")
        failed = any(finding.severity == "error" or finding.code.endswith("-failed") for finding in findings)
        is_pair = subject.role == "thin" and len(wheels) > 1
        what = "imported" if self.depth != "full" else "ran in one prefix and in two" if is_pair else "ran"
        how = f"with {interpreter.tag}" if interpreter else f"through {Path((runner or [''])[0]).name}"
        return Verdict(findings=findings, verified=[] if failed else [f"{subject.label}: installed and {what}, {how}"])

    def _interpreter_for(self, wheel: Wheel) -> Interpreter | None:
        wanted = wheel_python(wheel)
        tags = {f"{python}{'t' * abi.endswith('t')}" for python, abi in wheel.interpreters}
        if given := next((item for item in self.interpreters if not wanted or item.tag.rstrip("d") in tags), None):
            return given
        if self.interpreters:
            self.progress.warn(f"No --python fits {wheel.label}; looking for Python {wanted}.")
        try:
            return find_interpreter(wanted or default_python(False))
        except InputError:
            return None


def _static_only(wheel: Wheel, why: str, hint: str) -> Verdict:
    message = f"only static checks ran: {why}."
    note = Finding(code="not-checked", severity="note", wheel=wheel.label, message=message, hint=hint)
    return Verdict(findings=[note], verified=[f"{wheel.label}: only static checks ran"])
