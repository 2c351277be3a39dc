"""The one repair that built pairs, cut pairs and third-party extensions all go through."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import base_name
from orchestrator.repair.apply import apply_edits
from orchestrator.repair.bundle import bundle
from orchestrator.repair.copies import drop_copies
from orchestrator.repair.downstream import cmake_forwarders, linker_scripts, retarget_cmake
from orchestrator.repair.forwarders import add_forwarders
from orchestrator.repair.job import RepairJob
from orchestrator.repair.loader import loader_name, with_loader, with_pin
from orchestrator.repair.package import build_id, library_folders, with_package
from orchestrator.repair.patches import apply_patches
from orchestrator.repair.relink import link_edits, rename_edits
from orchestrator.repair.tags import concrete_tags, platform_tags
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.links import needed_names
from orchestrator.wheels.model import ANY_PYTHON, Wheel
from orchestrator.wheels.packages import is_header, top_of
from orchestrator.wheels.paths import folder_of, join


def repair_native(wheel: Wheel, job: RepairJob, thin: Wheel | None = None) -> Wheel:
    """`thin` is the other half of a cut. A built native wheel is repaired before that exists."""
    manifest = wheel.manifest
    assert manifest
    wheel = wheel.with_tags([ANY_PYTHON], concrete_tags(wheel))
    if not job.finished:
        wheel, fates = drop_copies(wheel, by_soname=True)
        wheel, renamed = bundle(wheel, {}, next(iter(library_folders(wheel)), f"{manifest.package}/lib"), job)
        elf = {old: new for old, new in fates.items() if wheel.binaries[new].format == "elf"}
        scripts = linker_scripts(wheel, elf)
        wheel = retarget_cmake(wheel.adding(scripts.values()), _by_name(fates))
        moved = {old: fates.get(new, new) for old, new in manifest.moved.items()}
        manifest = msgspec.structs.replace(manifest, moved=moved, renamed=renamed, linker_scripts=sorted(scripts))
        wheel = apply_edits(replace(wheel, manifest=manifest), rename_edits(wheel, _new_names(fates)), job.scratch)
    wheel = _linked(wheel, thin.binaries if thin else {}, job)
    if thin:
        wheel = wheel.with_files([*cmake_forwarders(thin, manifest.package).values(), *wheel.files.values()])
    manifest = msgspec.structs.replace(manifest, build_id=build_id(wheel), library_folders=library_folders(wheel))
    wheel = with_package(replace(wheel, manifest=manifest), thin.files if thin else ())
    return wheel.with_tags(wheel.interpreters, platform_tags(wheel, job))


def repair_thin(wheel: Wheel, native: Wheel, job: RepairJob) -> Wheel:
    manifest = native.manifest
    assert manifest and native.platform
    wheel = _against(wheel, [native], job)
    if not job.finished:
        wheel = add_forwarders(wheel, native, job)
    files = dict(wheel.files)
    vacated = {old: new for old, new in manifest.moved.items() if top_of(old) != manifest.package}
    if native.platform.system == "linux" and any(map(is_header, files)):
        files |= linker_scripts(wheel, vacated)
    if native.platform.system == "windows":
        files |= _placeholders(wheel, vacated, native.name)
    places = _by_name({path: path for path in native.files if path.endswith((".lib", ".dll.a"))} | manifest.moved)
    wheel = retarget_cmake(wheel.with_files(files.values()), places)
    wheel = apply_patches(wheel, job.recipe.patches, {"loader": loader_name(wheel), "package": manifest.package})
    return with_loader(wheel, native, job)


def repair_extension(wheel: Wheel, libraries: Sequence[Wheel], job: RepairJob) -> Wheel:
    """Make a third party's wheel load from `libraries`, and pin them."""
    wheel = _against(wheel, libraries, job)
    native = next((library for library in libraries if library.role == "native"), None)
    return with_loader(wheel, native, job) if native else wheel


def self_contained(wheel: Wheel, job: RepairJob) -> Wheel:
    """A freshly built ordinary wheel with its outside libraries bundled, ready to be cut."""
    wheel = wheel.with_tags(wheel.interpreters, concrete_tags(wheel))
    return bundle(wheel, {}, _vendor_folder(wheel), job)[0]


def _vendor_folder(wheel: Wheel) -> str:
    return f"{wheel.stem.partition('-')[0]}.libs"


def _against(wheel: Wheel, libraries: Sequence[Wheel], job: RepairJob) -> Wheel:
    beside = {path: binary for library in libraries for path, binary in library.binaries.items()}
    renames: dict[str, str] = {}
    for manifest in filter(None, (library.manifest for library in libraries)):
        renames |= _new_names(manifest.moved) | manifest.renamed
    partner_tags = libraries[0].platform_tags
    wheel = wheel.with_tags(wheel.interpreters, concrete_tags(wheel) if wheel.platform else partner_tags)
    if not job.finished:
        wheel, fates = drop_copies(wheel, by_soname=False)
        renames |= _new_names(fates)
    wheel = apply_edits(wheel, rename_edits(wheel, renames), job.scratch)
    if not job.finished:
        wheel, _ = bundle(wheel, beside, _vendor_folder(wheel), job)
    wheel = _linked(wheel, beside, job)
    for library in libraries:
        wheel = with_pin(wheel, library)
    return wheel.with_tags(wheel.interpreters, platform_tags(wheel, job, partner_tags))


def _linked(wheel: Wheel, beside: Mapping[str, Binary], job: RepairJob) -> Wheel:
    """Set search paths, and require the wheels that supply the recipe's external libraries."""
    wheel = apply_edits(wheel, link_edits(wheel, beside, job), job.scratch)
    rules = (job.external(name) for binary in wheel.binaries.values() for name in needed_names(binary))
    lines = [*wheel.metadata.get_all("Requires-Dist"), *sorted({r.requirement for r in rules if r and r.requirement})]
    return replace(wheel, metadata=wheel.metadata.with_field("Requires-Dist", dict.fromkeys(lines)))


def _new_names(fates: Mapping[str, str]) -> dict[str, str]:
    return {base_name(old): base_name(new) for old, new in fates.items()}


def _by_name(fates: Mapping[str, str]) -> dict[str, str]:
    return {base_name(name): new for old, new in fates.items() for name in (old, new)}


def _placeholders(wheel: Wheel, moved: Mapping[str, str], native_name: str) -> dict[str, WheelFile]:
    """`os.add_dll_directory` raises on a folder that is gone, and installers make no empty ones."""
    emptied = set(map(folder_of, moved)) - set(map(folder_of, wheel.files)) - {""}
    return {
        join(folder, "MOVED.txt"): WheelFile.of(join(folder, "MOVED.txt"), f"These DLLs are now in {native_name}.\n")
        for folder in emptied
    }
