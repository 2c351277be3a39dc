"""Deciding how every wheel of a version can carry the pins that only its split wheels need.

A pin either gets a marker, so that it holds only where wheels were split, or an empty stand-in satisfies it elsewhere.
"""

from collections import defaultdict
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from orchestrator.errors import InputError
from orchestrator.release.requirements import with_marker
from orchestrator.release.sorting import Release
from orchestrator.wheels.coverage import installs_wherever
from orchestrator.wheels.markers import marker_for
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.narrowing import is_wide
from orchestrator.wheels.pins import Pin, own_pins, part_pin_lines, pin_lines
from orchestrator.wheels.stand_in import stands_in_everywhere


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
