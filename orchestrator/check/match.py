"""Which of several library wheels an extension can load against."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.check.static import LINKAGE_CODES, check_wheels
from orchestrator.findings import Finding
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.sets import WheelSet

CAVEAT = "Resolving is necessary, not sufficient: it does not prove that the two are compatible."


@dataclass(frozen=True)
class Candidate:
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
    candidates: list[Candidate]
    pin: str | None
    findings: list[Finding]
    caveat: str = CAVEAT


def try_candidate(extension: StoredWheel, wheels: Sequence[StoredWheel]) -> Candidate:
    """`wheels` is the candidate, followed by its native wheel if it is a thin one."""
    library = wheels[0]
    pins = [item for item in extension.metadata.requirements() if canonicalize_name(item.name) == library.key]
    declared = any(pin.specifier.contains(library.version, prereleases=True) for pin in pins) if pins else None

    def verdict(resolves: bool, reason: str, findings: Iterable[Finding] = ()) -> Candidate:
        return Candidate(library.label, library.name, library.version, resolves, reason, declared, list(findings))

    if not extension.installs_beside(library):
        return verdict(False, "for another platform or Python")
    # The question assumes that the candidate is imported first, whatever the extension declares.
    lines = [*extension.metadata.get_all("Requires-Dist"), library.name]
    assumed = replace(extension, metadata=extension.metadata.with_field("Requires-Dist", lines))
    checked = check_wheels(WheelSet([assumed, *wheels]))
    errors = [
        finding
        for finding in checked.findings
        if finding.severity == "error"
        and (finding.code == "damaged-binary" or (finding.code in LINKAGE_CODES and finding.wheel == extension.label))
    ]
    if errors:
        kinds = [
            {"missing-library": "libraries", "damaged-binary": "sound binaries"}.get(f.code, "symbols") for f in errors
        ]
        return verdict(
            False, "missing " + ", ".join(f"{kind}: {kinds.count(kind)}" for kind in sorted({*kinds})), errors
        )
    theirs = {path for wheel in wheels for path in wheel.binaries}
    used = any(need.path in theirs for item in checked.binaries if item.wheel == extension.label for need in item.needs)
    return verdict(True, "every symbol resolves") if used else verdict(False, "supplies none of its libraries")


def summarise(extension: Wheel, candidates: list[Candidate]) -> Match:
    ordered = sorted(candidates, key=lambda item: (canonicalize_name(item.name), Version(item.version)))
    pin = _suggest_pin(ordered)
    warnings = [
        Finding(
            code="loose-pin",
            severity="warning",
            wheel=extension.label,
            message=f"{extension.name}'s declared range admits {item.name} {item.version}, which does not resolve.",
            hint=f"Require {pin}." if pin else "Narrow the range.",
        )
        for item in ordered
        if item.declared and item.findings
    ]
    return Match(extension.label, ordered, pin, warnings)


def _suggest_pin(ordered: list[Candidate]) -> str | None:
    fitting = [item for item in ordered if item.resolves]
    if not fitting:
        return None
    # A declared candidate is the author's own word that more than the symbols agree.
    fitting = [item for item in fitting if item.declared] or fitting
    low, high = next(item for item in fitting if item.name == fitting[-1].name), fitting[-1]
    if low.version == high.version or Version(low.version).local or Version(high.version).local:
        return f"{high.name}=={high.version}"
    between = ordered[ordered.index(low) : ordered.index(high)]
    holes = "".join(dict.fromkeys(f",!={item.version}" for item in between if item.findings))
    return f"{high.name}>={low.version},<={high.version}{holes}"
