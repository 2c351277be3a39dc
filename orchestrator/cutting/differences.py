"""What differs between the wheels of several Pythons, when one wheel is to hold all but their bindings."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.binaries.contents import content_digest
from orchestrator.binaries.names import base_name, unhashed
from orchestrator.cutting.harmless import differs_harmlessly, is_harmless_extra
from orchestrator.cutting.shared_metadata import check_metadata_fits, shared_metadata
from orchestrator.errors import InputError
from orchestrator.findings import Finding
from orchestrator.findings.splitting import ONE_BUILD_TAKEN, ONE_COPY_TAKEN
from orchestrator.system.files import new_folder
from orchestrator.wheels.file import DATA, WheelFile
from orchestrator.wheels.model import Wheel

_LISTED = 12
_ENTRY_POINTS = "entry_points.txt"


class BuildsDifferError(InputError):
    """The Pythons' wheels differ in something that only the user can allow us to take from one of them."""


class Shared(NamedTuple):
    wheel: Wheel
    findings: list[Finding]
    """They name each file of which a Python gets another version than it had."""


class _Counterparts(NamedTuple):
    """One file in two wheels. A side is None if that wheel lacks it."""

    path: str
    ours: WheelFile | None
    theirs: WheelFile | None


def differing_modules(wheels: Sequence[Wheel]) -> set[str]:
    """Return the Python modules that are not the same in every wheel."""
    paths = {path for wheel in wheels for path in wheel.files if path.endswith(".py") and not path.startswith(DATA)}
    return {path for path in paths if len({_digest(wheel, path) for wheel in wheels}) > 1}


def _digest(wheel: Wheel, path: str) -> str | None:
    return wheel.files[path].digest if path in wheel.files else None


def is_cached_bytecode(path: str) -> bool:
    """Each Python reads only its own cache files, and does without them."""
    return path.endswith(".pyc") and "__pycache__/" in path


def shared_part(wheels: Sequence[Wheel], scratch: Path, is_supplier_chosen: bool = False) -> Shared:
    """Return the first wheel, made true for all. The wheels are without the files that move.

    Raise BuildsDifferError if they differ in what code may use, unless the user chose the first to supply it.
    """
    supplier = shared = wheels[0]
    harmless: set[str] = set()
    overruled: set[str] = set()
    for other in wheels[1:]:
        differing = [pair for pair in _counterparts(supplier, other) if not _are_alike(pair, scratch)]
        serious = [pair.path for pair in differing if not _is_harmless(pair, supplier, other)]
        harmless |= {pair.path for pair in differing}.difference(serious)
        serious += _differing_entry_points(supplier, other)
        if serious and not is_supplier_chosen:
            hint = "Make the builds agree, or leave these out with `split.drop`."
            raise BuildsDifferError(_difference_text(supplier, other, serious), hint)
        overruled.update(serious)
        only_theirs = [pair.theirs for pair in differing if pair.theirs and not pair.ours]
        _check_no_further_binaries(supplier, other, only_theirs)
        shared = shared.adding(file for file in only_theirs if file.path not in shared.files)
    findings = [*_copies_taken(supplier, harmless - overruled), *_build_taken(supplier, overruled)]
    return Shared(shared.with_metadata(shared_metadata(wheels)), findings)


def _check_no_further_binaries(supplier: Wheel, other: Wheel, only_theirs: Iterable[WheelFile]) -> None:
    """Libraries of two builds are never mixed, and one that is left out may be a plug-in that no check misses."""
    if further := [file.path for file in only_theirs if file.binary]:
        message = f"{other.label} has binaries that {supplier.label} lacks:{_listed(further)}"
        hint = "Make the builds agree, or ship the wheels whole. `split.drop` removes any that nobody needs."
        raise InputError(message, hint)


def check_fits_given(given: Wheel, other: Wheel) -> list[Finding]:
    """Raise InputError unless `given` has all that `other` needs. Its libraries are the user's choice."""
    harmless: list[str] = []
    serious = _differing_entry_points(given, other)
    for pair in _counterparts(given, other):
        if pair.theirs is None or (pair.ours and _is_same_or_compiled(pair.ours, pair.theirs)):
            continue
        (harmless if _is_harmless(pair, given, other) else serious).append(pair.path)
    if serious:
        raise InputError(_difference_text(given, other, serious), "Split all the release's wheels together.")
    check_metadata_fits(given, other)
    return list(_copies_taken(given, harmless))


