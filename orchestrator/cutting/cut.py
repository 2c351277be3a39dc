"""Dividing a finished wheel."""

from collections.abc import Mapping
from dataclasses import dataclass

from orchestrator.cutting.decide import Decision, decide
from orchestrator.cutting.native import native_from
from orchestrator.cutting.place import place
from orchestrator.errors import InputError
from orchestrator.recipe.model import Recipe
from orchestrator.wheels.manifest import Manifest
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import main_package, native_package, top_of
from orchestrator.wheels.paths import is_vendored

_BUNDLING_SBOM = "sboms/auditwheel.cdx.json"


@dataclass(frozen=True)
class Cut:
    source: Wheel
    decisions: Mapping[str, Decision]
    placed: Mapping[str, str]
    native: Wheel
    thin: Wheel


def cut(wheel: Wheel, recipe: Recipe) -> Cut:
    if wheel.manifest:
        hint = "Give the wheel that it was made from."
        raise InputError(f"{wheel.label} is already split: it is a {wheel.manifest.role} wheel.", hint)
    decisions = decide(wheel, recipe.split)
    moving = [path for path, decision in decisions.items() if decision.side == "native"]
    if not any(path in wheel.binaries for path in moving):
        raise _nothing_to_move(wheel, decisions)
    main = recipe.project.package or main_package(wheel, wheel.name)
    package = recipe.native.package or native_package(wheel, main, wheel.name)
    if any(top_of(path).partition(".")[0] == package and not is_vendored(path) for path in wheel.files):
        raise InputError(f"{wheel.label} already has a package {package}.", "Set another `native.package` in a recipe.")
    placed = place(wheel, moving, main, package, recipe.split.layout)
    # The recipe may be for another distribution name of the same project, such as a -nightly.
    named = recipe.native.name or f"{wheel.name}-native"
    manifest = Manifest(
        role="native",
        project=wheel.name,
        native_name=named,
        package=package,
        build_id="",
        moved={old: new for old, new in placed.items() if old in wheel.binaries},
    )
    native = native_from(wheel, placed, manifest)
    thin = wheel.with_files(wheel.files[path] for path, choice in decisions.items() if choice.side == "thin")
    if _BUNDLING_SBOM in wheel.info and any(map(is_vendored, moving)):
        native = native.with_info([*native.info.values(), wheel.info[_BUNDLING_SBOM]])
        thin = thin.with_info(file for file in wheel.info.values() if file.path != _BUNDLING_SBOM)
    return Cut(wheel, decisions, placed, native, thin)


def _nothing_to_move(wheel: Wheel, decisions: Mapping[str, Decision]) -> InputError:
    held = [path for path in wheel.binaries if decisions[path].reason != "depends on Python"]
    if not held:
        why = "every binary in it depends on Python" if wheel.binaries else "it holds no native library"
        return InputError(f"{wheel.label} has nothing to move: {why}.", "Ship it as it is.")
    reasons = "".join(f"\n  {path}: {decisions[path].reason}" for path in held[:8])
    hint = "If one of these is safe to move, list it under `split.move` in a recipe."
    return InputError(f"{wheel.label} has nothing to move safely:{reasons}", hint)
