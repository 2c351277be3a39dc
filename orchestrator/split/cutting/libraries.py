"""The layout `libraries`: the libraries move to a new package, and each thin wheel keeps the project's name."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.base.errors import BuildError
from orchestrator.base.findings import Finding
from orchestrator.formats.binaries.names import base_name, common_name
from orchestrator.formats.wheels.manifest import Manifest
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import main_package, package_stem
from orchestrator.recipe.model import Recipe
from orchestrator.split.cutting.decide import decide
from orchestrator.split.cutting.differences import (
    BuildsDifferError,
    builds_taken,
    differences,
    differences_kept,
    differing_paths,
    is_type_stub,
    kept_apart,
)
from orchestrator.split.cutting.native import place, wheel_of_moved_files
from orchestrator.split.cutting.relocation import (
    LEAVE_IT_WHOLE,
    Cut,
    CutWheels,
    NothingToMoveError,
    Relocation,
    check_package_is_free,
)
from orchestrator.split.cutting.reuse import as_reused
from orchestrator.split.repair.downstream import placeholders
from orchestrator.split.repair.pair import Repairer
from orchestrator.split.repair.sameness import are_same, have_same_code

_LISTED = 8


def plan_libraries(wheel: Wheel, recipe: Recipe, package: str | None = None, differing: Collection[str] = ()) -> Cut:
    """Say where each file of `wheel` goes.

    `package` is that of the native wheel, if that exists already. `differing` are the files that another Python's
    wheel has otherwise.
    """
    is_linux = wheel.platform is not None and wheel.platform.system == "linux"
    # Only ELF libraries can leave forwarders.
    decision = decide(wheel, recipe.split, can_forward=is_linux, differing=differing)
    main = recipe.project.package or main_package(wheel, wheel.name)
    package = package or recipe.native.package_for(package_stem(wheel, main, wheel.name))
    moving = [path for path, destination in decision.by_path.items() if destination.side == "native"]
    shape = "nested" if decision.keeps_shape and recipe.split.layout == "auto" else recipe.split.layout
    placed = place(wheel, moving, main, package, shape)
    relocations = {}
    for path, (side, reason) in decision.by_path.items():
        new_path = None if side == "dropped" else placed.get(path, path)
        relocations[path] = Relocation(path, new_path, side, reason)
    # The recipe may be for another distribution name of the same project, such as a -nightly.
    return Cut(wheel, "libraries", relocations, recipe.native.name_for(wheel.name), package)


FindEarlier = Callable[[Wheel], StoredWheel | None]
"""Given a new native wheel, returns an earlier release's that can stand for it."""


def find_none(native: Wheel) -> None:
    return None


@dataclass(frozen=True)
class LibrariesLayout:
    repairer: Repairer
    given: NativeWheel[StoredWheel] | None = None
    """The native wheel of this release, if that has been made before."""
    find_earlier: FindEarlier = find_none
    is_supplier_chosen: bool = False
    """The user has said that the first wheel's files, or the given one's, can serve every Python."""

    def plan(self, wheels: Sequence[Wheel]) -> list[Cut]:
        package = self.given.manifest.package if self.given else None
        recipe = self.repairer.job.recipe
        if self.given:
            return [plan_libraries(wheel, recipe, package, _not_in(self.given, wheel)) for wheel in wheels]
        differing = differing_paths(wheels, self.is_supplier_chosen)
        if self.is_supplier_chosen:
            differing = {path for path in differing if any(path in wheel.binaries for wheel in wheels)}
        differing = {path for path in differing if not is_type_stub(path, wheels[0])}
        return [plan_libraries(wheel, recipe, package, differing) for wheel in wheels]

    def assemble(self, cuts: Sequence[Cut]) -> CutWheels:
        first = cuts[0]
        for cut in cuts:
            if not cut.moved_binaries and not self.given and (differing := differences_kept(cut)):
                raise BuildsDifferError(first.source, _one_that_differs(cuts, differing), differing)
            _check(cut)
        if self.given:
            taken = self._taken(self.given.wheel, {cut.source: _unlike_given(cut, self.given) for cut in cuts})
            return CutWheels(self._thins(cuts, self.given), [self.given.wheel], taken)
        findings = [
            *self._taken(first.source, {cut.source: _unlike(first, cut) for cut in cuts[1:]}),
            *kept_apart(first),
        ]
        native = self.repairer.native(_native_side(first), [first.remainder])
        earlier = self.find_earlier(native.wheel)
        if earlier:
            return CutWheels(self._thins(cuts, NativeWheel.of(as_reused(earlier, native.wheel))), [earlier], findings)
        return CutWheels([native.wheel, *self._thins(cuts, native)], findings=findings)

    def _taken(self, supplier: Wheel, unlike: Mapping[Wheel, Collection[str]]) -> list[Finding]:
        """`unlike` has each wheel's files that the native wheel has otherwise. Only the user allows that."""
        for other, paths in unlike.items():
            if paths and not self.is_supplier_chosen:
                raise BuildsDifferError(supplier, other, paths)
        return list(builds_taken(supplier, {path for paths in unlike.values() for path in paths}))

    def _thins(self, cuts: Sequence[Cut], native: NativeWheel[Wheel]) -> list[Wheel]:
        return [self._thin(cut, native) for cut in cuts]

    def _thin(self, cut: Cut, native: NativeWheel[Wheel]) -> Wheel:
        thin = self.repairer.thin(cut.remainder, _as_seen_by(cut, native))
        # The repair knows only of the binaries that have moved.
        return thin.adding(placeholders(thin, cut.moved, native.wheel.name))


