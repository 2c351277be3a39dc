"""Dividing the wheels that a project's two phases made. Neither is assumed to hold only its half."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import Specifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.errors import BuildError
from orchestrator.formats.binaries.names import base_name, library_stem
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.machines import Machine, machines_for
from orchestrator.formats.wheels.manifest import Manifest
from orchestrator.formats.wheels.metadata import parse_requirement
from orchestrator.formats.wheels.model import Wheel, by_path
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import identifier, is_python_file, main_package, package_stem, top_of
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Recipe
from orchestrator.split.cutting.native import flat_path, native_name, place, wheel_of_moved_files, with_declarations
from orchestrator.split.repair.job import RepairJob
from orchestrator.split.repair.pair import BuildRepairer
from orchestrator.split.repair.sameness import have_same_code

IsPythonOnly = Callable[[WheelFile], bool]


class _Packages(NamedTuple):
    main: str
    """The package of the native phase's wheel whose contents become those of the native package."""
    native: str
    own: str | None
    """A package that is named after the native phase's own distribution. It is the native wheel's, code and all."""


def native_of_phase(raw: Wheel, recipe: Recipe, scratch: Path, is_python_only: IsPythonOnly) -> NativeWheel[Wheel]:
    """Make the finished native wheel from what the native phase built. Raise BuildError if that has no library."""
    return BuildRepairer(RepairJob(recipe, scratch)).native(_native_side(raw, recipe, is_python_only), [])


def thin_of_phase(raw: Wheel, native: NativeWheel[Wheel], recipe: Recipe, scratch: Path) -> Wheel:
    """Make the finished thin wheel from what the python phase built.

    Raise BuildError if that built everything, or if the two phases' requirements cannot both hold.
    """
    return BuildRepairer(RepairJob(recipe, scratch)).thin(_thin_side(raw, native, recipe), native)


def _native_side(raw: Wheel, recipe: Recipe, is_python_only: IsPythonOnly) -> NativeWheel[Wheel]:
    """Return the native phase's libraries and programs, with its headers and data, in the native package."""
    packages = _packages_of(raw, recipe)
    bindings = raw.links.python_dependent()
    dropped = matcher(recipe.split.drop)
    moving = []
    for path, file in raw.files.items():
        is_native_code = top_of(path) in (packages.native, packages.own)
        is_for_thin = not is_native_code and (is_python_file(path) or is_python_only(file))
        if not (path in bindings or dropped(path) or is_for_thin):
            moving.append(path)
    if not any(path in raw.binaries for path in moving):
        message = f"The native phase's wheel, {raw.label}, holds no library that is independent of Python."
        if bindings:
            message += f" The project ignores {recipe.build.native_flag}, or links its libraries statically."
        raise BuildError(message, "The native phase must build shared libraries, and put them in its wheel.")
    placed = place(raw, moving, packages.main, packages.native, "flat")
    tops = {top_of(path) for path in moving if path not in raw.binaries} - {packages.native, packages.own}
    manifest = Manifest(
        role="native",
        project=recipe.project.name,
        native_name=native_name(recipe, raw),
        package=packages.native,
        build_id="",
        moved={old: new for old, new in placed.items() if old in raw.binaries},
        origins={top: _new_folder_of(top, packages) for top in sorted(tops)},
        left_out=sorted(map(library_stem, bindings)),
        phase_name=raw.name,
        phase_requires=raw.metadata.get_all("Requires-Dist"),
    )
    native = wheel_of_moved_files(raw, placed, manifest)
    has_code = any(path.endswith(".py") and top_of(path) == packages.native for path in raw.files)
    return NativeWheel.of(with_declarations(native, raw) if has_code else native)


def _packages_of(raw: Wheel, recipe: Recipe) -> _Packages:
    project = recipe.project
    has_own_name = raw.key != canonicalize_name(project.name)
    own = identifier(raw.name) if has_own_name else None
    if recipe.installs_to_prefix:
        # The wheel was made from the prefix, in the native package already.
        package = main_package(raw, project.name)
        return _Packages(package, package, own)
    if own and own in map(top_of, raw.files):
        return _Packages(own, recipe.native.package or own, own)
    main = project.package or main_package(raw, project.name)
    return _Packages(main, recipe.native.package_for(package_stem(raw, main, project.name)), own)


def _new_folder_of(top: str, packages: _Packages) -> str:
    return flat_path(f"{top}/file", packages.main, packages.native).removesuffix("/file")


