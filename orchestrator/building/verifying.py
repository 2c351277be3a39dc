"""The verify step of a build, which the same bytes need not pass twice."""

from collections.abc import Sequence
from pathlib import Path

from orchestrator.building.reuse import Reused
from orchestrator.building.task import Task
from orchestrator.building.whole import CutWheel
from orchestrator.finish.outcome import Outcome
from orchestrator.finish.shipment import Built, Passed, Shipment
from orchestrator.finish.standard import Standard
from orchestrator.system import records
from orchestrator.system.progress import Progress
from orchestrator.system.version import VERSION
from orchestrator.verify.commands import reads_source
from orchestrator.verify.depth import Depth

# Verdicts of the first format were given by weaker checks.
_VERDICT_FORMAT = 2


def verified(task: Task, pair: Sequence[Built], folder: Path, depth: Depth) -> Passed:
    """Verify a native wheel, alone or with a thin one, as they were written. Raise FindingsError if they fail."""
    project = task.project
    last = pair[-1]
    shipment = Shipment(
        recipe=project.recipe,
        folder=folder,
        variant=task.job.variant,
        built=[built for built in pair if not isinstance(built, Reused)],
        beside=[built.earlier for built in pair if isinstance(built, Reused)],
        cut_from=[last.unsplit] if isinstance(last, CutWheel) and last.wheel.role == "thin" else [],
    )
    if depth == "none":
        return Passed(shipment, Outcome(verified=[f"{last.path.name}: not verified"]))
    with project.progress.step(task.title("verify")):
        if not project.settings.force and (outcome := _earlier_verdict(task, pair, depth)):
            project.progress.say("these wheels have passed before")
            return Passed(shipment, outcome)
        passed = _proved(task, shipment, depth)
        project.store.put("verify", _key(task, pair, depth), last.path.name, passed.outcome)
    return passed


def _proved(task: Task, shipment: Shipment, depth: Depth) -> Passed:
    # Imported late, because start-up time counts in a rebuild that verifies nothing.
    from orchestrator.finish.proof import prove
    from orchestrator.verify.running import InstallTest

    project = task.project
    logs = project.folder / task.job.variant / "logs"
    test = InstallTest(logs, project.progress, [task.interpreter], depth=depth, source=project.source)
    return prove(shipment, Standard(test), project.scratch, Progress())


def _earlier_verdict(task: Task, pair: Sequence[Built], depth: Depth) -> Outcome | None:
    """A full verification includes one by import."""
    store = task.project.store
    verdict = store.get("verify", _key(task, pair, "full"), Outcome)
    return verdict or store.get("verify", _key(task, pair, depth), Outcome)


def _key(task: Task, pair: Sequence[Built], depth: Depth) -> str:
    project, recipe = task.project, task.project.recipe
    wheels = [built.sha256 for built in pair]
    standard = (recipe.verify, recipe.accepted, recipe.split.gpu_arch, depth, VERSION, _VERDICT_FORMAT)
    # The project's own tests may be part of the proof.
    tests = project.fingerprints if depth == "full" and reads_source(recipe.verify) else None
    return records.digest(wheels, task.interpreter.tag, task.interpreter.version, standard, tests)
