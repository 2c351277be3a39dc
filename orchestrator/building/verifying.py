"""Handing a build's wheels to `finish/`, which checks and runs them."""

from pathlib import Path

from orchestrator.building.native_source import PinnedNative
from orchestrator.building.task import Task
from orchestrator.building.whole import CutWheel
from orchestrator.finish.proof import prove
from orchestrator.finish.shipment import Built, Passed, Shipment
from orchestrator.finish.standard import Standard
from orchestrator.finish.verdicts import Verdicts
from orchestrator.system.progress import Progress
from orchestrator.verify.commands import reads_source
from orchestrator.verify.depth import Depth
from orchestrator.verify.running import InstallTest


def verified(task: Task, native: PinnedNative, thin: Built | None, folder: Path, depth: Depth) -> Passed:
    """Check a native wheel, alone or with a thin one, and run them to `depth`. Raise FindingsError if they fail."""
    project = task.project
    shipment = Shipment(
        recipe=project.recipe,
        folder=folder,
        variant=task.spec.variant,
        built=[wheel for wheel in (None if native.reused else native.built, thin) if wheel],
        beside=[native.reused] if native.reused else [],
        cut_from=[thin.unsplit] if isinstance(thin, CutWheel) else [],
    )
    test = InstallTest(task.logs, project.progress, [task.interpreter], depth=depth, source=project.source)
    # The project's own tests may be part of the proof.
    project_tests = project.fingerprints if reads_source(project.recipe.verify) else None
    verdicts = Verdicts(project.store, project_tests, judge_again=project.settings.force)
    standard = Standard(None if depth == "none" else test, verdicts=verdicts)
    with project.progress.step(task.title("verify" if standard.test else "check")):
        passed = prove(shipment, standard, project.scratch, _WithinOneStep(project.progress))
    if standard.test is None:
        passed.outcome.verified.append(f"{(thin or native.built).path.name}: not verified")
    return passed


class _WithinOneStep(Progress):
    """Passes messages on, and leaves out inner steps, which would not say whose they are among several jobs."""

    def __init__(self, outer: Progress) -> None:
        self._outer = outer

    def say(self, text: str) -> None:
        self._outer.say(text)
