"""What differs between the wheels of several Pythons, when one wheel is to hold all but their bindings."""

from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.binaries.names import base_name, unhashed
from orchestrator.binaries.sections import content_digest
from orchestrator.errors import InputError
from orchestrator.system.files import new_folder
from orchestrator.wheels.file import DATA, WheelFile
from orchestrator.wheels.model import Wheel

_LISTED = 12


def differing_modules(wheels: Sequence[Wheel]) -> set[str]:
    """Return the Python modules that are not the same in every wheel."""
    paths = {path for wheel in wheels for path in wheel.files if path.endswith(".py") and not path.startswith(DATA)}
    return {path for path in paths if len({_digest(wheel, path) for wheel in wheels}) > 1}


def _digest(wheel: Wheel, path: str) -> str | None:
    return wheel.files[path].digest if path in wheel.files else None


def is_cached_bytecode(path: str) -> bool:
    """Each Python reads only its own cache files, and does without them."""
    return path.endswith(".pyc") and "__pycache__/" in path


def check_same_build(first: Wheel, other: Wheel, scratch: Path) -> None:
    """Raise InputError unless `first` can stand for `other`. Both are without the files that move."""
    ours, theirs = _comparable(first), _comparable(other)
    names = sorted(ours.keys() | theirs.keys())
    differing = [name for name in names if not _are_alike(ours.get(name), theirs.get(name), scratch)]
    hint = (
        "Make the builds agree, or leave these out with `split.drop`. "
        "If only libraries differ and one build can serve all, split that one and give its wheel with --native-wheel."
    )
    _refuse(first, other, differing + _differing_declarations(first, other), hint)


def check_fits_given(given: Wheel, other: Wheel) -> None:
    """Raise InputError unless `given` has all that `other` needs. Its libraries are the user's choice."""
    ours = _comparable(given)
    differing = []
    for name, file in _comparable(other).items():
        is_compiled = name in ours and (file.binary or name.endswith((".a", ".lib")))
        if not is_compiled and (name not in ours or ours[name].digest != file.digest):
            differing.append(name)
    _refuse(given, other, differing + _differing_declarations(given, other), "Split all the release's wheels together.")


def library_renames(native: Wheel, other: Wheel) -> dict[str, str]:
    """Map the names of `other`'s bundled libraries to those that `native` has for them, with other hashes."""
    ours = {unhashed(path): path for path in native.binaries}
    shared = [path for path in other.binaries if path not in native.binaries and unhashed(path) in ours]
    return {base_name(path): base_name(ours[unhashed(path)]) for path in shared}


def _comparable(wheel: Wheel) -> dict[str, WheelFile]:
    """Index the files by a name that another build has too: a bundled library's is without its hash."""
    files = [file for file in wheel.files.values() if not is_cached_bytecode(file.path)]
    return {unhashed(file.path) if file.binary else file.path: file for file in files}


def _are_alike(one: WheelFile | None, other: WheelFile | None, scratch: Path) -> bool:
    if one is None or other is None:
        return False
    if one.digest == other.digest:
        return True
    if not (one.binary and other.binary):
        return False
    # Two builds of one source differ in their build ids, and in the hashed names of what they need.
    copy = new_folder(scratch) / "binary"
    is_same_code = content_digest(one.extract(copy)) == content_digest(other.extract(copy))
    copy.unlink()
    return is_same_code


def _differing_declarations(one: Wheel, other: Wheel) -> list[str]:
    differing = []
    if _own_requirements(one) != _own_requirements(other):
        differing.append("Requires-Dist in METADATA")
    if _entry_points(one) != _entry_points(other):
        differing.append("entry_points.txt")
    return differing


def _own_requirements(wheel: Wheel) -> set[str]:
    pinned = wheel.manifest.pinned_names if wheel.manifest else []
    return {str(item) for item in wheel.metadata.requirements() if canonicalize_name(item.name) not in pinned}


def _entry_points(wheel: Wheel) -> list[bytes]:
    file = wheel.info.get("entry_points.txt")
    return file.read().split() if file else []


def _refuse(one: Wheel, other: Wheel, differing: list[str], hint: str) -> None:
    if differing:
        lines = "".join(f"\n  {name}" for name in differing[:_LISTED])
        if len(differing) > _LISTED:
            lines += f"\n  ... and {len(differing) - _LISTED} more"
        raise InputError(f"{one.label} and {other.label} differ in what all Pythons would share:{lines}", hint)
