"""What differs between the wheels of several Pythons, when one wheel is to serve them all."""

import re
import struct
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from orchestrator.audit.linkage.binary_strings import WheelStrings, is_bundled
from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.errors import InputError
from orchestrator.base.files import new_folder
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import ONE_BUILD_TAKEN, ONE_COPY_TAKEN
from orchestrator.formats.binaries.contents import content_digest
from orchestrator.formats.binaries.names import base_name, unhashed
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import is_header, is_import_library, is_runtime_data
from orchestrator.split.cutting.relocation import Cut, Relocation, Rule
from orchestrator.split.cutting.shared_metadata import check_metadata_fits, shared_metadata

# Which differences between two builds' files cannot change what the installed project does.

# What `pip install --target` writes about one installation. It names the Python that ran pip.
_INSTALLERS_RECORDS = ("RECORD", "WHEEL", "INSTALLER", "REQUESTED", "direct_url.json")
# MSVC leaves an import library beside each module. Its name has the Python in it, so no two collide.
_MODULES_IMPORT_LIBRARY = re.compile(r"\.cp3\d+t?-win\w+\.(lib|exp|dll\.a)$")
_AR_MAGIC = b"!<arch>\n"
# A member's name; its date, owner, group and mode, which are skipped; its size; an end mark.
_AR_HEADER = struct.Struct("16s32x10s2x")
# A string comes first, so that the // in a URL starts no comment.
_C_COMMENT = re.compile(rb'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.S)
_HASH_COMMENT = re.compile(rb'("(?:\\.|[^"\\\n])*")|#[^\n]*')
_MONTH = rb"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_TRACES_OF_A_BUILD = (
    rb"(?<![\w./}>)])(?:-[IL])?(?:/|[A-Za-z]:[/\\]+)[\w.+~@-]+[/\\][\w.+~@/\\-]+",  # /tmp/tmp129qz1xa/wheel
    rb"\d{4}[-/]\d\d[-/]\d\d[T_]?",  # 2026-09-11
    rb"(?<!\d)20\d\d[01]\d[0-3]\d(?:[T_-]?\d{4,6})?(?!\d)",  # 20260911
    rb"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?",  # 20:04:59
    rb"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b",
    rb"\b\d\d? " + _MONTH + rb"\b|\b" + _MONTH + rb" +\d\d?\b",  # 11 Sep, Sep 11
)
_TRACE = re.compile(b"|".join(_TRACES_OF_A_BUILD))


def differs_harmlessly(one: WheelFile, other: WheelFile, wheel: Wheel) -> bool:
    """Whether either version of a file of `wheel` can serve every Python."""
    path = one.path
    if _is_type_stub(path, wheel):
        return True
    if _is_vendored_metadata(path):
        return base_name(path) in _INSTALLERS_RECORDS
    if path.endswith((".a", ".lib")):
        members = _archive_members(one.read())
        return members is not None and members == _archive_members(other.read())
    comment = _comment_syntax(path)
    # Other builds compile against these, so a macro or a flag that differs is a real difference.
    return comment is not None and _without_traces(one, comment) == _without_traces(other, comment)


def is_harmless_extra(path: str, lacking: Wheel) -> bool:
    """Whether a file that another Python's wheel has, and `lacking` has not, can be installed for both."""
    if _is_vendored_metadata(path):
        return not _has_other_version(path, lacking)
    return _is_type_stub(path, lacking) or _MODULES_IMPORT_LIBRARY.search(path) is not None


def _has_other_version(path: str, wheel: Wheel) -> bool:
    """With NAME-1.dist-info beside NAME-2.dist-info, `importlib.metadata` would report either version."""
    release = path.rpartition(".dist-info/")[0]
    name = release.rpartition("-")[0]
    releases = {other.rpartition(".dist-info/")[0] for other in wheel.files if _is_vendored_metadata(other)}
    return any(other.rpartition("-")[0] == name for other in releases - {release})