def _moved_by(cut: Cut) -> Wheel:
    """A library does not read type stubs."""
    return cut.source.with_files(cut.source.files[path] for path in cut.moved if not is_type_stub(path, cut.source))


def _unlike(supplier: Cut, other: Cut) -> list[str]:
    """A library that only one of them moves is told of by `_as_seen_by`."""
    pairs = differences(_moved_by(supplier), _moved_by(other))
    return [pair.paths[0] for pair in pairs if all(pair) or not any(file and file.binary for file in pair)]


def _one_that_differs(cuts: Sequence[Cut], paths: Collection[str]) -> Wheel:
    def digests(cut: Cut) -> list[str]:
        return [file.digest for path in sorted(paths) if (file := cut.source.files.get(path))]

    return next((cut for cut in cuts if digests(cut) != digests(cuts[0])), cuts[-1]).source


def _not_in(given: NativeWheel[StoredWheel], wheel: Wheel) -> set[str]:
    """Return the libraries that the other Pythons have kept, or never had."""
    shared = set(map(common_name, given.manifest.moved))
    return {path for path in wheel.binaries if common_name(path) not in shared}


def _unlike_given(cut: Cut, given: NativeWheel[StoredWheel]) -> list[str]:
    """Its files are repaired: binaries have other search paths, and CMake files point at the new places."""
    homes = cut.moved | _as_seen_by(cut, given).manifest.moved
    unlike = []
    for path, own in _moved_by(cut).files.items():
        shared = given.wheel.files.get(homes[path])
        is_same = have_same_code if own.binary else are_same
        if not path.endswith(".cmake") and not (shared and is_same(own, shared)):
            unlike.append(path)
    return unlike


def _as_seen_by(cut: Cut, native: NativeWheel[Wheel]) -> NativeWheel[Wheel]:
    """Return `native` with a manifest that maps this cut's libraries to its own. Raise BuildError if they differ.

    Two builds of one library differ in their build ids, and so in the hashes in bundled names.
    """
    if cut.moved_binaries.keys() == native.manifest.moved.keys():
        return native
    ours = {common_name(old): new for old, new in native.manifest.moved.items()}
    theirs = {common_name(old): old for old in cut.moved_binaries}
    if ours.keys() != theirs.keys():
        native_label, label = native.wheel.label, cut.source.label
        lines = [f"\n  only in {native_label}: {name}" for name in sorted(ours.keys() - theirs.keys())]
        lines += [f"\n  only in {label}: {name}" for name in sorted(theirs.keys() - ours.keys())]
        message = f"{label} has other native libraries than {native_label}:{''.join(lines)}"
        raise BuildError(message, "Build all wheels with the same options and library names, or ship them whole.")
    moved = {old: ours[name] for name, old in theirs.items()}
    renamed = {base_name(old): base_name(new) for old, new in moved.items() if base_name(old) != base_name(new)}
    return NativeWheel.of(native.wheel.with_manifest(native.manifest.updated(moved=moved, renamed=renamed)))


def _check(cut: Cut) -> None:
    wheel = cut.source
    if cut.moved_binaries:
        check_package_is_free(wheel, cut.package, "Set another `native.package` in a recipe.")
        return
    other_layout = "`--relocate bindings` shares everything but the bindings."
    if not wheel.binaries:
        raise NothingToMoveError(f"{wheel.label} has nothing to move: it holds no native library.", LEAVE_IT_WHOLE)
    if not cut.unshared_binaries:
        message = f"{wheel.label} has nothing to move: every binary in it depends on Python."
        raise NothingToMoveError(message, f"{LEAVE_IT_WHOLE} Or {other_layout}")
    reasons = "".join(f"\n  {item.path}: {item.reason}" for item in cut.unshared_binaries[:_LISTED])
    hint = f"{other_layout} Or if one of these is safe to move, list it under `split.move` in a recipe."
    raise NothingToMoveError(f"{wheel.label} has nothing to move safely:{reasons}", hint)


def _native_side(cut: Cut) -> NativeWheel[Wheel]:
    source = cut.source
    manifest = Manifest(
        role="native",
        project=source.name,
        native_name=cut.new_name,
        package=cut.package,
        build_id="",
        moved=cut.moved_binaries,
    )
    return NativeWheel.of(wheel_of_moved_files(source, cut.moved, manifest))
