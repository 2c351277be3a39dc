"""Checking a set of wheels, and then running it."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from orchestrator.audit.check.judging import excuse_inherited, judge
from orchestrator.audit.check.static import Checked, check_together, check_wheels
from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.errors import InputError
from orchestrator.base.findings import Finding, errors_in, has_errors, in_order, stop_on_errors
from orchestrator.base.findings.running import UNUSED_NATIVE
from orchestrator.base.progress import Progress
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import base_name, library_stem
from orchestrator.formats.wheels.links import LinkGraph, opens_libraries
from orchestrator.formats.wheels.model import ANY_PYTHON, StoredWheel, Wheel
from orchestrator.formats.wheels.narrowing import is_shared_wheel
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.formats.wheels.read import peek_wheel, read_wheel
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.recipe.model import Recipe
from orchestrator.split.finish.shipment import Built, Outcome, Shipment, Written, written_in
from orchestrator.split.finish.standard import Standard

# Whether bindings that were built from source use their native wheel at all.
#
# Bindings that compiled the library in, or took the system's copy, import and run. The native wheel is then dead
# weight,
# and a later fix to it would change nothing for its users.


def unused_native(thin: Wheel, *natives: Wheel) -> list[Finding]:
    """Return a finding if `thin` has bindings, and nothing in it uses a library of the native wheels that it pins."""
    has_bindings = any(binary.extension for binary in thin.binaries.values())
    pinned = list(filter(is_pinned, natives))
    if not has_bindings or not pinned:
        return []
    binaries = {path: binary for native in pinned for path, binary in native.binaries.items()}
    libraries = {path: binary for native in pinned for path, binary in _project_libraries(native).items()}
    has_programs = any(binary.executable for binary in binaries.values())
    if has_programs and not libraries:
        return []
    if _takes_a_symbol(thin, binaries, libraries) or _opens_by_name(thin, libraries):
        return []
    names = ", ".join(sorted(map(base_name, libraries))[:5]) or "it has no shared library"
    message = f"the bindings use nothing of {pinned[0].name} ({names}). They compiled it in, or found another copy."
    hint = "Make the project's build link those libraries, and not compile them."
    return [UNUSED_NATIVE.finding(message, hint, wheel=thin.label)]


def _project_libraries(native: Wheel) -> dict[str, Binary]:
    """Return the libraries that the project built. Using one that was only bundled, such as libgomp, shows nothing."""
    bundled = set(native.manifest.renamed.values()) if native.manifest else set()
    return {
        path: binary
        for path, binary in native.binaries.items()
        if not binary.executable and not binary.is_forwarder and base_name(path) not in bundled
    }


def _takes_a_symbol(thin: Wheel, native_binaries: dict[str, Binary], libraries: dict[str, Binary]) -> bool:
    """Naming a library is not enough: many linkers record every `-l`, used or not."""
    own = {path: binary for path, binary in thin.binaries.items() if not binary.is_forwarder}
    graph = LinkGraph(native_binaries | own)
    linked = [libraries[path] for path in graph.reachable(own) if path in libraries]
    imports = (symbol for binary in own.values() for symbol in binary.imports)
    # A PE file may import by ordinal, and then only the library's name tells.
    names = {base_name(path).lower() for path in libraries}
    for symbol in imports:
        if base_name(symbol.library or "").lower() in names or any(library.provides(symbol) for library in linked):
            return True
    return False


def _opens_by_name(thin: Wheel, libraries: dict[str, Binary]) -> bool:
    """Whether some code that opens libraries while it runs spells the name of one of these."""
    if not libraries:
        return False
    stems = b"|".join(re.escape(library_stem(path).encode()) for path in libraries)
    spelling = re.compile(rb"lib(%s)\b|\b(%s)\.dll|[\"'](%s)[\"']" % (stems, stems, stems), re.I)
    openers = [path for path, binary in thin.binaries.items() if opens_libraries(binary)]
    if any(spelling.search(thin.files[path].read()) for path in openers):
        return True
    # The finding stops a build, so it takes a no.
    return any(code_of(thin).opens(path).is_possible for path in libraries)


# Checking a set of wheels, and then running it.


def examine_shipment(
    shipment: Shipment, standard: Standard, scratch: Path, progress: Progress
) -> tuple[Written, Outcome]:
    """Write, check and run a shipment's wheels. Raise FindingsError if they fail."""
    with progress.step("check"):
        present = [*shipment.beside, *(_fully_read(built, shipment, standard, scratch) for built in shipment.built)]
        with ThreadPoolExecutor(2) as pool:
            writing = [pool.submit(written_in, scratch, wheel) for wheel in shipment.made]
            # Linkage does not depend on the archives, so it is checked while they are written.
            together = check_together(WheelSet([*present, *shipment.made]))
            written = [future.result() for future in writing]
        _check_sizes([*(built.wheel for built in shipment.built), *written], shipment.recipe.split.size_limit)
        wheels = WheelSet([*present, *written])
        checked = check_wheels(wheels, shipment.recipe.accepted, standard.for_pypi, together)
        outcome = Outcome(findings=_own_findings(checked, shipment, present), binaries=checked.binaries)
        stop_on_errors(outcome.findings, f"{wheels.wheels[-1].label} would not load, so nothing was written.")
        outcome.findings += _usage_findings(wheels, shipment)
        stop_on_errors(outcome.findings, f"{wheels.wheels[-1].label} ignores its native wheel, so nothing was written.")
    if standard.test:
        with progress.step("verify"):
            verdict = standard.test.run(wheels, shipment.recipe, shipment.cut_from, shipment.beside)
            outcome.add(Outcome(findings=verdict.findings, verified=verdict.verified))
            message = f"{wheels.wheels[-1].label} failed verification, so nothing was written."
            stop_on_errors(outcome.findings, message)
    return Written(shipment, written), outcome


