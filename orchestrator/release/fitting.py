"""Making the wheels of a release fit together: the same requirements in each, and stand-ins for the pins."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import partial

from packaging.utils import canonicalize_name

from orchestrator.release.pinning import is_free, may_stand_in, shared_pin_lines
from orchestrator.release.requirements import all_extras, declaring, list_that_serves_all, shared_requirements
from orchestrator.release.sorting import Release
from orchestrator.wheels.conditions import pins_on
from orchestrator.wheels.machines import Machine
from orchestrator.wheels.metadata import parse_requirement
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.pins import Pin, own_pins
from orchestrator.wheels.stand_in import stand_in_for


def fitted_wheels(release: Release) -> list[Wheel]:
    """Return this version's wheels, and the stand-ins that it adds to earlier ones. Raise InputError if they clash."""
    by_name: dict[str, list[Wheel]] = defaultdict(list)
    for wheel in release.pinned:
        by_name[wheel.key].append(wheel)
    pinned = [wheel for group in by_name.values() for wheel in _alike(group, release, partial(_merged, group))]
    named = _alike(release.named, release, partial(_merged_with_pins, release))
    given_stand_ins = [wheel for wheel in release.stand_ins if wheel not in release.earlier]
    return [*pinned, *given_stand_ins, *_new_stand_ins(release, pinned, named), *named]


def _alike(wheels: Sequence[Wheel], release: Release, merge: Callable[[], list[str]]) -> list[Wheel]:
    """Give the wheels of one name the same requirements and extras."""
    free_names = {pin.name for pin in release.pins if is_free(pin, release)}
    # Taking a list that some have already leaves those as they are, and they may be published.
    lines = list_that_serves_all(wheels, release.machines, release.fixed, free_names)
    if lines is None:
        lines = merge()
    extras = all_extras(wheels)
    return [wheel if wheel in release.fixed else declaring(wheel, lines, extras) for wheel in wheels]


def _merged(wheels: Sequence[Wheel], except_names: Collection[str] = ()) -> list[str]:
    def is_wanted(line: str) -> bool:
        requirement = parse_requirement(line)
        return requirement is None or canonicalize_name(requirement.name) not in except_names

    return shared_requirements({wheel: list(filter(is_wanted, wheel.requirement_lines)) for wheel in wheels})


def _merged_with_pins(release: Release) -> list[str]:
    return [*shared_pin_lines(release), *_merged(release.named, {pin.name for pin in release.pins})]


def _new_stand_ins(release: Release, pinned: Sequence[Wheel], named: Sequence[Wheel]) -> list[Wheel]:
    stand_ins = []
    for pin in release.pins:
        if may_stand_in(pin, release) and any(_lacks(machine, pin, release, named) for machine in release.machines):
            real = next((wheel for wheel in pinned if Pin.on(wheel) == pin), release.satisfying(pin)[0])
            stand_ins.append(stand_in_for(real))
    return stand_ins


def _lacks(machine: Machine, pin: Pin, release: Release, named: Sequence[Wheel]) -> bool:
    """Whether `machine` gets the release unsplit, is asked for `pin` all the same, and has no wheel for that."""
    # A machine that no wheel fits builds the source package, and a lock file gives it the wheels' requirements.
    if not release.sdist and not any(machine.takes(wheel) for wheel in release.named if pin not in own_pins(wheel)):
        return False
    candidates = [wheel for wheel in (*release.pinned, *release.earlier, *release.stand_ins) if Pin.on(wheel) == pin]
    if any(map(machine.takes, candidates)):
        return False
    return any(pin in pins_on(machine, lines) for lines in {wheel.requirement_lines for wheel in named})
