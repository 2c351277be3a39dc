"""What differs between the wheels of several Pythons, when one wheel is to serve them all."""

import ast
import re
import textwrap
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.errors import InputError
from orchestrator.base.files import cores
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import KEPT_APART, ONE_BUILD_TAKEN, ONE_COPY_TAKEN
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import GivenWheel, Wheel
from orchestrator.formats.wheels.packages import is_header
from orchestrator.split.cutting.relocation import Cut, Rule
from orchestrator.split.cutting.shared_metadata import check_metadata_fits, shared_metadata
from orchestrator.split.repair.sameness import are_same, counterparts, library_renames

_LISTED = 12
_ENTRY_POINTS = "entry_points.txt"
# MSVC leaves an import library beside each module. Its name has the Python in it, so no two collide.
_MODULES_IMPORT_LIBRARY = re.compile(r"\.cp3\d+t?-win\w+\.(lib|exp|dll\.a)$")
_FUTURE_IMPORT = re.compile(r"^from __future__ import annotations\b.*$", re.M)
AGREE = "Make the builds agree, or leave these out with `split.drop`."


class BuildsDifferError(InputError):
    """The Pythons' wheels differ in something that only the user can allow us to take from one of them."""

    def __init__(self, one: Wheel, other: Wheel, paths: Iterable[str]) -> None:
        self.paths = sorted(paths)
        message = f"{one.label} and {other.label} differ in what all Pythons would share:{listed(self.paths)}"
        super().__init__(message, f"{supplier_hint(one)} Otherwise: {AGREE}")


def supplier_hint(supplier: Wheel) -> str:
    """A native wheel that exists is named by its file, and a build by its Python."""
    name = supplier.label if supplier.role else min(tag.python for tag in supplier.interpreters)
    return f"If one build's files can serve every Python, add `--shared-from {name}`."


def listed(paths: Collection[str], most: int = _LISTED) -> str:
    more = f"\n  ... and {len(paths) - most} more" if len(paths) > most else ""
    return "".join(f"\n  {path}" for path in sorted(paths)[:most]) + more


# Comparing wheels.


class Difference(NamedTuple):
    """One file that two wheels do not have alike. A side is None if that wheel lacks it."""

    ours: WheelFile | None
    theirs: WheelFile | None

    @property
    def paths(self) -> list[str]:
        """A bundled library has another hash in each of its two names."""
        return [file.path for file in self if file]


def differences(ours: Wheel, theirs: Wheel) -> list[Difference]:
    """Return the files that are not the same, by the rule of `sameness`."""
    same_file, renames = counterparts(ours, theirs), library_renames(ours, theirs)
    by_our_path = {same_file.get(path, path): file for path, file in theirs.files.items()}
    paths = sorted(path for path in ours.files.keys() | by_our_path.keys() if not is_cached_bytecode(path))
    pairs = (Difference(ours.files.get(path), by_our_path.get(path)) for path in paths)
    unequal = [pair for pair in pairs if not (pair.ours and pair.theirs and pair.ours.digest == pair.theirs.digest)]

    def differs(pair: Difference) -> bool:
        return not (pair.ours and pair.theirs and are_same(pair.ours, pair.theirs, renames))

    with ThreadPoolExecutor(cores()) as pool:
        return [pair for pair, is_different in zip(unequal, pool.map(differs, unequal), strict=True) if is_different]


def differing_paths(wheels: Sequence[Wheel], is_supplier_chosen: bool = False) -> set[str]:
    """Return the paths, in any of the wheels, of the files besides bindings that are not the same in all.

    With a supplier, only modules count, and the binaries that some wheel lacks.
    """
    rests = [wheel.without(wheel.links.python_dependent()) for wheel in wheels] if len(wheels) > 1 else []
    paths = set()
    for pair in (pair for other in rests[1:] for pair in differences(rests[0], other)):
        is_lone_binary = not all(pair) and any(file and file.binary for file in pair)
        if not is_supplier_chosen or is_lone_binary or pair.paths[0].endswith(".py"):
            paths.update(pair.paths)
    # A third wheel may have the first one's library under yet another hash.
    for other in rests[1:]:
        paths.update(theirs for theirs, ours in counterparts(rests[0], other).items() if ours in paths)
    return paths


def alike_groups(wheels: Sequence[GivenWheel], tolerance: float) -> list[list[GivenWheel]]:
    """Group the wheels that differ, besides their bindings, in at most this share of their bytes."""
    rests = {wheel: wheel.without(wheel.links.python_dependent()) for wheel in wheels}

    def are_alike(one: Wheel, other: Wheel) -> bool:
        unlike = [max(file.size for file in pair if file) for pair in differences(one, other)]
        return sum(unlike) <= tolerance * sum(file.size for file in one.files.values())

    groups: list[list[GivenWheel]] = []
    for wheel in wheels:
        if group := next((group for group in groups if are_alike(rests[group[0]], rests[wheel])), None):
            group.append(wheel)
        else:
            groups.append([wheel])
    return sorted(groups, key=len, reverse=True)


def is_cached_bytecode(path: str) -> bool:
    """Each Python reads only its own cache files, and does without them."""
    return path.endswith(".pyc") and "__pycache__/" in path


def is_type_stub(path: str, wheel: Wheel) -> bool:
    # lazy_loader reads a stub while the program runs, to learn what its package exports.
    return path.endswith(".pyi") and not (
        base_name(path) == "__init__.pyi" and code_of(wheel).uses("attach_stub").is_possible
    )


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


# One wheel that holds all but the bindings.


class Shared(NamedTuple):
    wheel: Wheel
    findings: list[Finding]
    """They name each file of which a Python gets another version than it had."""


