"""`merge`: one wheel that holds each Python's bindings beside one copy of everything else.

Python imports only the module that has its own suffix, so no loader is needed. What has one name in several wheels
and is not the same gets a name for each Python, if nothing can know it by the old one.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from orchestrator.audit.check.interpreters import Suffix, is_free_threaded, parse_suffix, suffix_is_imported
from orchestrator.audit.check.pypi import LONGEST_NAME
from orchestrator.audit.linkage.binary_strings import BinaryStrings
from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.errors import InputError
from orchestrator.base.findings.splitting import LEFT_WHOLE
from orchestrator.formats.binaries.names import base_name, is_hashed, names_a_python
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.links import opens_libraries
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.narrowing import fewest_tag_sets
from orchestrator.formats.wheels.packages import defines_module, is_header
from orchestrator.formats.wheels.paths import folder_of, is_test_path, is_vendored, join
from orchestrator.split.cutting.choosing import LayoutChoice, PlatformCut
from orchestrator.split.cutting.differences import differing_paths, listed, shared_part
from orchestrator.split.cutting.groups import Siblings
from orchestrator.split.cutting.known_paths import BuildFiles
from orchestrator.split.cutting.relocation import CutWheels
from orchestrator.split.repair.apply import apply_edits
from orchestrator.split.repair.job import Edit, module_key
from orchestrator.split.repair.relink import plain_name, rename_edits
from orchestrator.split.repair.sameness import are_same, library_renames

_USE_SPLIT = "`split-build split` gives each Python a wheel of its own for these, and shares the rest."
_GNU_PROCESSORS = {"x86_64": "x86_64", "aarch64": "aarch64", "i686": "i386", "ppc64le": "powerpc64le", "s390x": "s390x"}


# Which wheels go together.


def merge_release(
    platforms: Sequence[Siblings],
    to_merge: Callable[[Siblings], Sequence[Wheel]],
    suppliers: Collection[Wheel],
    scratch: Path,
) -> LayoutChoice:
    """Raise InputError if the wheels of the usual CPythons cannot be one. Any other wheel joins only if it can.

    `to_merge` returns what is to be merged in place of some wheels. `suppliers` are those of `--shared-from`.
    """

    def merged(group: Siblings, is_supplier_chosen: bool = False) -> PlatformCut:
        return PlatformCut(group, (), one_wheel(to_merge(group), is_supplier_chosen, scratch))

    cuts = []
    for group in (group for siblings in platforms for group in _with_exact_tags(siblings)):
        members = list(filter(_is_usual, group))
        cut = merged(members, members[0] in suppliers) if len(members) > 1 else None
        for odd in (wheel for wheel in group if not _is_usual(wheel)):
            with suppress(InputError):
                cut = merged([*members, odd]) if members else None
                members = [*members, odd]
        cuts += [cut] if cut else []
    apart = [
        wheel.label for siblings in platforms for wheel in siblings if not any(wheel in cut.wholes for cut in cuts)
    ]
    message = f"These have other files or systems than the rest, or serve several Pythons already:{listed(apart)}"
    return LayoutChoice(None, cuts, [LEFT_WHOLE.finding(message)] if apart else [])


def _is_usual(wheel: Wheel) -> bool:
    return all(tag.python.startswith("cp") and not is_free_threaded(tag.abi) for tag in wheel.interpreters)


def _with_exact_tags(siblings: Siblings) -> list[Siblings]:
    """Group the wheels whose tags, joined, admit no further machine."""
    groups: list[list[StoredWheel]] = []
    for wheel in siblings:
        if all(tag.has_own_abi and tag.python.startswith(("cp", "pp")) for tag in wheel.interpreters):
            if group := next((group for group in groups if _may_join(wheel, group)), None):
                group.append(wheel)
            else:
                groups.append([wheel])
    return list(groups)


def _may_join(wheel: Wheel, group: Sequence[Wheel]) -> bool:
    first, *others = fewest_tag_sets([one.tags for one in (*group, wheel)])
    if others or len(wheel.with_tag_set(first).filename) > LONGEST_NAME:
        return False
    kind = wheel.platform, wheel.build, wheel.variant
    return all(
        (one.platform, one.build, one.variant) == kind and one.interpreters.isdisjoint(wheel.interpreters)
        for one in group
    )


# Making one wheel of them.


def one_wheel(wheels: Sequence[Wheel], is_supplier_chosen: bool, scratch: Path) -> CutWheels:
    """Raise InputError unless each Python would run just what its own wheel gave it."""
    differing = differing_paths(wheels, is_supplier_chosen)
    own = [_own_binaries(wheel, wheels, differing) for wheel in wheels]
    shared, findings = shared_part(
        [wheel.without(paths) for wheel, paths in zip(wheels, own, strict=True)], is_supplier_chosen
    )
    # Each Python's bindings ask for the bundled libraries by the names that the shared ones have.
    wheels = [
        apply_edits(wheel, _only(paths, rename_edits(wheel, library_renames(shared, wheel.without(paths)))), scratch)
        for wheel, paths in zip(wheels, own, strict=True)
    ]
    clashing = _clashing(wheels, own)
    files = {wheel: _under_own_names(wheel, paths, clashing, scratch) for wheel, paths in zip(wheels, own, strict=True)}
    merged = shared.adding(file for wheel in reversed(wheels) for file in files[wheel])
    for wheel in wheels:
        _check_finds_only_its_own(wheel, {file.path for file in files[wheel]}, merged.without(shared.files))
    (tags,) = fewest_tag_sets([wheel.tags for wheel in wheels])
    return CutWheels([merged.with_tag_set(tags)], findings=findings)


def _only(paths: Collection[str], edits: dict[str, Edit]) -> dict[str, Edit]:
    return {path: edit for path, edit in edits.items() if path in paths}


def _own_binaries(wheel: Wheel, wheels: Sequence[Wheel], differing: Collection[str]) -> set[str]:
    """Return the bindings, and the libraries that some Pythons have under another name or not at all."""
    lone = [path for path in wheel.binaries if not all(path in other.files for other in wheels)]
    return wheel.links.python_dependent() | {path for path in lone if path in differing or names_a_python(path)}


def _clashing(wheels: Sequence[Wheel], own: Sequence[Collection[str]]) -> set[str]:
    """Return the paths at which two wheels have different files, or will have once those are renamed."""
    holders: dict[str, list[WheelFile]] = {}
    for wheel, paths in zip(wheels, own, strict=True):
        for path in paths:
            holders.setdefault(path, []).append(wheel.files[path])
    in_several = {path: files for path, files in holders.items() if len(files) > 1}
    differing = [path for path, files in in_several.items() if not all(are_same(files[0], file) for file in files[1:])]
    return {path for wheel in wheels for path in wheel.links.depending_on(differing) if path in in_several}


def _under_own_names(wheel: Wheel, own: Collection[str], clashing: Collection[str], scratch: Path) -> list[WheelFile]:
    moving = sorted(path for path in own if path in clashing)
    if obstacles := [f"{path}: {why}" for path in moving if (why := _why_it_keeps_its_name(path, wheel))]:
        raise InputError(f"These differ for each Python, and cannot get another name:{listed(obstacles)}", _USE_SPLIT)
    places = {path: join(folder_of(path), _own_name(path, wheel)) for path in moving}
    edits = {}
    for path in own:
        binary = wheel.binaries[path]
        needs = {name: library for name, library in wheel.links.edges[path].items() if library in places}
        renames = {
            name: name.removesuffix(base_name(name)) + base_name(places[library]) for name, library in needs.items()
        }
        has_new_soname = path in places and binary.soname and binary.format != "pe"
        edits[path] = Edit(soname=plain_name(binary, places[path]) if has_new_soname else None, renames=renames)
    edited = apply_edits(wheel, edits, scratch)
    return [edited.files[path].moved_to(places.get(path, path)) for path in own]


def _is_module(path: str, wheel: Wheel) -> bool:
    binary = wheel.binaries[path]
    return binary.extension and parse_suffix(base_name(path)) is not None and defines_module(path, binary)


def _own_name(path: str, wheel: Wheel) -> str:
    """With a dot in its stem, Python does not list a library as a module."""
    stem, dot, ending = base_name(path).partition(".")
    return (
        f"{stem}{_suffix_of(wheel)}"
        if _is_module(path, wheel)
        else f"{stem}.{min(wheel.interpreters).abi}{dot}{ending}"
    )


def _suffix_of(wheel: Wheel) -> str | None:
    """Return the suffix of the modules that only this wheel's Python imports, if its tag tells that for certain."""
    (tag, *others), platform = wheel.interpreters, wheel.platform
    if others or platform is None or platform.musl or not tag.abi.startswith("cp"):
        return None
    if platform.system == "windows":
        return f".{tag.abi.rstrip('m')}-{wheel.platform_tags[0]}.pyd"
    if platform.system == "macos":
        return f".cpython-{tag.abi[2:]}-darwin.so"
    processor = _GNU_PROCESSORS.get(platform.archs[0])
    return processor and f".cpython-{tag.abi[2:]}-{processor}-linux-gnu.so"