def _check_sizes(wheels: Sequence[StoredWheel], limit: int | None) -> None:
    """Raise InputError for a wheel that is over the limit, and that no division can help."""
    for wheel in wheels:
        if limit is not None and wheel.size > limit:
            files = peek_wheel(wheel.path).files.values()
            largest = sorted(files, key=lambda file: -file.packed_size)[:3]
            lines = "".join(f"\n  {file.path}, {file.packed_size:,} bytes" for file in largest)
            hint = (
                "Only relocated libraries can be divided. `split --dry-run` says why a file stays; `split.move`, "
                "`split.drop` or --debug-symbols may help."
            )
            if not wheel.role and len(wheel.interpreters) > 1:
                hint = "Merge fewer Pythons at a time, or use `split-build split`, which can divide the libraries."
            raise InputError(
                f"{wheel.label} has {wheel.size:,} bytes, over --max-size {limit:,}. Its largest:{lines}", hint
            )


def _fully_read(built: Built, shipment: Shipment, standard: Standard, scratch: Path) -> StoredWheel:
    is_left_whole = built.wheel in shipment.cut_from
    if is_left_whole:
        return built.wheel
    if standard.known_binaries and built.origin != "given":
        return standard.known_binaries.read(built.wheel, scratch)
    return read_wheel(built.path, scratch)


def static_errors(written: Sequence[StoredWheel], shipment: Shipment) -> list[Finding]:
    """Return what would stop `written` as this shipment's wheels, without running them."""
    checked = check_wheels(WheelSet([*shipment.beside, *written]), shipment.recipe.accepted)
    return errors_in(_own_findings(checked, shipment, shipment.beside))


def examine(wheels: WheelSet[StoredWheel], recipe: Recipe, standard: Standard) -> Outcome:
    """Check finished wheels, run them if they pass, and return all that was found."""
    checked = check_wheels(wheels, recipe.accepted, standard.for_pypi)
    outcome = Outcome(findings=checked.findings, binaries=checked.binaries)
    if standard.test and not has_errors(outcome.findings):
        verdict = standard.test.run(wheels, recipe)
        outcome.add(Outcome(findings=verdict.findings, verified=verdict.verified))
    return outcome


def check_in_groups(
    wheels: Sequence[StoredWheel], recipe: Recipe, standard: Standard, published: Sequence[StoredWheel] = ()
) -> list[Finding]:
    """Check each native wheel with its thin wheels, and every other wheel alone: no machine installs them all.

    The `published` ones are there to be used. Their own faults are not reported.
    """
    # A shared wheel that is published for other Pythons will be copied for these.
    beside = [_for_every_python(wheel) if is_shared_wheel(wheel) else wheel for wheel in published]
    everything = WheelSet([*beside, *wheels])
    groups: list[WheelSet[StoredWheel]] = []
    for native in everything.natives:
        thins = everything.thins_of(native)
        other_natives = [other for thin in thins for other in everything.natives_of(thin) if other.key != native.key]
        group = WheelSet([native, *other_natives, *thins])
        # Each part of a build would give the same group.
        if not any({*group} == {*earlier} for earlier in groups):
            groups.append(group)
    grouped = {wheel for group in groups for wheel in group}
    groups += [WheelSet([wheel]) for wheel in everything if wheel not in grouped]
    findings: list[Finding] = []
    for group in groups:
        if any(wheel in wheels for wheel in group):
            findings += examine(group, recipe, standard).findings
    others = {wheel.label for wheel in published}
    return in_order(finding for finding in findings if finding.wheel not in others)


def _for_every_python(wheel: StoredWheel) -> StoredWheel:
    return replace(wheel, tags=wheel.with_tags([ANY_PYTHON], wheel.platform_tags).tags)


def _usage_findings(wheels: WheelSet[StoredWheel], shipment: Shipment) -> list[Finding]:
    """Only a build can be blamed for bindings that ignore their libraries. A released wheel is as it is."""
    thins = wheels.thins if shipment.built else ()
    findings = [finding for thin in thins for finding in unused_native(thin, *wheels.natives_of(thin))]
    return [judge(finding, shipment.recipe.accepted) for finding in findings]


def _own_findings(checked: Checked, shipment: Shipment, present: Sequence[StoredWheel]) -> list[Finding]:
    """Return the findings for which the shipment is to blame."""
    others = {wheel.label for wheel in shipment.beside}
    findings = [finding for finding in checked.findings if finding.wheel not in others]
    if not has_errors(findings):
        return findings
    released = {built.path for built in shipment.built if built.is_from_a_release}
    inputs = [*shipment.cut_from, *(wheel for wheel in present if wheel.path in released)]
    inherited = [finding for wheel in inputs for finding in check_wheels(WheelSet([wheel])).findings]
    return excuse_inherited(findings, inherited)