def _is_same_or_compiled(ours: WheelFile, theirs: WheelFile) -> bool:
    return ours.digest == theirs.digest or theirs.binary is not None or theirs.path.endswith((".a", ".lib"))


def library_renames(native: Wheel, other: Wheel) -> dict[str, str]:
    """Map the names of `other`'s bundled libraries to those that `native` has for them, with other hashes."""
    return {base_name(theirs): base_name(ours) for theirs, ours in _rehashed(native, other).items()}


def _rehashed(ours: Wheel, theirs: Wheel) -> dict[str, str]:
    """Map each of their paths to the one of ours that differs in the hash alone, where that is beyond doubt."""
    only_ours = [path for path in ours.binaries if path not in theirs.files]
    only_theirs = [path for path in theirs.binaries if path not in ours.files]
    # A wheel may bundle two builds of one library, as SciPy does with libgfortran.
    our_counts, their_counts = Counter(map(unhashed, only_ours)), Counter(map(unhashed, only_theirs))
    by_name = {unhashed(path): path for path in only_ours}
    certain = [path for path in only_theirs if our_counts[unhashed(path)] == their_counts[unhashed(path)] == 1]
    return {path: by_name[unhashed(path)] for path in certain}


def _counterparts(ours: Wheel, theirs: Wheel) -> Iterator[_Counterparts]:
    rehashed = _rehashed(ours, theirs)
    by_our_path = {rehashed.get(path, path): file for path, file in theirs.files.items()}
    for path in sorted(ours.files.keys() | by_our_path.keys()):
        if not is_cached_bytecode(path):
            yield _Counterparts(path, ours.files.get(path), by_our_path.get(path))


def _are_alike(pair: _Counterparts, scratch: Path) -> bool:
    _, one, other = pair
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


def _is_harmless(pair: _Counterparts, ours: Wheel, theirs: Wheel) -> bool:
    if pair.ours and pair.theirs:
        return differs_harmlessly(pair.ours, pair.theirs, theirs)
    return is_harmless_extra(pair.path, theirs if pair.ours else ours)


def _differing_entry_points(one: Wheel, other: Wheel) -> list[str]:
    return [_ENTRY_POINTS] if _entry_points(one) != _entry_points(other) else []


def _entry_points(wheel: Wheel) -> set[tuple[bytes, bytes]]:
    """Return each line with its group, because some backends write them in no fixed order."""
    file = wheel.info.get(_ENTRY_POINTS)
    entries = set()
    group = b""
    for line in file.read().splitlines() if file else ():
        text = b"".join(line.split())
        if text.startswith(b"["):
            group = text
        elif text:
            entries.add((group, text))
    return entries


def _copies_taken(supplier: Wheel, paths: Collection[str]) -> Iterator[Finding]:
    if paths:
        message = f"these differ between Pythons in nothing that runs, so one copy serves all:{_all_listed(paths)}"
        yield ONE_COPY_TAKEN.finding(message, wheel=supplier.label)


def _build_taken(supplier: Wheel, paths: Iterable[str]) -> Iterator[Finding]:
    for path in sorted(paths):
        if path in supplier.files or path == _ENTRY_POINTS:
            message = f"{path} differs between Pythons, and all now get this wheel's."
        else:
            message = f"{path} is only in another Python's wheel, and all now get it."
        yield ONE_BUILD_TAKEN.finding(message, "Run your tests with each Python.", wheel=supplier.label, file=path)


def _difference_text(one: Wheel, other: Wheel, paths: Sequence[str]) -> str:
    return f"{one.label} and {other.label} differ in what all Pythons would share:{_listed(paths)}"


def _listed(paths: Sequence[str]) -> str:
    more = f"\n  ... and {len(paths) - _LISTED} more" if len(paths) > _LISTED else ""
    return _all_listed(paths[:_LISTED]) + more


def _all_listed(paths: Iterable[str]) -> str:
    return "".join(f"\n  {path}" for path in sorted(paths))
