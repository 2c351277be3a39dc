"""Which of several library wheels an extension can load against."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.audit.check.contents import damaged_binaries
from orchestrator.audit.check.libraries import family_stems
from orchestrator.audit.check.static import Checked, check_together
from orchestrator.audit.linkage.graph import How
from orchestrator.audit.pycode.reader import code_of
from orchestrator.base.findings import Finding, in_order
from orchestrator.base.findings.contents import DAMAGED_BINARY
from orchestrator.base.findings.linkage import (
    ABI_MISMATCH,
    MISSING_LIBRARY,
    MISSING_SYMBOL,
    MISSING_VERSION,
    NOT_CHECKED,
)
from orchestrator.base.findings.sets import LOOSE_PIN
from orchestrator.formats.binaries.model import Import
from orchestrator.formats.binaries.names import base_name, demangle, is_library_name, library_stem
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import top_names
from orchestrator.formats.wheels.paths import is_vendored
from orchestrator.formats.wheels.sets import WheelSet

CAVEAT = "Resolving is necessary, not sufficient: it does not prove that the two are compatible."
_SYMBOL_CODES = (MISSING_SYMBOL.code, MISSING_VERSION.code, ABI_MISMATCH.code)
_WHAT_IS_MISSING = {MISSING_LIBRARY.code: "libraries", DAMAGED_BINARY.code: "sound binaries"}


@dataclass(frozen=True)
class MatchRow:
    wheel: str
    name: str
    version: str
    resolves: bool
    reason: str
    declared: bool | None
    """Whether the extension's requirement admits it. None if it has no such requirement."""
    findings: list[Finding]


@dataclass(frozen=True)
class Match:
    extension: str
    candidates: list[MatchRow]
    pin: str | None
    findings: list[Finding]
    caveat: str = CAVEAT


@dataclass(frozen=True)
class LoadResult:
    """What loading the extension beside one candidate showed. It holds no wheel, so that many fit in memory."""

    wheel: str
    name: str
    version: str
    declared: bool | None
    is_installable: bool = False
    is_used: bool = False
    faults: list[Finding] = field(default_factory=list)
    outside: list[Finding] = field(default_factory=list)
    """The needed libraries that are no candidate's business, such as FFmpeg."""
    supplied: frozenset[str] = frozenset()
    """The extension's symbols that the candidate defines."""


def library_stems(candidates: Iterable[Wheel]) -> set[str]:
    """Return the libraries that are the candidates' own. One that a candidate lacks then counts against it."""
    paths = [path for wheel in candidates for path in wheel.files if is_library_name(path)]
    return {library_stem(path) for path in paths if not is_vendored(path)}


def try_candidate(extension: Wheel, wheels: Sequence[Wheel], own_stems: Collection[str]) -> LoadResult:
    """Load the extension on paper. `wheels` is the candidate, and then the rest of its build."""
    library = wheels[0]
    pins = extension.requirements_on(library.name)
    declared = any(pin.specifier.contains(library.version, prereleases=True) for pin in pins) if pins else None
    if not extension.installs_beside(library):
        return LoadResult(library.label, library.name, library.version, declared)
    assumed = _used_with(extension, library)
    checked = check_together(WheelSet([assumed, *wheels]))
    used = _libraries_used(checked, assumed, wheels)
    blame = _MissingParts(wheels, used, own_stems)
    findings = in_order(finding for finding in checked.findings if finding.wheel == assumed.label)
    damage = [finding for wheel in (extension, *wheels) for finding in damaged_binaries(wheel)]
    return LoadResult(
        library.label,
        library.name,
        library.version,
        declared,
        is_installable=True,
        is_used=bool(used),
        faults=[*damage, *blame.faults(findings)],
        outside=blame.outside(findings),
        supplied=_supplied(extension, wheels, used),
    )


def _used_with(extension: Wheel, library: Wheel) -> Wheel:
    """Assume that the candidate is installed, and imported first if the extension's code leaves that open."""
    requirements = [*extension.metadata.get_all("Requires-Dist"), library.name]
    assumed = replace(extension, metadata=extension.metadata.with_field("Requires-Dist", requirements))
    names = sorted(top_names(library))
    if any(code_of(extension).imports(name).is_possible for name in names):
        return assumed
    return assumed.adding([WheelFile.of("assumed.pth", "".join(f"import {name}\n" for name in names))])


def _libraries_used(checked: Checked, extension: Wheel, wheels: Sequence[Wheel]) -> set[str]:
    """Return the file names of the candidate's libraries that the extension links."""
    theirs = {path for wheel in wheels for path in wheel.binaries}
    needs = [need for linked in checked.binaries if linked.wheel == extension.label for need in linked.needs]
    # Where code may arrange a load, the need has no path.
    unmet = {base_name(need.name).lower() for need in needs if need.how is How.MISSING}
    found = {base_name(need.path) for need in needs if need.path in theirs}
    return found | {name for name in map(base_name, theirs) if name.lower() in unmet}


def _supplied(extension: Wheel, wheels: Sequence[Wheel], used: Collection[str]) -> frozenset[str]:
    imports = [symbol for binary in extension.binaries.values() for symbol in binary.imports]
    # An import that names its library is judged exactly, so only the others can hide behind an outside library.
    flat = [symbol.name for symbol in imports if not symbol.library and not symbol.weak]
    names = {spelling: name for name in flat for spelling in Import(name).spellings}
    wanted = set(names)
    defined: set[str] = set()
    for wheel in wheels:
        linked = [path for path in wheel.binaries if base_name(path) in used]
        for path in wheel.links.reachable(linked):
            defined |= wanted & wheel.binaries[path].exports
    for binary in extension.binaries.values():
        defined -= binary.exports
    return frozenset(names[spelling] for spelling in defined)


