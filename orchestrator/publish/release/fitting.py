"""Making the wheels of a release fit together: the same requirements in each, and stand-ins for the pins."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from orchestrator.base.errors import InputError
from orchestrator.formats.wheels.machines import Machine, demands_on, installs_wherever, pins_on
from orchestrator.formats.wheels.markers import marker_for
from orchestrator.formats.wheels.metadata import parse_requirement
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.narrowing import is_wide
from orchestrator.formats.wheels.pins import (
    Pin,
    idle_pins,
    own_pins,
    part_pin_lines,
    pin_lines,
    stand_in_for,
    stands_in_everywhere,
    with_idle_pins,
)
from orchestrator.publish.release.sorting import Release

# Giving every wheel of a version the same requirements.
#
# uv, Poetry and PDM read one wheel's requirements, whichever they choose, and lock them for all platforms.


def list_that_serves_all(
    wheels: Sequence[Wheel], machines: Sequence[Machine], fixed: Collection[Wheel], free_names: Collection[str]
) -> list[str] | None:
    """Return a list that one of the wheels has, and that asks each wheel's machines for just what its own list does.

    A whole wheel may gain a pin on one of `free_names`. If some wheels are `fixed`, only their lists count.
    """

    def serves(lines: Sequence[str], wheel: Wheel) -> bool:
        if lines == wheel.requirement_lines:
            return True
        ignored = () if wheel.manifest else free_names
        differences = [
            demands_on(machine, lines) ^ demands_on(machine, wheel.requirement_lines)
            for machine in machines
            if machine.takes(wheel)
        ]
        return bool(differences) and all(need.name in ignored for needs in differences for need in needs)

    holders = [wheel for wheel in wheels if wheel in fixed] or wheels
    lists = Counter(wheel.requirement_lines for wheel in holders)
    # An earlier run's list is the longest, because merging only adds lines and markers.
    for lines in sorted(lists, key=lambda lines: (len("".join(lines)), lists[lines]), reverse=True):
        if all(serves(lines, wheel) for wheel in wheels):
            return list(lines)
    return None


def shared_requirements(lines_of: Mapping[Wheel, Sequence[str]]) -> list[str]:
    """Merge each wheel's Requires-Dist lines into one list. A line that only some have gets a marker for those.

    Raise InputError if no marker can tell those wheels from the others.
    """
    spellings: dict[str, str] = {}
    holders: dict[str, list[Wheel]] = {}
    for wheel, lines in lines_of.items():
        for line in lines:
            meaning = _meaning(line)
            spellings.setdefault(meaning, line)
            holders.setdefault(meaning, []).append(wheel)
    shared = []
    for meaning, line in spellings.items():
        others = [wheel for wheel in lines_of if wheel not in holders[meaning]]
        shared.append(_only_for(line, holders[meaning], others) if others else line)
    return shared


def _meaning(line: str) -> str:
    """Return a form in which two spellings of one requirement are equal."""
    requirement = parse_requirement(line)
    if requirement is None:
        return line
    requirement.name = canonicalize_name(requirement.name)
    return str(requirement)


def _only_for(line: str, wheels: Sequence[Wheel], others: Sequence[Wheel]) -> str:
    marker = marker_for(wheels, others)
    if marker and parse_requirement(line):
        return with_marker(line, marker)
    other = next((other for other in others if not marker_for(wheels, [other])), others[0])
    message = f"{wheels[0].label} requires `{line}` and {other.label} does not, and no marker can tell them apart."
    raise InputError(message, "Make the project declare the same requirements in both, and build them again.")


def with_marker(line: str, marker: str) -> str:
    """Return the requirement, limited to where `marker` holds."""
    requirement = Requirement(line)
    requirement.marker = Marker(f"({marker}) and ({requirement.marker})" if requirement.marker else marker)
    return str(requirement)


def declaring(wheel: Wheel, requirements: Sequence[str], extras: Sequence[str]) -> Wheel:
    """Return `wheel` with these requirements and extras. If it has them already, it is the same object."""
    if list(wheel.requirement_lines) != list(requirements):
        wheel = wheel.with_field("Requires-Dist", requirements)
    if set(wheel.metadata.get_all("Provides-Extra")) != set(extras):
        wheel = wheel.with_field("Provides-Extra", extras)
    # Requires-Dist came with version 1.2 of the format, and PyPI knows no 2.0.
    if requirements and wheel.metadata.get("Metadata-Version") in ("1.0", "1.1", "2.0"):
        wheel = wheel.with_field("Metadata-Version", ["2.1"])
    return wheel


def all_extras(wheels: Sequence[Wheel]) -> list[str]:
    extras = [extra for wheel in wheels for extra in wheel.metadata.get_all("Provides-Extra")]
    return list(dict.fromkeys(extras))


# Deciding how every wheel of a version can carry the pins that only its split wheels need.
#
# A pin either gets a marker, so that it holds only where wheels were split, or an empty stand-in satisfies it
# elsewhere.


def shared_pin_lines(release: Release) -> list[str]:
    """Return the pins as all the wheels declare them. Raise InputError where no marker and no stand-in is safe."""
    pinning: dict[Pin, list[Wheel]] = defaultdict(list)
    for wheel in release.named:
        for pin in own_pins(wheel):
            pinning[pin].append(wheel)
    shared = []
    for pin, wheels in sorted(pinning.items()):
        target = release.satisfying(pin)[0]
        parts = [part for wheel in wheels if wheel.manifest for part in wheel.manifest.parts if part.name == pin.name]
        lines = part_pin_lines(parts[0], target.version) if parts else pin_lines(target.name, target.version)
        marker = _marker_of(pin, wheels, release)
        shared += [with_marker(line, marker) for line in lines] if marker else lines
    return shared


def is_free(pin: Pin, release: Release) -> bool:
    """Whether a stand-in can satisfy the pin on any machine, at no cost to that machine's users."""
    # An index may take no further file for an earlier version.
    is_published = any(stands_in_everywhere(wheel) and Pin.on(wheel) == pin for wheel in release.stand_ins)
    is_possible = (pin.version == release.version.version or is_published) and may_stand_in(pin, release)
    # A stand-in has the real wheel's requirements.
    return is_possible and not any(wheel.metadata.requirements() for wheel in release.satisfying(pin))


