"""`mode = "whole"`: building ordinary wheels, and cutting them or leaving them whole."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from orchestrator.base.errors import SplitBuildError
from orchestrator.base.files import sha256_of
from orchestrator.base.findings import Finding, FindingsError, errors_in
from orchestrator.base.findings.splitting import LEFT_WHOLE
from orchestrator.build.backend.phase import PhaseBuild
from orchestrator.build.jobs.native_source import PinnedNative
from orchestrator.build.planning.task import Packaging, Task
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.write import stage
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.variants import variants_of
from orchestrator.split.cutting.reuse import EarlierNatives
from orchestrator.split.finish.shipment import Built


@dataclass(frozen=True, kw_only=True)
class CutWheel(Built):
    """What is delivered for one Python: a thin wheel, or the repaired whole one."""

    unsplit: StoredWheel
    """The wheel that it was made from, with which verification compares it."""


@dataclass(frozen=True)
class CutVariant:
    packaging: Packaging
    native: PinnedNative | None
    """None if the wheels stay whole."""
    wheels: Sequence[CutWheel]
    """One for each that was built. None if the variant wants no thin wheels, or nothing depends on Python."""
    findings: Sequence[Finding]
    saved_by_merging: int = 0


def whole_wheel(task: Task) -> Built:
    """Return an ordinary wheel, as the project builds it."""
    project, started = task.project, time.monotonic()
    with task.locked(), project.progress.step(task.title("python")):
        raw = PhaseBuild(task).run_plain()
    _warn_of_prebuilt_modules(task, raw)
    if task.spec.version or not isinstance(raw, StoredWheel):
        raw = stage(raw.with_version(task.spec.version or raw.version), project.scratch)
    return Built(raw, sha256_of(raw.path), "built", time.monotonic() - started)


def _warn_of_prebuilt_modules(task: Task, wheel: Wheel) -> None:
    """A plain build packs them too, but a fresh clone may well not have them."""
    modules = {wheel.files[path].digest for path, binary in wheel.binaries.items() if binary.extension}
    for path, file in task.project.snapshot.items():
        if path.endswith((".so", ".pyd")) and file.wheel_digest in modules:
            task.project.progress.warn(
                f"The wheel for {task.interpreter.tag} holds {path} as it lies in your folder, not as this build made "
                "it. If it is left from an earlier build, delete it or list it under `project.exclude`."
            )


def cut_whole_wheels(
    task: Task, built: Sequence[Built], earlier: EarlierNatives, kept: Packaging | None, extracted: Sequence[Wheel] = ()
) -> CutVariant:
    """Cut as the recipe says. The wheels of `built` must have been read in full.

    `kept` is what earlier nightlies were, and takes the place of `auto`.
    """
    # Imported late: a build in two phases cuts nothing, and its start-up time counts.
    from orchestrator.split.cutting.splitting import cut_built

    project = task.project
    recipe = _with_layout(project.recipe_for(built[0].wheel.name), kept)
    earlier.check_projects([recipe.project.name])
    unsplit = [item.wheel for item in built]
    with project.progress.step("split"):
        split = cut_built(unsplit, recipe, project.scratch, earlier, project.progress, project.source_id, extracted)

    def delivered(wheel: StoredWheel, index: int) -> CutWheel:
        source = built[index]
        sha256 = sha256_of(wheel.path)
        return CutWheel(wheel, sha256, source.origin, source.seconds, unsplit=unsplit[index])

    if split.native is None or split.layout is None or kept == "whole":
        findings = split.findings if split.native is None else [_kept_whole(unsplit[0])]
        wholes = [delivered(wheel, index) for index, wheel in enumerate(split.wholes)]
        return CutVariant("whole", None, wholes, findings, split.saved_by_merging)
    if split.native in earlier.wheels:
        native = PinnedNative(Built(split.native, sha256_of(split.native.path), "given"), reused=split.native)
    else:
        native = PinnedNative(delivered(split.native, 0))
    wants_thins = "python" in variants_of(recipe)[task.spec.variant].phases
    thins = [delivered(wheel, index) for index, wheel in enumerate(split.thins)] if wants_thins else []
    return CutVariant(split.layout, native, thins, split.findings)


def _with_layout(recipe: Recipe, kept: Packaging | None) -> Recipe:
    if kept is None or kept == "whole":
        return recipe
    return msgspec.structs.replace(recipe, split=msgspec.structs.replace(recipe.split, relocate=kept))


def _kept_whole(wheel: StoredWheel) -> Finding:
    message = f"{wheel.title} stays whole, as the last nightly was, though cutting would now save bytes."
    return LEFT_WHOLE.finding(message, "To change over, give `--relocate libraries` or `--relocate bindings` once.")


def refusal_of(error: SplitBuildError) -> str:
    """Say in a line why wheels whose libraries were taken out did not pass."""
    causes = [finding.message for finding in errors_in(error.findings)] if isinstance(error, FindingsError) else []
    return f"the result was refused: {next(iter(causes), error.message).splitlines()[0]}"
