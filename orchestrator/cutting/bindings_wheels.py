"""Making the wheels of the layout `bindings`, once it is settled what they share."""

from collections.abc import Sequence

from orchestrator.cutting.differences import library_renames
from orchestrator.cutting.layout import check_package_is_free
from orchestrator.cutting.modules import old_places
from orchestrator.cutting.native import wheel_of_moved_files
from orchestrator.cutting.relocation import Cut
from orchestrator.errors import InputError
from orchestrator.repair.generated.package import build_id
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import ReleaseRepairer
from orchestrator.repair.relocated import RelocatedBindings, finish_native, relocate_bindings
from orchestrator.wheels.manifest import MANIFEST_SCHEMA, Manifest
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.native import NativeWheel


def new_pair(cuts: Sequence[Cut], shared: Wheel, job: RepairJob) -> list[Wheel]:
    """Return the native wheel that `shared` becomes, and then a thin wheel for each cut."""
    manifest = _native_manifest(cuts, shared)
    relocated = [_relocated(cut, shared, manifest, job) for cut in cuts]
    native = finish_native(shared.with_manifest(manifest), relocated, job)
    return [native, *(item.wheel for item in relocated)]


def thin_for(cut: Cut, given: NativeWheel[StoredWheel], job: RepairJob) -> Wheel:
    """Return the thin wheel for a native wheel that exists. Raise InputError if that lacks a file for it."""
    relocated = _relocated(cut, given.wheel, given.manifest, job)
    absent = [file.path for file in relocated.left_behind if file.path not in given.wheel.files]
    if absent:
        message = f"{cut.source.label} needs files that {given.wheel.label} lacks: {', '.join(absent)}."
        raise InputError(message, "Split all the release's wheels together.")
    return relocated.wheel


def _relocated(cut: Cut, native: Wheel, native_manifest: Manifest, job: RepairJob) -> RelocatedBindings:
    check_package_is_free(cut.source, cut.package, "Use `--relocate libraries`.")
    places = old_places(cut)
    manifest = native_manifest.updated(role="thin", moved=cut.moved_binaries)
    thin = wheel_of_moved_files(cut.source, cut.moved, manifest)
    thin = thin.with_tags(thin.interpreters, ReleaseRepairer(job).platform_tags(thin, ()))
    renames = library_renames(native, cut.remainder)
    return relocate_bindings(thin, manifest, native, renames, places, job)


def _native_manifest(cuts: Sequence[Cut], shared: Wheel) -> Manifest:
    moved = {item.path: item.new_path for cut in cuts for item in cut.relocations.values() if item.moves}
    return Manifest(
        # Earlier releases would take the wheel that keeps the project's name for the thin one.
        schema=MANIFEST_SCHEMA,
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
