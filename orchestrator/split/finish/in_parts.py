"""The transform for `--max-size` and `[[split.optional]]`: the native wheel becomes several."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.audit.check.judging import judge
from orchestrator.base.errors import InputError
from orchestrator.base.files import cores
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import EXTRA_SAVES_NOTHING, PARTS_MADE
from orchestrator.base.progress import Progress
from orchestrator.formats.archive.format import Entry
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.formats.wheels.read import peek_wheel
from orchestrator.formats.wheels.write import stage
from orchestrator.split.finish.shipment import Shipment, Transformed
from orchestrator.split.parts.dividing import Divided, Divider
from orchestrator.split.parts.grouping import LibraryGroups, check_not_imported_at_once, optional_modules
from orchestrator.split.parts.planning import Sizes, plan_parts
from orchestrator.split.repair.job import RepairJob

_BYTES_FOR_AN_ENTRY = 320
"""A file's two headers in the archive, and its row in RECORD."""
_BYTES_FOR_AN_ALIAS = 800
_BYTES_FOR_GENERATED_FILES = 4096
_MOST_ATTEMPTS = 6


def in_parts(shipment: Shipment, scratch: Path, progress: Progress) -> Transformed:
    """Divide the native wheel as the recipe asks. Raise InputError if that cannot be done."""
    rules = shipment.recipe.split
    wheels = shipment.fully_read(scratch)
    native = next((wheel for wheel in (*wheels, *shipment.beside) if wheel.role == "native" and is_pinned(wheel)), None)
    if native is None:
        if rules.optional:
            raise InputError("`split.optional` needs relocated libraries.", "Use `--relocate libraries`.")
        return Transformed([shipment])
    thins = [wheel for wheel in wheels if wheel.role == "thin"]
    with progress.step("divide"):
        written = native if isinstance(native, StoredWheel) else stage(native, scratch)
        if not (rules.optional and thins) and written.size <= (rules.size_limit or written.size):
            return Transformed(
                [shipment if written is native else shipment.with_replaced({native: [written]}, scratch)]
            )
        _check_may_divide(shipment, written)
        divided = _divided(written, thins, RepairJob(shipment.recipe, scratch))
    replacements = {native: divided.natives} | {old: [new] for old, new in zip(thins, divided.thins, strict=True)}
    findings = [judge(finding, shipment.recipe.accepted) for finding in _findings(divided, shipment)]
    return Transformed([shipment.with_replaced(replacements, scratch)], findings)


def _check_may_divide(shipment: Shipment, native: StoredWheel) -> None:
    asked = "`split.optional`" if shipment.recipe.split.optional else "--max-size"
    if native in shipment.beside:
        message = f"{asked} would divide {native.label}, which --native-wheel and --reuse-native leave as it is."
        raise InputError(message, "Leave those flags out, and give all the release's wheels together.")
    if shipment.recipe.split.gpu_arch:
        message = f"{asked} would divide {native.label} ({native.size:,} bytes), which does not go with --gpu-arch."
        raise InputError(message, "Leave one of them out.")


def _divided(written: StoredWheel, thins: Sequence[Wheel], job: RepairJob) -> Divided:
    """An edit changes a library's packed size, so a part that turns out too large leads to a new plan."""
    rules = job.recipe.split
    native = NativeWheel.of(_with_packed_contents(written))
    groups = LibraryGroups(native, thins)
    for thin in thins if rules.optional else ():
        check_not_imported_at_once(thin, optional_modules(thin, rules.optional))
    sizes = _first_estimate(written, native.wheel, groups, rules.size_limit)
    for _ in range(_MOST_ATTEMPTS):
        plan = plan_parts(native, groups, rules.optional, sizes)
        divider = Divider(native, groups, plan, job)
        divided = divider.divided(thins)
        with ThreadPoolExecutor(cores()) as pool:
            parts = list(pool.map(lambda wheel: stage(wheel, job.scratch), divided.natives))
        if all(part.size <= (rules.size_limit or part.size) for part in parts):
            break
        sizes = _corrected(sizes, parts, divider)
    return Divided(list(parts), divided.thins)


def _with_packed_contents(written: StoredWheel) -> Wheel:
    """Take each file from the archive, where it is compressed already and its packed size is known."""
    packed = peek_wheel(written.path).files
    return written.with_files(
        file if isinstance(file.content, Entry) else file._replace(content=packed[path].content)
        for path, file in written.files.items()
    )


def _first_estimate(written: StoredWheel, native: Wheel, groups: LibraryGroups, limit: int | None) -> Sizes:
    extra = _BYTES_FOR_AN_ALIAS + 2 * _BYTES_FOR_AN_ENTRY
    real = [path for path, binary in native.binaries.items() if not binary.is_forwarder]
    libraries = {path: native.files[path].packed_size + extra for path in real}
    copies = [native.files[path] for path in groups.surroundings] if groups.readers - groups.anchored.keys() else []
    further = sum(file.packed_size + _BYTES_FOR_AN_ENTRY for file in (*native.licence_files, *copies))
    first = max(0, written.size - sum(libraries.values())) + _BYTES_FOR_GENERATED_FILES
    return Sizes(limit, libraries, first, further + _BYTES_FOR_GENERATED_FILES)


def _corrected(sizes: Sizes, parts: Sequence[StoredWheel], divider: Divider) -> Sizes:
    """Return estimates that are no smaller than what was written."""
    old_paths = {new: old for old, new in divider.moves.items()}
    libraries, overheads = dict(sizes.of_library), []
    for part in parts:
        files = peek_wheel(part.path).files
        own = {
            old_paths.get(path, path): files[path] for path, binary in part.binaries.items() if not binary.is_forwarder
        }
        for path, file in own.items():
            libraries[path] = max(libraries[path], file.packed_size + _BYTES_FOR_AN_ALIAS + 2 * _BYTES_FOR_AN_ENTRY)
        overheads.append(part.size - sum(libraries[path] for path in own))
    first, *further = overheads
    return replace(
        sizes, of_library=libraries, of_first=max(sizes.of_first, first), of_further=max([sizes.of_further, *further])
    )


def _findings(divided: Divided, shipment: Shipment) -> list[Finding]:
    parts = NativeWheel.of(divided.natives[0]).manifest.parts
    findings = []
    if parts:
        names = ", ".join(wheel.name for wheel in divided.natives)
        findings.append(PARTS_MADE.finding(f"The libraries are in these projects: {names}."))
    with_parts = {extra for part in parts for extra in part.extras}
    for rule in shipment.recipe.split.optional if divided.thins else ():
        if canonicalize_name(rule.extra) not in with_parts:
            message = f"The extra `{rule.extra}` installs nothing: no library can go that only its modules need."
            findings.append(EXTRA_SAVES_NOTHING.finding(message))
    return findings
