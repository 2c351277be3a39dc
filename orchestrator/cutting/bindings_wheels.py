"""Making the wheels of the layout `bindings`, once it is settled what they share."""

from collections.abc import Sequence

from orchestrator.cutting.differences import library_renames
from orchestrator.cutting.layout import check_package_is_free
from orchestrator.cutting.modules import BindingPlacer
from orchestrator.cutting.native import wheel_of_moved_files
from orchestrator.cutting.relocation import Cut
from orchestrator.errors import InputError
from orchestrator.repair.generated.package import build_id
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import ReleaseRepairer
from orchestrator.repair.relocated import RelocatedBindings, finish_native, finish_thin
from orchestrator.wheels.manifest import BINDINGS_SCHEMA, Manifest
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.native import NativeWheel


def new_pair(cuts: Sequence[Cut], shared: Wheel, job: RepairJob) -> list[Wheel]:
    """Return the native wheel that `shared` becomes, and then a thin wheel for each cut."""
    native = NativeWheel.of(shared.with_manifest(_native_manifest(cuts, shared)))
    bindings = [_bindings_of(cut, native, None, job) for cut in cuts]
    finished = NativeWheel.of(finish_native(native, bindings, job))
    return [finished.wheel, *(finish_thin(item, finished, job) for item in bindings)]


def thin_for(cut: Cut, given: NativeWheel[StoredWheel], job: RepairJob) -> Wheel:
    """Return the thin wheel for a native wheel that exists. Raise InputError if that lacks a stub for it."""
    bindings = _bindings_of(cut, given, given.manifest, job)
    stubs = [placement.stub for placement in bindings.placements.values() if placement.stub]
    # Version 2 made more of its stubs packages.
    absent = [
        stub for stub in stubs if not given.wheel.files.keys() & {stub, stub.removesuffix(".py") + "/__init__.py"}
    ]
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