def may_stand_in(pin: Pin, release: Release) -> bool:
    """Beside a shared wheel that every Python takes, a stand-in would pass for the bindings of those that have none."""
    return not any(is_wide(wheel) and pin in own_pins(wheel) for wheel in release.named)


def _marker_of(pin: Pin, wheels: Sequence[Wheel], release: Release) -> str | None:
    rivals = [
        wheel
        for wheel in release.named
        if own_pins(wheel) and pin not in own_pins(wheel) and not _has_other_parts(wheel, pin)
    ]
    _check_distinguishable(wheels, rivals)
    reals = release.satisfying(pin)
    # The plainer the marker, the better. `pip download --platform` judges it by the machine that it runs on, and one
    # that names Pythons would have to change when a Python is added.
    unwanted = [] if is_free(pin, release) else [whole for whole in release.whole if not _is_harmless(reals, whole)]
    if not rivals and not unwanted:
        return None
    # Markers cannot exclude some whole wheels, such as musl's.
    alike = [whole for whole in unwanted if not marker_for(wheels, [whole])]
    for whole in alike:
        _check_requires_no_more(reals, whole)
    return marker_for(wheels, [*rivals, *(whole for whole in unwanted if whole not in alike)])


def _has_other_parts(wheel: Wheel, pin: Pin) -> bool:
    """One platform may need more parts than another. A stand-in serves the other, as it does a whole wheel."""
    manifest = wheel.manifest
    return (
        manifest is not None
        and wheel.role == "thin"
        and pin.name.startswith(f"{canonicalize_name(manifest.native_name)}-")
    )


def _is_harmless(reals: Sequence[Wheel], whole: Wheel) -> bool:
    """Whether the machines of `whole` can install one of the real wheels, and get nothing else with it."""
    natives = [wheel for wheel in reals if wheel.role == "native" and not wheel.requirement_lines]
    return any(installs_wherever(native.platform_tags, whole.platform_tags) for native in natives)


def _check_distinguishable(wheels: Sequence[Wheel], rivals: Sequence[Wheel]) -> None:
    for rival in rivals:
        for wheel in wheels:
            if not marker_for([wheel], [rival]):
                ours, theirs = (", ".join(map(str, own_pins(one))) for one in (wheel, rival))
                pins = f"{wheel.label} pins {ours} and {rival.label} pins {theirs}"
                hint = (
                    "Leave out the wheels of any earlier attempt. Split all in one layout, "
                    "and reuse an earlier native wheel for all or for none."
                )
                raise InputError(f"{pins}, and no marker can tell their machines apart.", hint)


def _check_requires_no_more(natives: Sequence[Wheel], whole: Wheel) -> None:
    for native in natives:
        for requirement in native.metadata.requirements():
            if not whole.requirements_on(requirement.name):
                message = f"{whole.label} would get `{requirement}`, which only {native.label} needs."
                raise InputError(message, "No marker can tell their machines apart. Leave one of them out.")


# Making the wheels of a release fit together: the same requirements in each, and stand-ins for the pins.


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

    def fitted(wheel: Wheel) -> Wheel:
        new = declaring(wheel, lines, extras)
        gained = {
            pin.name for pin in release.pins if new.requirements_on(pin.name) and not wheel.requirements_on(pin.name)
        }
        return with_idle_pins(new, gained.union(idle_pins(wheel))) if gained else new

    return [wheel if wheel in release.fixed else fitted(wheel) for wheel in wheels]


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
