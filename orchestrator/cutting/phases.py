"""Dividing the wheels that a project's two phases made. Neither is assumed to hold only its half."""

from collections.abc import Callable, Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.binaries.names import base_name, library_stem
from orchestrator.cutting.native import native_from, native_name, with_declarations
from orchestrator.cutting.place import flat_path, place
from orchestrator.errors import BuildError
from orchestrator.linkage.sources import PythonSources
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Recipe
from orchestrator.repair.job import RepairJob
from orchestrator.repair.pair import repair_native, repair_thin
from orchestrator.wheels.file import DATA, WheelFile
from orchestrator.wheels.manifest import Manifest
from orchestrator.wheels.metadata import parse_requirement
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.native import NativeWheel
from orchestrator.wheels.packages import identifier, is_python_file, main_package, native_package, top_of

_WHOLE_HINT = 'Make the build honour the flags, or set `mode = "whole"` under [build] to cut an ordinary wheel.'


def native_of_phase(
    raw: Wheel, recipe: Recipe, scratch: Path, is_python_only: Callable[[WheelFile], bool]
) -> NativeWheel[Wheel]:
    """Make the finished native wheel from what the native phase built."""
    half = native_half(raw, recipe, is_python_only)
    return NativeWheel.of(repair_native(half, RepairJob(recipe, scratch, finished=False)))


def thin_of_phase(raw: Wheel, native: NativeWheel[Wheel], recipe: Recipe, scratch: Path) -> Wheel:
    """Make the finished thin wheel from what the python phase built."""
    job = RepairJob(recipe, scratch, finished=False)
    return repair_thin(thin_half(raw, native.wheel, recipe), native.wheel, job)


def native_half(raw: Wheel, recipe: Recipe, is_python_only: Callable[[WheelFile], bool]) -> Wheel:
    """The native phase's libraries and programs, with its headers and data, in the native package."""
    project = recipe.project
    main = project.package or main_package(raw, project.name)
    # A package that is named after the native phase's own distribution is the native wheel's, code and all.
    own = identifier(raw.name) if raw.key != canonicalize_name(project.name) else None
    if own in set(map(top_of, raw.files)):
        main = own or main
    package = recipe.native.package or (main if main == own else native_package(raw, main, project.name))
    if recipe.installs_to_prefix:
        main = package = main_package(raw, project.name)
    bindings = raw.links.python_dependent()
    dropped = matcher(recipe.split.drop)

    def belongs(path: str, member: WheelFile) -> bool:
        if path in bindings or dropped(path):
            return False
        return top_of(path) in (package, own) or not (is_python_file(path) or is_python_only(member))

    moving = [path for path, member in raw.files.items() if belongs(path, member)]
    if not any(path in raw.binaries for path in moving):
        message = f"The native phase's wheel, {raw.label}, holds no library that is independent of Python."
        if bindings:
            message += f" The project ignores {recipe.build.native_flag}, or links its libraries statically."
        raise BuildError(message, "The native phase must build shared libraries, and put them in its wheel.")
    placed = place(raw, moving, main, package, "flat")
    tops = {top_of(path) for path in moving if path not in raw.binaries} - {package, own}
    manifest = Manifest(
        role="native",
        project=project.name,
        native_name=native_name(recipe, raw),
        package=package,
        build_id="",
        moved={old: new for old, new in placed.items() if old in raw.binaries},
        origins={top: flat_path(f"{top}/x", main, package).removesuffix("/x") for top in sorted(tops)},
        left_out=sorted(map(library_stem, bindings)),
        phase_name=raw.name,
        phase_requires=raw.metadata.get_all("Requires-Dist"),
    )
    native = native_from(raw, placed, manifest)
    has_code = any(path.endswith(".py") and top_of(path) == package for path in raw.files)
    return with_declarations(native, raw) if has_code else native


def thin_half(raw: Wheel, native: Wheel, recipe: Recipe) -> Wheel:
    """The python phase's files without the native libraries, and with what only the native phase made."""
    manifest = native.manifest
    assert manifest
    bindings = set(map(library_stem, raw.links.python_dependent()))
    if bindings and bindings <= {*manifest.left_out} and len(without_native(raw, native).files) < len(raw.files):
        flags = f"{recipe.build.native_flag} and {recipe.build.python_flag}"
        raise BuildError(f"The project ignores {flags}: both phases built the libraries and the bindings.", _WHOLE_HINT)
    dropped, moved = matcher(recipe.split.drop), matcher(recipe.split.move)
    lent = dict(_native_phase_files(native))
    files = {path: member for path, member in lent.items() if not moved(path)}
    files |= {
        path: member
        for path, member in without_native(raw, native).files.items()
        if not dropped(path) and not (moved(path) and path in lent and lent[path].digest == member.digest)
    }
    # Code that the recipe does not patch still looks for a program in its old place.
    sources = PythonSources(raw, skip=[patch.file for patch in recipe.patches])
    for old, new in manifest.moved.items():
        is_program = new in native.binaries and native.binaries[new].executable and old != new
        if is_program and not moved(old) and (old.startswith(DATA) or sources.naming(base_name(old))):
            files[old] = raw.files.get(old, native.files[new].moved_to(old))
    # The native wheel declares no requirement that it does not need itself, and none may be lost.
    known = {
        raw.key,
        *(canonicalize_name(item.name) for wheel in (raw, native) for item in wheel.metadata.requirements()),
    }
    lines = raw.metadata.get_all("Requires-Dist")
    lines += [
        line
        for line in manifest.phase_requires
        if (r := parse_requirement(line)) and canonicalize_name(r.name) not in known
    ]
    return raw.with_files(files.values()).with_field("Requires-Dist", lines)


def without_native(wheel: Wheel, native: Wheel) -> Wheel:
    """`wheel` without its copies of what `native` holds, under any of their names."""
    moved = native.manifest.moved if native.manifest else {}
    names = {base_name(path) for path in (*moved, *native.binaries)}
    bindings = wheel.links.python_dependent()

    def is_copy(path: str) -> bool:
        return path in native.files or (path in wheel.binaries and base_name(path) in names and path not in bindings)

    return wheel.with_files(file for file in wheel.files.values() if not is_copy(file.path))


def _native_phase_files(native: Wheel) -> Iterator[tuple[str, WheelFile]]:
    """Its headers and data, by the paths that they had."""
    assert native.manifest
    origins = sorted(native.manifest.origins.items(), key=lambda pair: -len(pair[1]))
    for path, member in native.files.items():
        is_ours = is_python_file(path) or path in native.manifest.linker_scripts
        if path not in native.binaries and not is_ours:
            for old, new in origins:
                if f"{path}/".startswith(f"{new}/"):
                    yield old + path[len(new) :], member.moved_to(old + path[len(new) :])
                    break
