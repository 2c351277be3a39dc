"""Building bindings against a native wheel that was cut from a release, which was not made to be built against."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from orchestrator.base.errors import BadWheelError
from orchestrator.build.planning.project import SourceProject
from orchestrator.formats.binaries.names import base_name, unhashed
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.links import needed_names
from orchestrator.formats.wheels.manifest import Manifest
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeRef, NativeWheel
from orchestrator.formats.wheels.packages import identifier, is_cmake_config, is_header, is_python_file, top_of
from orchestrator.formats.wheels.paths import folder_of, join, search_folders
from orchestrator.formats.wheels.read import peek_wheel, read_sound_wheel
from orchestrator.host.environments import other_requirements
from orchestrator.recipe.model import Recipe
from orchestrator.split.finish.shipment import Built
from orchestrator.split.repair.apply import apply_edits
from orchestrator.split.repair.job import Edit


class Completed(NamedTuple):
    wheel: Wheel
    recipe: Recipe
    """Without the patches of the files that came from the release. Those were patched when it was cut."""


def completed(raw: Wheel, native: Built, project: SourceProject) -> Completed:
    """Return the python phase's wheel, with what only a native phase would have made.

    Cutting a release leaves its headers in the thin wheel, and any library that Python opens by path. They are taken
    from that thin wheel, if it lies beside the native one. So are the requirements that supply libraries.
    """
    recipe = project.recipe
    if not native.is_from_a_release:
        return Completed(raw, recipe)
    raw = _needing_bundled_copies(raw, native.wheel, project)
    thin = _thin_beside(native.wheel, project)
    if thin is None:
        return Completed(raw, recipe)
    not_wanted = {*raw.files, *thin.links.python_dependent()}
    lent = {path: file for path, file in thin.files.items() if path not in not_wanted and _is_native_output(file)}
    if lent:
        project.progress.say(f"taking {len(lent)} headers and other files of the library from {thin.label}")
    if _loads_from_other_wheels(native.wheel, thin):
        raw = _with_requirements_of(thin, raw, native.wheel, project)
    patches = tuple(patch for patch in recipe.patches if patch.file not in lent)
    return Completed(raw.adding(lent.values()), replace(recipe, patches=patches))


def _loads_from_other_wheels(native: Wheel, thin: Wheel) -> bool:
    """Whether a search path leads out of the pair, as a CUDA release's do to NVIDIA's wheels."""
    own = {top_of(path) for path in (*native.files, *thin.files)}
    searched = {top_of(folder) for path, binary in native.binaries.items() for folder in search_folders(binary, path)}
    return not searched <= own


def _with_requirements_of(thin: Wheel, raw: Wheel, native: Wheel, project: SourceProject) -> Wheel:
    """A release's own job may add requirements that the source does not name. Nothing tells which hold libraries."""
    named = [requirement.name for requirement in raw.metadata.requirements()]
    added = other_requirements(thin.metadata.get_all("Requires-Dist"), [native], named)
    if added:
        project.progress.say(f"taking {len(added)} requirements from {thin.label}, for libraries in other wheels")
    return raw.with_field("Requires-Dist", [*raw.metadata.get_all("Requires-Dist"), *added])


def _needing_bundled_copies(raw: Wheel, native: Wheel, project: SourceProject) -> Wheel:
    """Point bindings that were linked with this machine's libfoo.so.3 at the release's libfoo-1a2b3c4d.so.3.1.

    Otherwise a second copy would be bundled, and the process would hold both.
    """
    bundled: dict[str, str] = {}
    for path, binary in native.binaries.items():
        name = base_name(path)
        if unhashed(name) != name and not binary.is_forwarder:
            # The file has the full version. A SONAME has only the start of it.
            parts = unhashed(name).split(".")
            bundled |= {".".join(parts[:count]): name for count in range(2, len(parts) + 1)}
    edits = {}
    for path, binary in raw.binaries.items():
        outside = [name for name in needed_names(binary) if name not in raw.links.edges[path]]
        edits[path] = Edit(renames={name: bundled[name] for name in outside if name in bundled})
    return apply_edits(raw, edits, project.scratch)


def _is_native_output(file: WheelFile) -> bool:
    if file.binary:
        return not file.binary.is_forwarder
    return is_header(file.path) or file.path.endswith((".cmake", ".pc"))


def _thin_beside(native: StoredWheel, project: SourceProject) -> StoredWheel | None:
    start = f"{identifier(project.recipe.project.name)}-{native.version}-".lower()
    for path in sorted(native.path.parent.glob("*.whl")):
        if not path.name.lower().startswith(start):
            continue
        try:
            needed = NativeRef.all_needed_by(peek_wheel(path))
        except BadWheelError:
            continue  # the user did not name this file
        if any(reference.is_met_by(native) for reference in needed):
            return read_sound_wheel(path, project.scratch)
    return None


def for_linking(native: NativeWheel[StoredWheel], project: SourceProject) -> StoredWheel:
    """Return a wheel that was cut from a release as a build's environment should have it. Its file stays as it is."""
    wheel = native.wheel
    thin = _thin_beside(wheel, project)
    borrowed = _needed_to_build(thin, native.manifest) if thin else []
    if thin and project.recipe.installs_to_prefix:
        borrowed += _cmake_package(thin)
    complete = wheel.with_files([*borrowed, *wheel.files.values()])
    # `-lfoo` looks for libfoo.so, but a release may have only libfoo-1a2b3c4d.so.3.1. Each former name gets a link.
    former_names = dict(native.manifest.moved)
    for path, binary in complete.binaries.items():
        if top_of(path) == native.manifest.package and not binary.executable and not binary.is_forwarder:
            plain = re.sub(r"\.so\.[\d.]+$", ".so", unhashed(base_name(path)))
            former_names.setdefault(join(folder_of(path), plain), path)
    return complete.with_manifest(native.manifest.updated(moved=former_names)).stored_at(wheel.path)


def _needed_to_build(thin: Wheel, manifest: Manifest) -> list[WheelFile]:
    """Return the thin wheel's headers and Python-free libraries, at the paths where a build looks for them."""
    library_folder = next(iter(manifest.library_folders), manifest.package)
    bindings = thin.links.python_dependent()
    files = []
    for path, file in thin.files.items():
        _, is_included, header = path.partition("/include/")
        binary = thin.binaries.get(path)
        if is_included:
            files.append(file.moved_to(f"{manifest.package}/include/{header}"))
        elif binary and not (binary.executable or binary.is_forwarder or path in bindings):
            files.append(file.moved_to(join(library_folder, base_name(path))))
    return files


def _cmake_package(thin: Wheel) -> list[WheelFile]:
    """Return the thin wheel's CMake files and what they may name, in their own places. `find_package` is led there."""
    if not any(map(is_cmake_config, thin.files)):
        return []
    return [file for path, file in thin.files.items() if not is_python_file(path) and not path.startswith(DATA)]