def _why_it_keeps_its_name(path: str, wheel: Wheel) -> str | None:
    code, name, is_module = code_of(wheel), base_name(path), _is_module(path, wheel)
    if wheel.binaries[path].executable and not is_module:
        return "it is a program"
    if is_module and not _suffix_of(wheel):
        return "the suffix of this Python's modules is not known"
    if path.startswith(DATA) or not (is_module or wheel.links.users[path]):
        return "it is found by its path"
    if is_vendored(path) and is_hashed(name):
        return None
    if (
        module := code.names(name).module
        or code.computes(path).module
        or ("" if is_module else code.opens(path).module)
    ):
        return f"{module} may know its name"
    header = None if is_module else next(filter(is_header, wheel.files), None)
    if build_file := BuildFiles(wheel).naming(path) or header:
        return f"other projects may link it, because the wheel has {build_file}"
    for other, binary in wheel.binaries.items():
        # A binary that links it has its name among its strings anyway.
        is_stranger = other != path and other not in wheel.links.users[path]
        if is_stranger and opens_libraries(binary) and BinaryStrings(wheel.files[other]).names(path):
            return f"{other} may open it by name"
    return None


def _check_finds_only_its_own(wheel: Wheel, own: Collection[str], bindings: Wheel) -> None:
    """Raise InputError if this wheel's Python could come upon a file that is another's. `bindings` has all of those."""
    code = code_of(wheel)
    own_modules = {module_key(path) for path in own if names_a_python(path)}
    has_opener = any(map(opens_libraries, wheel.binaries.values()))
    obstacles = []
    for path in bindings.binaries.keys() - own:
        suffix = parse_suffix(base_name(path)) or Suffix()
        if _is_module(path, bindings):
            is_imported = any(suffix_is_imported(tag, suffix) for tag in wheel.interpreters)
            # Python tries its own suffix first.
            if is_imported and module_key(path) not in own_modules:
                obstacles.append(f"{path}: it would be imported")
        elif not bindings.links.users[path] and not is_test_path(path) and (has_opener or not names_a_python(path)):
            obstacles.append(f"{path}: nothing links it, so whatever opens it may list its folder")
        if finder := code.computes(path).module:
            obstacles.append(f"{path}: a pattern in {finder} may find it")
    if bindings.binaries.keys() - own and (picker := code.picks_binaries.module):
        obstacles.append(f"{picker} may pick a module from a folder's listing, whichever Python it is for")
    if obstacles:
        raise InputError(f"The Python of {wheel.label} would get other Pythons' files:{listed(obstacles)}", _USE_SPLIT)