def _thin_side(raw: Wheel, native: NativeWheel[Wheel], recipe: Recipe) -> Wheel:
    """Return the python phase's files without the native libraries, and with what only the native phase made."""
    _check_flags_were_honoured(raw, native, recipe)
    own = without_native(raw, native.wheel)
    dropped, only_native = matcher(recipe.split.drop), matcher(recipe.split.move)
    lent = by_path(_native_phase_files(native))
    files = [file for file in lent.values() if not only_native(file.path)]
    for path, file in own.files.items():
        is_shipped_once = only_native(path) and path in lent and lent[path].digest == file.digest
        if not dropped(path) and not is_shipped_once:
            files.append(file)
    files += _programs_in_old_places(raw, native, recipe)
    return _with_all_requirements(raw.with_files(files), native)


def _check_flags_were_honoured(raw: Wheel, native: NativeWheel[Wheel], recipe: Recipe) -> None:
    bindings = set(map(library_stem, raw.links.python_dependent()))
    native_phase_built_bindings = bindings and bindings <= set(native.manifest.left_out)
    python_phase_has_libraries = any(path in native.manifest.moved for path in raw.binaries)
    if native_phase_built_bindings and python_phase_has_libraries:
        flags = f"{recipe.build.native_flag} and {recipe.build.python_flag}"
        hint = 'Make the build honour the flags, or set `mode = "whole"` under [build] to cut an ordinary wheel.'
        raise BuildError(f"The project ignores {flags}: both phases built the libraries and the bindings.", hint)


def _programs_in_old_places(raw: Wheel, native: NativeWheel[Wheel], recipe: Recipe) -> list[WheelFile]:
    """Code that the recipe does not patch still looks for a program where it was, and so does PATH."""
    code = code_of(raw).without([patch.file for patch in recipe.patches])
    only_native = matcher(recipe.split.move)
    programs = []
    for old, new in native.manifest.moved.items():
        binary = native.wheel.binaries.get(new)
        if not binary or not binary.executable or old == new or only_native(old):
            continue
        if old.startswith(DATA) or code.names(base_name(old)).is_possible:
            programs.append(raw.files.get(old) or native.wheel.files[new].moved_to(old))
    return programs


def without_native(wheel: Wheel, native: Wheel) -> Wheel:
    """Return `wheel` without its copies of what `native` holds, under any of their names.

    Raise BuildError if it has another library in the very place of one.
    """
    homes = {path: path for path in native.binaries} | (native.manifest.moved if native.manifest else {})
    namesakes = defaultdict(list)
    for path, home in homes.items():
        if home in native.binaries:
            namesakes[base_name(path)].append(native.files[home])
    copies = set()
    for path in wheel.binaries.keys() - wheel.links.python_dependent():
        if any(have_same_code(wheel.files[path], other) for other in namesakes[base_name(path)]):
            copies.add(path)
        elif path in homes and not wheel.binaries[path].is_forwarder:
            message = f"{wheel.label} has another {path} than {native.label}, and only one can have that place."
            raise BuildError(message, "Build the library in the native phase alone, or give the two their own names.")
    return wheel.without(copies | native.files.keys())


def _native_phase_files(native: NativeWheel[Wheel]) -> list[WheelFile]:
    """Return its headers and data, at the paths that they had in the native phase's wheel."""
    # The longest first, because one folder may lie inside another.
    origins = sorted(native.manifest.origins.items(), key=lambda pair: -len(pair[1]))
    files = []
    for path, file in native.wheel.files.items():
        is_generated = is_python_file(path) or path in native.manifest.linker_scripts
        if path in native.wheel.binaries or is_generated:
            continue
        for old, new in origins:
            if f"{path}/".startswith(f"{new}/"):
                files.append(file.moved_to(old + path.removeprefix(new)))
                break
    return files


# The requirements of both phases. Installers obey every line, so two lines on one name may stand together.

_EXTRA_CLAUSE = re.compile(r'extra == "([^"]+)"|"([^"]+)" == extra')
_UNKNOWN_FROM_TAGS = re.compile(r"platform_release|platform_version|implementation_version")
_PLATFORM_SYSTEMS = {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}
_IMPLEMENTATIONS = {"cpython": "CPython", "pypy": "PyPy"}


def _with_all_requirements(thin: Wheel, native: NativeWheel[Wheel]) -> Wheel:
    """The native wheel declares no requirement that it does not need itself, and none may be lost."""
    _check_requirements_agree(thin, native)
    lines = thin.metadata.get_all("Requires-Dist")
    extras = thin.metadata.get_all("Provides-Extra")
    declared = [*thin.metadata.requirements(), *native.wheel.metadata.requirements()]
    for line in native.manifest.phase_requires:
        requirement = parse_requirement(line)
        if requirement is None:
            lines += [] if line in lines else [line]
            continue
        is_on_itself = canonicalize_name(requirement.name) == thin.key and not requirement.extras
        if canonicalize_name(requirement.name) == thin.key and not requirement.specifier.contains(thin.version, True):
            # The wheel has been stamped since.
            requirement.specifier = SpecifierSet(f"=={thin.version}")
            line = str(requirement)
        if requirement not in declared and not is_on_itself:
            lines.append(line)
            declared.append(requirement)
            # Installers ignore an extra that is not announced.
            extras += sorted(_extras_in(requirement) - set(map(canonicalize_name, extras)))
    if extras != thin.metadata.get_all("Provides-Extra"):
        thin = thin.with_field("Provides-Extra", extras)
    return thin.with_field("Requires-Dist", lines)


