"""Handing a build's wheels to `finish/`, which checks and runs them."""

from pathlib import Path

import msgspec

from orchestrator.audit.verify.commands import reads_source
from orchestrator.audit.verify.depth import Depth
from orchestrator.audit.verify.imports import extension_modules, main_imports
from orchestrator.audit.verify.running import InstallTest
from orchestrator.base.progress import Progress
from orchestrator.build.jobs.native_source import PinnedNative
from orchestrator.build.jobs.whole import CutWheel
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import Task
from orchestrator.formats.wheels.model import Wheel
from orchestrator.recipe.model import Recipe, Verify
from orchestrator.split.finish.proof import prove
from orchestrator.split.finish.shipment import Built, Passed, Shipment
from orchestrator.split.finish.standard import KnownBinaries, Standard, Verdicts


def verified(task: Task, native: PinnedNative | None, thin: Built | None, folder: Path, depth: Depth) -> Passed:
    """Check a pair, or one wheel alone, and run that to `depth`. Raise FindingsError if it fails.

    Without `native`, `thin` is a whole wheel.
    """
    project = task.project
    reused = native.reused if native else None
    built = [wheel for wheel in (native.built if native and not reused else None, thin) if wheel]
    shipment = Shipment(
        recipe=_recipe_for(project, thin.unsplit) if isinstance(thin, CutWheel) else project.recipe,
        folder=folder,
        variant=task.spec.variant,
        built=built,
        beside=[reused] if reused else [],
        cut_from=[thin.unsplit] if isinstance(thin, CutWheel) else [],
    )
    test = InstallTest(task.logs, project.progress, [task.interpreter], depth=depth, source=project.source)
    # The project's own tests may be part of the proof.
    project_tests = project.fingerprints if reads_source(project.recipe.verify) else None
    verdicts = Verdicts(project.store, project_tests, judge_again=project.settings.force)
    known = None if project.settings.force else KnownBinaries(task.paths.beside(".binaries"))
    standard = Standard(None if depth == "none" else test, verdicts=verdicts, known_binaries=known)
    with project.progress.step(task.title("verify" if standard.test else "check")):
        passed = prove(shipment, standard, project.scratch, _WithinOneStep(project.progress))
    if standard.test is None:
        passed.outcome.verified += [f"{wheel.path.name}: not verified" for wheel in built[-1:]]
    return passed


def _recipe_for(project: SourceProject, unsplit: Wheel) -> Recipe:
    """Without a recipe, the project's packages must import. That they fail before the cut too is no excuse."""
    recipe = project.recipe_for(unsplit.name)
    if project.recipe_path:
        return recipe
    imports = main_imports(unsplit, extension_modules(unsplit))
    return msgspec.structs.replace(recipe, verify=Verify(imports=tuple(imports)))


class _WithinOneStep(Progress):
    """Passes messages on, and leaves out inner steps, which would not say whose they are among several jobs."""

    def __init__(self, outer: Progress) -> None:
        self._outer = outer

    def say(self, text: str) -> None:
        self._outer.say(text)