class _MissingParts:
    """Tells what the candidate lacks from what the extension needs of others."""

    def __init__(self, wheels: Sequence[Wheel], used: Collection[str], own_stems: Collection[str]) -> None:
        self._candidate = wheels[0]
        self._present = {base_name(path).lower() for wheel in wheels for path in wheel.binaries}
        self._used = used
        self._used_stems = set(map(library_stem, used))
        self._own_stems = own_stems

    def faults(self, findings: Iterable[Finding]) -> Iterator[Finding]:
        for finding in findings:
            if finding.code in _SYMBOL_CODES:
                # Even a plug-in's symbols count: some extensions choose among their plug-ins at run time.
                if finding.severity == "error" or finding.library in self._used:
                    yield finding
            elif _is_about_a_library(finding) and self._is_candidates(finding):
                if finding.severity == "error":
                    yield finding
                elif finding.code == NOT_CHECKED.code and self._is_absent(finding):
                    # `check` allows that another requirement has it, but we know whose it is.
                    message = f"{finding.file} needs {finding.library}, which {self._candidate.title} does not have."
                    yield replace(finding, code=MISSING_LIBRARY.code, severity="error", message=message, hint=None)

    def outside(self, findings: Iterable[Finding]) -> list[Finding]:
        return [finding for finding in findings if _is_about_a_library(finding) and not self._is_candidates(finding)]

    def _is_candidates(self, finding: Finding) -> bool:
        stem = library_stem(finding.library or "")
        return stem in self._own_stems or not self._used_stems.isdisjoint(family_stems(stem))

    def _is_absent(self, finding: Finding) -> bool:
        return base_name(finding.library or "").lower() not in self._present


def _is_about_a_library(finding: Finding) -> bool:
    return finding.code in (MISSING_LIBRARY.code, NOT_CHECKED.code) and finding.library is not None


def summarise(extension: Wheel, trials: list[LoadResult]) -> Match:
    """Give each trial its verdict, and suggest a pin."""
    ordered = sorted(trials, key=lambda trial: (canonicalize_name(trial.name), Version(trial.version)))
    supplied_by_any = frozenset[str]().union(*(trial.supplied for trial in trials))
    candidates = [_verdict(extension, trial, supplied_by_any) for trial in ordered]
    pin = suggest_pin(candidates)
    findings = [_admitted_in_vain(extension, item, pin) for item in candidates if item.declared and item.findings]
    outside = sorted({finding.library or "" for trial in trials if trial.is_used for finding in trial.outside})
    if outside:
        message = f"{extension.name} also needs {', '.join(outside)} from elsewhere. The verdicts leave that out."
        findings.append(NOT_CHECKED.finding(message, "`split-build check` judges the whole.", wheel=extension.label))
    return Match(extension.label, candidates, pin, findings)


def _verdict(extension: Wheel, trial: LoadResult, supplied_by_any: frozenset[str]) -> MatchRow:
    faults = list(trial.faults)
    if trial.outside and trial.is_used:
        # A symbol that could be the outside library's is not, if another candidate has it.
        reported = {finding.symbol for finding in faults}
        for symbol in sorted(supplied_by_any - trial.supplied):
            if symbol not in reported:
                message = f"{extension.name} needs {demangle(symbol)}, which {trial.name} {trial.version} lacks."
                faults.append(MISSING_SYMBOL.finding(message, wheel=extension.label, symbol=symbol))
    resolves = trial.is_used and not faults
    return MatchRow(trial.wheel, trial.name, trial.version, resolves, _reason(trial, faults), trial.declared, faults)


def _reason(trial: LoadResult, faults: list[Finding]) -> str:
    if not trial.is_installable:
        return "for another platform or Python"
    if faults:
        counts = Counter(_WHAT_IS_MISSING.get(finding.code, "symbols") for finding in faults)
        return "missing " + ", ".join(f"{what}: {count}" for what, count in sorted(counts.items()))
    return "every symbol resolves" if trial.is_used else "supplies none of its libraries"


def _admitted_in_vain(extension: Wheel, candidate: MatchRow, pin: str | None) -> Finding:
    message = f"{extension.name}'s declared range admits {candidate.name} {candidate.version}, which does not resolve."
    return LOOSE_PIN.finding(message, f"Require {pin}." if pin else "Narrow the range.", wheel=extension.label)


def suggest_pin(ordered: list[MatchRow]) -> str | None:
    """Return a requirement that admits the candidates that resolve. They come in order of name and version."""
    fitting = [item for item in ordered if item.resolves]
    if not fitting:
        return None
    # A declared candidate is the author's own word that more than the symbols agree.
    fitting = [item for item in fitting if item.declared] or fitting
    newest = fitting[-1]
    oldest = next(item for item in fitting if item.name == newest.name)
    # A range cannot hold a local version.
    if oldest.version == newest.version or Version(oldest.version).local or Version(newest.version).local:
        return f"{newest.name}=={newest.version}"
    between = ordered[ordered.index(oldest) : ordered.index(newest)]
    holes = dict.fromkeys(f"!={item.version}" for item in between if item.findings)
    return newest.name + ",".join([f">={oldest.version}", f"<={newest.version}", *holes])