def shared_part(wheels: Sequence[Wheel], is_supplier_chosen: bool = False) -> Shared:
    """Return the first wheel, made true for all. The wheels are without the files that each Python keeps.

    Raise BuildsDifferError if they differ in what can act, unless the user chose the first to supply it.
    """
    supplier = shared = wheels[0]
    united: dict[str, WheelFile] = {}
    overruled: set[str] = set()
    for other in wheels[1:]:
        differing = differences(supplier, other)
        _check_no_further_binaries(supplier, other, differing if is_supplier_chosen else [])
        serious = _differing_entry_points(supplier, other)
        for path in (pair.paths[0] for pair in differing):
            if file := united.get(path) or _for_every_python(path, wheels):
                united[path] = file
            else:
                serious.append(path)
        if serious and not is_supplier_chosen:
            raise BuildsDifferError(supplier, other, serious)
        overruled.update(serious)
        shared = shared.adding(
            theirs for ours, theirs in differing if theirs and theirs.path not in shared.files and not ours
        )
    findings = [*_united(supplier, united), *builds_taken(supplier, overruled)]
    return Shared(shared.adding(united.values()).with_metadata(shared_metadata(wheels)), findings)


def _check_no_further_binaries(supplier: Wheel, other: Wheel, differing: Iterable[Difference]) -> None:
    """Libraries of two builds are never mixed, and one that is left out may be a plug-in that no check misses."""
    if further := [theirs.path for ours, theirs in differing if theirs and theirs.binary and not ours]:
        message = f"{other.label} has binaries that {supplier.label} lacks:{listed(further)}"
        hint = "Make the builds agree, or ship the wheels whole. `split.drop` removes any that nobody needs."
        raise InputError(message, hint)


def _for_every_python(path: str, wheels: Sequence[Wheel]) -> WheelFile | None:
    """Return a file that gives each Python what it had at `path`, if there is one."""
    having = [wheel for wheel in wheels if path in wheel.files]
    if not having or not _is_inert(path, having[0]):
        return None
    first = having[0].files[path]
    if all(are_same(first, wheel.files[path]) for wheel in having):
        return first
    return _joined_stub(path, having) if path.endswith(".pyi") else None


def _is_inert(path: str, wheel: Wheel) -> bool:
    """Whether a Python that lacked the file can have it, because only a build or a type checker asks for it."""
    return is_header(path) or is_type_stub(path, wheel) or _MODULES_IMPORT_LIBRARY.search(path) is not None


def _joined_stub(path: str, wheels: Sequence[Wheel]) -> WheelFile | None:
    """Put each Python's text under `if sys.version_info`. Return None if that cannot tell them apart."""
    texts: dict[int, str] = {}
    newest = max(tag.minor for wheel in wheels for tag in wheel.interpreters)
    for wheel in wheels:
        text = _FUTURE_IMPORT.sub("", wheel.files[path].read().decode("utf-8-sig", "surrogateescape"))
        for tag in wheel.interpreters:
            serves_a_later_one = not tag.is_for_one_python and tag.minor < newest
            if serves_a_later_one or texts.setdefault(tag.minor, text) != text:
                return None
    lines = ["import sys"]
    for minor in sorted(texts, reverse=True):
        keyword = "if" if minor == newest else "elif"
        lines.append("else:" if minor == min(texts) else f"{keyword} sys.version_info >= (3, {minor}):")
        lines += [textwrap.indent(texts[minor], "    "), "    ..."]
    joined = "\n".join(lines) + "\n"
    try:
        ast.parse(joined)
    except (SyntaxError, ValueError):
        return None
    return wheels[0].files[path].rewritten(joined)


def check_fits_given(given: Wheel, other: Wheel, is_supplier_chosen: bool) -> list[Finding]:
    """Raise InputError unless `given`, which is published and cannot change, has all that `other` needs."""
    differing = _differing_entry_points(given, other)
    for ours, theirs in differences(given, other):
        if theirs:
            differing.append(ours.path if ours else theirs.path)
    if absent := [path for path in differing if path not in given.files]:
        message = f"{other.label} has what {given.label} lacks:{listed(absent)}"
        raise InputError(message, "Split all the release's wheels together.")
    if differing and not is_supplier_chosen:
        raise BuildsDifferError(given, other, differing)
    check_metadata_fits(given, other)
    return list(builds_taken(given, differing))


# What to tell the user.


def _united(supplier: Wheel, paths: Collection[str]) -> Iterator[Finding]:
    if paths:
        message = (
            f"these are not in every Python's wheel alike, and one file now serves all:{listed(paths, len(paths))}"
        )
        yield ONE_COPY_TAKEN.finding(message, wheel=supplier.label)


def builds_taken(supplier: Wheel, paths: Iterable[str]) -> Iterator[Finding]:
    for path in sorted(paths):
        message = f"{path} differs between Pythons, and all now get the same."
        yield ONE_BUILD_TAKEN.finding(message, "Run your tests with each Python.", wheel=supplier.label, file=path)


def differences_kept(cut: Cut) -> set[str]:
    """Return the files for whose sake a library is in each Python's wheel."""
    binaries = (cut.relocations[path] for path in cut.source.binaries)
    rules = (Rule.DIFFERS, Rule.LOOKS_FOR_WHAT_DIFFERS)
    return {item.reason.other or item.path for item in binaries if item.reason.rule in rules}


def kept_apart(cut: Cut) -> list[Finding]:
    paths = differences_kept(cut)
    message = f"these differ between Pythons, so each keeps its own, with the libraries that use them:{listed(paths)}"
    return [KEPT_APART.finding(message, supplier_hint(cut.source), wheel=cut.source.label)] if paths else []
