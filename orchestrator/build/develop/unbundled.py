"""The wheels of an editable. They never leave this machine, so they use its libraries where they lie."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from orchestrator.base import records
from orchestrator.build.backend.from_release import Completed
from orchestrator.build.freshness.key import Inputs
from orchestrator.build.jobs.native import repaired_native
from orchestrator.build.planning.project import SourceProject
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.links import needed_names
from orchestrator.formats.wheels.manifest import IDENTITY_FILE
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.paths import folder_of, search_entry
from orchestrator.recipe.model import External, Recipe
from orchestrator.split.cutting.phases import thin_of_phase
from orchestrator.split.repair.apply import apply_edits
from orchestrator.split.repair.generated.package import with_version
from orchestrator.split.repair.job import Edit


def native(raw: Wheel, inputs: Inputs, project: SourceProject) -> Wheel:
    """Return the native wheel, with an identity that an edit inside its libraries does not change."""
    repaired = repaired_native(raw, inputs, project, _bundling_nothing(project.recipe))
    wheel = _finding_outside_libraries(repaired.wheel, raw, project)
    # The bindings link the libraries dynamically, so they fit for as long as all else stays the same.
    others = {path: file.digest for path, file in wheel.files.items() if path not in wheel.binaries}
    del others[f"{repaired.manifest.package}/{IDENTITY_FILE}"]
    identity = records.digest(str(project.source), sorted(wheel.binaries), others)[:16]
    return with_version(wheel.with_manifest(repaired.manifest.updated(build_id=identity)), wheel.version)


def thin(raw: Completed, native_wheel: NativeWheel[Wheel], project: SourceProject) -> Wheel:
    repaired = thin_of_phase(raw.wheel, native_wheel, _bundling_nothing(raw.recipe), project.scratch)
    return _finding_outside_libraries(repaired, raw.wheel, project)


def uncut(raw: Wheel, project: SourceProject) -> Wheel:
    """Return an ordinary wheel whose binaries find each other without the tree that built them."""
    edits = {}
    for path, binary in raw.binaries.items():
        kept = [entry for entry in binary.search if not _is_in_cache(entry, project)]
        if len(kept) < len(binary.search):
            own = [search_entry(binary, path, folder_of(target)) for target in raw.links.edges[path].values()]
            edits[path] = Edit(search=tuple(dict.fromkeys([*own, *kept])))
    return apply_edits(raw, edits, project.scratch)


def _bundling_nothing(recipe: Recipe) -> Recipe:
    everything = External(libraries=("*",))
    return replace(recipe, repair=replace(recipe.repair, plat=None, external=(*recipe.repair.external, everything)))


def _finding_outside_libraries(wheel: Wheel, raw: Wheel, project: SourceProject) -> Wheel:
    """Put back the search paths into this machine's folders, which a repair removes."""
    linked_with = [entry for binary in raw.binaries.values() for entry in binary.search]
    entries = dict.fromkeys([*linked_with, *project.recipe.repair.search])
    folders = [entry for entry in entries if Path(entry).is_absolute() and not _is_in_cache(entry, project)]
    edits = {}
    for path, binary in wheel.binaries.items():
        outside = [name for name in needed_names(binary) if name not in wheel.links.edges[path]]
        wanted = [folder for folder in folders if _holds_any(folder, outside) and folder not in binary.search]
        if wanted and binary.format != "pe":
            edits[path] = Edit(search=(*binary.search, *wanted))
    return apply_edits(wheel, edits, project.scratch)


def _holds_any(folder: str, names: Sequence[str]) -> bool:
    return any(Path(folder, base_name(name)).exists() for name in names)


def _is_in_cache(entry: str, project: SourceProject) -> bool:
    return Path(entry).is_relative_to(project.folder)