def _is_type_stub(path: str, wheel: Wheel) -> bool:
    # lazy_loader reads a stub while the program runs, to learn what its package exports.
    return path.endswith(".pyi") and not (
        base_name(path) == "__init__.pyi" and code_of(wheel).uses("attach_stub").is_possible
    )


def _is_vendored_metadata(path: str) -> bool:
    return ".dist-info/" in path


def _comment_syntax(path: str) -> re.Pattern[bytes] | None:
    """Return None unless the file is there for other projects' builds. SWIG's interface files end in .i."""
    if is_header(path) or path.endswith((".i", ".swg")):
        return _C_COMMENT
    return _HASH_COMMENT if path.endswith((".cmake", ".pc", ".la")) else None


def _without_traces(file: WheelFile, comment: re.Pattern[bytes]) -> list[bytes]:
    """Return the file's words, without comments, dates, times and absolute paths."""
    code = comment.sub(lambda found: found[1] or b" ", file.read())
    return _TRACE.sub(b"", code).split()


def _archive_members(data: bytes) -> list[tuple[bytes, bytes]] | None:
    """Return the names and contents in a static library, without their dates. None if it is no sound `ar` file."""
    if not data.startswith(_AR_MAGIC):
        return None
    members = []
    position = len(_AR_MAGIC)
    while position + _AR_HEADER.size <= len(data):
        name, size = _AR_HEADER.unpack_from(data, position)
        if not size.strip().isdigit():
            return None
        start = position + _AR_HEADER.size
        end = start + int(size)
        members.append((name, data[start:end]))
        # Each header starts at an even offset.
        position = end + end % 2
    return members if position >= len(data) else None


# What differs between the wheels of several Pythons, when one wheel is to hold all but their bindings.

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


# With relocated libraries, one wheel supplies the files that go with them. Another Python's may differ.


def check_data_fits(cut: Cut, native: Wheel) -> list[Finding]:
    """Name the files of which `native` has another version than this cut would have given it.

    Raise InputError for data, and for a file that a library names. Python code and headers get a warning.
    """
    differing = list(_differing(cut, native))
    strings = WheelStrings(cut.source)
    if looked_for := [item for item in differing if _is_looked_for(item, cut, strings)]:
        lines = "".join(f"\n  {item.path}: {item.reason}" for item in looked_for[:_LISTED])
        message = f"{cut.source.label} has other data for its libraries than {native.label}:{lines}"
        raise InputError(message, "Make the builds agree, or list that library under `split.keep` in a recipe.")
    if not differing:
        return []
    lines = "".join(f"\n  {item.path}" for item in differing)
    message = f"the libraries could read these, and {native.label} does not have them as this wheel does:{lines}"
    return [ONE_BUILD_TAKEN.finding(message, "Run your tests with each Python.", wheel=cut.source.label)]


def _differing(cut: Cut, native: Wheel) -> Iterator[Relocation]:
    for path, new_path in cut.moved.items():
        own, shared = cut.source.files[path], native.files.get(new_path)
        # The repair points CMake files at the new place, so they are never as they were.
        if _is_compiled(own) or path.endswith(".cmake"):
            continue
        if shared is None or (own.digest != shared.digest and not differs_harmlessly(own, shared, cut.source)):
            yield cut.relocations[path]


def _is_compiled(file: WheelFile) -> bool:
    """Two builds of one library differ in bytes. The static checks compare their symbols."""
    return file.binary is not None or file.path.endswith(".a") or is_import_library(file.path)


def _is_looked_for(item: Relocation, cut: Cut, strings: WheelStrings) -> bool:
    if not item.is_copy:
        return item.reason.rule is Rule.LOOKED_FOR
    readers = [path for path in cut.moved_binaries if not is_bundled(cut.source, path)]
    return is_runtime_data(item.path) or any(strings.of(reader).leads_to(item.path) for reader in readers)