def _extras_in(requirement: Requirement) -> set[str]:
    clauses = _EXTRA_CLAUSE.finditer(str(requirement.marker or ""))
    return {canonicalize_name(clause[1] or clause[2]) for clause in clauses}


def _check_requirements_agree(thin: Wheel, native: NativeWheel[Wheel]) -> None:
    """Raise BuildError if a line of one phase provably excludes a line of the other."""
    of_native = list(filter(None, map(parse_requirement, native.manifest.phase_requires)))
    of_python = thin.metadata.requirements()
    # A clash with a line that both phases have is the project's own, as between two of its extras.
    only_native = [item for item in of_native if item not in of_python and canonicalize_name(item.name) != thin.key]
    only_python = [item for item in of_python if item not in of_native]
    clashes = [
        f"  the native phase requires `{one}`, and the python phase `{other}`"
        for one, other in product(only_native, only_python)
        if canonicalize_name(one.name) == canonicalize_name(other.name)
        and _admits_no_version(one.specifier & other.specifier)
        and _apply_together([one, other], thin, native.wheel)
    ]
    if clashes:
        message = "\n".join(["The two phases have requirements that cannot both hold:", *dict.fromkeys(clashes)])
        hint = "Give both phases the same requirement: look for a variable that differs, and build both with one value."
        raise BuildError(message, hint)


def _apply_together(requirements: Sequence[Requirement], thin: Wheel, native: Wheel) -> bool:
    """Whether all their markers surely hold on some machine that takes the pair, with one extra or none."""
    markers = [requirement.marker for requirement in requirements if requirement.marker]
    if not markers:
        return True
    if any(_UNKNOWN_FROM_TAGS.search(str(marker)) for marker in markers):
        return False
    machines = machines_for([thin.with_field("Requires-Dist", map(str, requirements)), native])
    users = [machine for machine in machines if machine.takes(thin) and machine.takes_tags(native.tags)]
    extras = {""}.union(*map(_extras_in, requirements))
    return any(
        all(marker.evaluate(_marker_values(machine, extra)) for marker in markers)
        for machine, extra in product(users, extras)
    )


def _marker_values(machine: Machine, extra: str) -> dict[str, str]:
    """A variable that is left out would get the value of the machine that builds."""
    values = machine.marker_values
    return values | {
        "extra": extra,
        "os_name": "nt" if values["sys_platform"] == "win32" else "posix",
        "platform_system": _PLATFORM_SYSTEMS.get(values["sys_platform"], ""),
        "platform_python_implementation": _IMPLEMENTATIONS.get(values["implementation_name"], ""),
    }


def _admits_no_version(specifiers: SpecifierSet) -> bool:
    """True only where that is proved: by a pin that the rest excludes, or by bounds that cross."""
    pins = [item.version for item in specifiers if item.operator in ("==", "===") and not item.version.endswith("*")]
    try:
        if pins:
            # Each is tried, because `==1.0` also admits the `1.0+cpu` of another pin.
            return not any(specifiers.contains(Version(pin), prereleases=True) for pin in pins)
    except InvalidVersion:
        return False  # `===` takes any text
    bounds = [bound for item in specifiers for bound in _bounds_of(item)]
    lower = [bound for bound in bounds if bound.is_lower]
    upper = [bound for bound in bounds if not bound.is_lower]
    return any(
        low.version > high.version or (low.version == high.version and (low.is_strict or high.is_strict))
        for low, high in product(lower, upper)
    )


class _Bound(NamedTuple):
    version: Version
    is_lower: bool
    is_strict: bool


def _bounds_of(specifier: Specifier) -> Iterator[_Bound]:
    operator = specifier.operator
    version = Version(specifier.version.removesuffix(".*"))
    if operator in (">", ">=", "<", "<="):
        if operator == "<" and not (version.is_prerelease or version.is_postrelease):
            # `<2` excludes the pre-releases of 2 as well.
            version = Version(f"{version}.dev0")
        yield _Bound(version, is_lower=operator.startswith(">"), is_strict="=" not in operator)
    elif operator in ("==", "~="):
        *start, last = version.release if operator == "==" else version.release[:-1]
        following = ".".join(map(str, [*start, last + 1]))
        yield _Bound(Version(f"{version}.dev0") if operator == "==" else version, is_lower=True, is_strict=False)
        yield _Bound(Version(f"{version.epoch}!{following}.dev0"), is_lower=False, is_strict=True)
