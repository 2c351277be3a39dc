"""Proving that nobody is worse off: each machine gets from a split release what it would get from the whole one.

That is a working wheel, or else the source package. Each thin wheel has the tags of the whole wheel that it replaces.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from orchestrator.findings import Finding, Severity
from orchestrator.findings.releases import WORSE_OFF
from orchestrator.wheels.conditions import pins_on
from orchestrator.wheels.machines import Machine
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.narrowing import is_wide
from orchestrator.wheels.pins import Pin, is_pinned, is_stand_in, own_pins

_MACHINES_NAMED = 3


def coverage_findings(wheels: Sequence[Wheel], has_sdist: bool, machines: Sequence[Machine]) -> Iterator[Finding]:
    """Judge all the wheels of one version, with the earlier ones that they pin."""
    named = [wheel for wheel in wheels if not is_pinned(wheel)]
    pins = {pin for wheel in named for pin in own_pins(wheel)}
    # A lock file takes the requirements of any one wheel for the whole version.
    lists = {wheel.requirement_lines for wheel in named}
    is_beyond_mending = any(map(is_wide, named))
    harmed: dict[tuple[str, Severity], list[str]] = defaultdict(list)
    for machine in machines:
        fitting = list(filter(machine.takes, wheels))
        locked = [pins_on(machine, lines) & pins for lines in lists]
        severity: Severity = "warning" if is_beyond_mending and _builds_source(fitting) else "error"
        for harm in set(_harms(fitting, locked, has_sdist)):
            harmed[harm, severity].append(str(machine))
    for (harm, severity), names in sorted(harmed.items()):
        yield WORSE_OFF.finding(f"{harm}: {_some_of(names)}.", WORSE_OFF.remedy, severity=severity)


def _had_a_wheel(fitting: Sequence[Wheel]) -> bool:
    return any(wheel.role == "thin" or (wheel.role is None and not is_stand_in(wheel)) for wheel in fitting)


def _builds_source(fitting: Sequence[Wheel]) -> bool:
    """Whether the machine had no wheel, and would not install a broken pair now."""
    return not _had_a_wheel(fitting) and not (any(map(is_wide, fitting)) and any(map(is_stand_in, fitting)))


def _harms(fitting: Sequence[Wheel], locked: Sequence[set[Pin]], has_sdist: bool) -> Iterator[str]:
    """Say what goes wrong on a machine that takes the wheels `fitting`, and that a lock file asks for some `locked`."""
    offered = [wheel for wheel in fitting if not is_pinned(wheel)]
    had_something = has_sdist or _had_a_wheel(fitting)
    if _had_a_wheel(fitting) and not offered:
        yield "These machines had a wheel, and get none"
    for wheel in offered:
        for pin in own_pins(wheel):
            partners = [other for other in fitting if Pin.on(other) == pin]
            if partners and all(map(is_stand_in, partners)):
                yield f"These machines get {wheel.label} with only the empty stand-in for {pin}"
            elif not partners and had_something:
                yield f"These machines are offered {wheel.label} and no {pin}, so they go back to an older release"
            elif not all(pin in pins for pins in locked):
                yield f"A lock file may leave out {pin} on these machines"
    if had_something:
        needed_anyway = {pin for wheel in offered for pin in own_pins(wheel)}
        for pin in set().union(*locked) - needed_anyway - set(map(Pin.on, fitting)):
            yield f"A lock file demands {pin} on these machines, and there is none for them"


def _some_of(names: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f", and {len(distinct) - _MACHINES_NAMED} more" if len(distinct) > _MACHINES_NAMED else ""
    return ", ".join(distinct[-_MACHINES_NAMED:]) + more
