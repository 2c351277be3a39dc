"""The layout `bindings`: the native wheel keeps the project's name and paths, and the bindings move."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from orchestrator.audit.linkage.binary_strings import BinaryStrings
from orchestrator.base.errors import InputError
from orchestrator.formats.binaries.names import base_name, names_a_python, unhashed
from orchestrator.formats.wheels.file import DATA
from orchestrator.formats.wheels.links import asks_for_its_path, finds_itself
from orchestrator.formats.wheels.manifest import BINDINGS_SCHEMA, Manifest, new_name
from orchestrator.formats.wheels.model import ANY_PYTHON, StoredWheel, Wheel
from orchestrator.formats.wheels.narrowing import narrowed
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import is_python_file, main_package, package_stem, top_of
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Recipe
from orchestrator.split.cutting.differences import check_fits_given, differing_paths, kept_apart, listed, shared_part
from orchestrator.split.cutting.modules import BindingPlacer
from orchestrator.split.cutting.native import wheel_of_moved_files
from orchestrator.split.cutting.relocation import (
    LEAVE_IT_WHOLE,
    Cut,
    CutWheels,
    NothingToMoveError,
    Reason,
    Relocation,
    Rule,
    check_package_is_free,
)
from orchestrator.split.cutting.shared_metadata import oldest_python, requirements_differ
from orchestrator.split.repair.generated.loader import loader_name
from orchestrator.split.repair.generated.package import build_id
from orchestrator.split.repair.job import RepairJob
from orchestrator.split.repair.pair import ReleaseRepairer
from orchestrator.split.repair.patches import apply_patches
from orchestrator.split.repair.relocated import RelocatedBindings, finish_native, finish_thin
from orchestrator.split.repair.sameness import library_renames

# Which files of a finished wheel move to the thin wheel when the bindings are relocated.
#
# What depends on Python's ABI moves, and so do the modules and libraries that differ between Pythons.
# Everything else stays where it is.


def plan_bindings(wheel: Wheel, recipe: Recipe, differing: Collection[str] = (), given: Manifest | None = None) -> Cut:
    """Say where each file of `wheel` goes.

    `differing` are the files that another Python's wheel has otherwise. `given` describes the native wheel, if that
    exists already.
    """
    dropped = set(filter(matcher(recipe.split.drop), wheel.files))
    # The wheel itself remembers what was read of its Python code, which the checks need again.
    kept = wheel.without(dropped) if dropped else wheel
    moving = dict.fromkeys(sorted(kept.links.python_dependent()), Reason(Rule.DEPENDS_ON_PYTHON))
    main = recipe.project.package or main_package(wheel, wheel.name)
    package = given.package if given else f"{package_stem(wheel, main, wheel.name)}_bindings"
    modules = [path for path in sorted(differing) if path.endswith(".py") and not path.startswith(DATA)]
    libraries = _movable_libraries(kept, differing, package, given)
    moving = dict.fromkeys(sorted(kept.links.depending_on(libraries)), Reason(Rule.NEEDS_WHAT_DIFFERS)) | moving
    moving |= {path: Reason(Rule.DIFFERS) for path in (*modules, *libraries) if path in kept.files}

    relocations = {path: Relocation(path, None, "dropped", Reason(Rule.RECIPE_DROPS)) for path in wheel.files}
    relocations |= {path: Relocation(path, path, "native", Reason(Rule.NEEDS_NO_PYTHON)) for path in kept.files}
    for path, placement in BindingPlacer(kept, moving, package, given).placements().items():
        relocations[path] = Relocation(path, placement.path, "thin", moving[path])
        if path in kept.binaries and top_of(placement.path) == package:
            for data in _data_named_by(path, kept):
                relocations[data] = Relocation(data, f"{package}/{data}", "thin", Reason(Rule.COPIED, base_name(path)))
    name = (given.thin_name if given else recipe.split.bindings_name) or new_name(wheel.name, "bindings")
    return Cut(wheel, "bindings", relocations, name, package)


def _movable_libraries(wheel: Wheel, differing: Collection[str], package: str, given: Manifest | None) -> list[str]:
    """Return those that can go with the bindings, as can all that needs them. Any other is a cause for refusal."""
    links, bindings = wheel.links, wheel.links.python_dependent()

    def keeps_working(path: str) -> bool:
        binary = wheel.binaries[path]
        # What opens a plug-in may take no forwarder for it. Only an ELF library leaves one, and keeps its folder.
        is_plain = bool(links.users[path]) and (binary.format == "elf" or not finds_itself(binary))
        return is_plain and not binary.has_trailer

    candidates = [path for path in sorted(differing) if path in wheel.binaries and path not in bindings]
    affected = links.depending_on(candidates) - bindings
    obstacles = BindingPlacer(wheel, affected, package, given).obstacles() if affected else {}
    stuck = [path for path in affected if path in obstacles or not keeps_working(path)]
    return sorted(set(candidates).difference(links.reachable(stuck)))


def _data_named_by(dll: str, wheel: Wheel) -> Iterator[str]:
    """Yield the files that a DLL which has left its folder would look for beside its new place."""
    if asks_for_its_path(wheel.binaries[dll]):
        strings = BinaryStrings(wheel.files[dll])
        for path in wheel.files.keys() - wheel.binaries.keys():
            if not is_python_file(path) and not path.startswith(DATA) and strings.leads_to(path):
                yield path


# Making the wheels of the layout `bindings`, once it is settled what they share.


def new_pair(cuts: Sequence[Cut], shared: Wheel, job: RepairJob) -> list[Wheel]:
    """Return the native wheel that `shared` becomes, and then a thin wheel for each cut."""
    native = NativeWheel.of(shared.with_manifest(_native_manifest(cuts, shared)))
    bindings = [_bindings_of(cut, native, None, job) for cut in cuts]
    finished = NativeWheel.of(finish_native(native, bindings, job))
    return [finished.wheel, *(finish_thin(item, finished, job) for item in bindings)]


def thin_for(cut: Cut, given: NativeWheel[StoredWheel], job: RepairJob) -> Wheel:
    """Return the thin wheel for a native wheel that exists. Raise InputError if that lacks a stub for it."""
    bindings = _bindings_of(cut, given, given.manifest, job)
    stubs = [placement.stub for placement in bindings.placements.values() if placement.stub and not placement.is_found]
    absent = [stub for stub in stubs if stub not in given.wheel.files]
    if absent:
        message = f"{cut.source.label} needs files that {given.wheel.label} lacks: {', '.join(absent)}."
        raise InputError(message, "Split all the release's wheels together.")
    return finish_thin(bindings, given, job)


def as_it_was_cut(native: NativeWheel[StoredWheel]) -> Wheel:
    """Return a native wheel for comparing by hashes: the files that we edited have those from before."""
    files = native.wheel.files
    return native.wheel.adding(files[path]._replace(digest=digest) for path, digest in native.manifest.edited.items())


def _bindings_of(cut: Cut, native: NativeWheel[Wheel], given: Manifest | None, job: RepairJob) -> RelocatedBindings:
    check_package_is_free(cut.source, cut.package, "Use `--relocate libraries`.")
    kept = cut.source.without({path for path, item in cut.relocations.items() if item.side == "dropped"})
    moving = [path for path, item in cut.relocations.items() if item.moves and not item.is_copy]
    placer = BindingPlacer(kept, moving, cut.package, given)
    placer.refuse_what_cannot_work()
    manifest = native.manifest.updated(schema=BINDINGS_SCHEMA, role="thin", moved=cut.moved_binaries, edited={})
    thin = wheel_of_moved_files(cut.source, cut.moved, manifest)
    thin = thin.with_tags(thin.interpreters, ReleaseRepairer(job).platform_tags(thin, ()))
    return RelocatedBindings(thin, kept, placer.placements(), library_renames(native.wheel, cut.remainder))


def _native_manifest(cuts: Sequence[Cut], shared: Wheel) -> Manifest:
    moved = {item.path: item.new_path for cut in cuts for item in cut.relocations.values() if item.moves}
    return Manifest(
        # Earlier releases would take the wheel that keeps the project's name for the thin one.
        schema=BINDINGS_SCHEMA,
        role="native",
        layout="bindings",
        project=shared.name,
        native_name=shared.name,
        thin_name=cuts[0].new_name,
        package=cuts[0].package,
        # The bindings belong to the Python code as much as to the libraries.
        build_id=build_id(shared.files.values()),
        moved={old: new for old, new in moved.items() if new and old not in shared.files},
    )


# The layout `bindings`: the native wheel keeps the project's name and paths, and the bindings move.


@dataclass(frozen=True)
class BindingsLayout:
    job: RepairJob
    given: NativeWheel[StoredWheel] | None = None
    """The native wheel of this release, if that has been made before."""
    is_supplier_chosen: bool = False
    """The user has said that the first wheel's files, or the given one's, can serve every Python."""

    def plan(self, wheels: Sequence[Wheel]) -> list[Cut]:
        if self.given is None:
            differing = differing_paths(wheels, self.is_supplier_chosen) | _named_for_one_python(wheels)
            return [plan_bindings(wheel, self.job.recipe, differing) for wheel in wheels]
        given = self.given.manifest
        kept_apart_before = set(map(unhashed, given.moved))
        return [
            plan_bindings(
                wheel, self.job.recipe, [path for path in wheel.files if unhashed(path) in kept_apart_before], given
            )
            for wheel in wheels
        ]

    def assemble(self, cuts: Sequence[Cut]) -> CutWheels:
        remainders = [self._patched(cut) for cut in cuts]
        if self.given:
            return self._for_given(cuts, remainders, self.given)
        if stuck := _named_for_one_python(remainders):
            message = f"These libraries have another name for each Python, and cannot move:{listed(stuck)}"
            raise InputError(message, "Use `--relocate libraries`.")
        shared, findings = shared_part(remainders, self.is_supplier_chosen)
        shared = shared.with_tags([ANY_PYTHON], self._platform_tags(shared))
        if not any(cut.moved for cut in cuts):
            return CutWheels([_one_wheel([cut.source for cut in cuts], shared)], findings=findings)
        return CutWheels(new_pair(cuts, shared, self.job), findings=[*findings, *kept_apart(cuts[0])])

    def _for_given(self, cuts: Sequence[Cut], remainders: list[Wheel], given: NativeWheel[StoredWheel]) -> CutWheels:
        unedited = as_it_was_cut(given)
        findings = [
            finding
            for remainder in remainders
            for finding in check_fits_given(unedited, remainder, self.is_supplier_chosen)
        ]
        thins: list[Wheel] = [thin_for(cut, given, self.job) for cut in cuts]
        # Once released, it is tagged for the Pythons that it had then. The new ones need a copy.
        copies = [
            wheel for wheel in narrowed([given.wheel, *thins], [given.wheel]) if wheel not in (given.wheel, *thins)
        ]
        is_used = not copies or any(not given.wheel.interpreters.isdisjoint(thin.interpreters) for thin in thins)
        return CutWheels([*copies, *thins], [given.wheel] if is_used else [], findings)

    def _patched(self, cut: Cut) -> Wheel:
        patches = [patch for patch in self.job.recipe.patches if "bindings" in patch.layouts]
        return apply_patches(cut.remainder, patches, {"loader": loader_name(cut.source), "package": cut.package})

    def _platform_tags(self, wheel: Wheel) -> list[str]:
        return ReleaseRepairer(self.job).platform_tags(wheel, ())


def _one_wheel(sources: Sequence[Wheel], retagged: Wheel) -> Wheel:
    """Nothing depends on Python's ABI, so one wheel serves every Python."""
    first = sources[0]
    if not any(tag.python.startswith(("cp", "pp")) for tag in first.interpreters):
        raise NothingToMoveError(f"{first.label} has nothing to move: it suits every Python.", LEAVE_IT_WHOLE)
    if requirements_differ(sources):
        message = f"One wheel of {first.title} would serve later Pythons too, and what those require is unknown."
        raise InputError(message, "Give all its wheels the same Requires-Dist, with markers.")
    if retagged.metadata.get("Requires-Python"):
        return retagged
    # The tag was all that kept older Pythons away.
    return retagged.with_field("Requires-Python", [oldest_python(sources)])


def _named_for_one_python(wheels: Sequence[Wheel]) -> set[str]:
    """Code may work out such a name, and a shared wheel has the file under only one."""
    named = {path for wheel in wheels for path in wheel.binaries if names_a_python(path)}
    return {path for path in named if not all(path in wheel.files for wheel in wheels)}
