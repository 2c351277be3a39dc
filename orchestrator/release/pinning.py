"""Deciding how every wheel of a version can carry the pins that only its split wheels need.

A pin either gets a marker, so that it holds only where wheels were split, or an empty stand-in satisfies it elsewhere.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.errors import InputError
from orchestrator.release.requirements import with_marker
from orchestrator.release.sorting import Release
from orchestrator.wheels.coverage import share_a_machine
from orchestrator.wheels.markers import marker_for
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.pins import Pin, is_stand_in, own_pins, pin_lines

ANY_PLATFORM = ("any",)


@dataclass(frozen=True)
class SharedPin:
    """One pin, as all the wheels of the release declare it."""

    target: Wheel
    """One of the real wheels that satisfy it."""
    marker: str | None = None
    stand_ins: Sequence[tuple[str, ...]] = ()
    """The platform tags of each empty wheel that it needs."""

    @property
    def lines(self) -> list[str]:
        lines = pin_lines(self.target.name, self.target.version)
        if self.marker is None:
            return lines
        return [with_marker(line, self.marker) for line in lines]


def shared_pins(release: Release) -> list[SharedPin]:
    """Raise InputError where neither a marker nor a stand-in is safe."""
    pinning: dict[Pin, list[Wheel]] = defaultdict(list)
    for wheel in release.named:
        for pin in own_pins(wheel):
            pinning[pin].append(wheel)
    shared = []
    for pin, wheels in sorted(pinning.items()):
        rivals = [wheel for wheel in release.named if own_pins(wheel) and pin not in own_pins(wheel)]
        _check_distinguishable(wheels, rivals)
        # A pinned native wheel serves every Python. Pinned bindings do not, which limits what may stand in for them.
        share = _share_bindings_pin if wheels[0].role == "native" else _share_native_pin
        shared.append(share(release, pin, wheels, rivals))
    return shared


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


def _share_native_pin(release: Release, pin: Pin, thins: Sequence[Wheel], rivals: Sequence[Wheel]) -> SharedPin:
    """A py3-none-any stand-in is safe: installers rank it last, and a real one installs wherever a thin wheel does."""
    natives = [wheel for wheel in release.wheels.natives if Pin.on(wheel) == pin]
    # An index may take no further file for an earlier version, and a stand-in has its native wheel's requirements.
    is_current = pin.version == release.version.version
    is_published = any(is_stand_in(wheel) and Pin.on(wheel) == pin for wheel in release.earlier)
    is_free = (is_current or is_published) and not any(native.metadata.requirements() for native in natives)
    # A machine that no wheel fits builds the source package, and a lock file gives it the wheels' requirements.
    for_sdist = release.sdist is not None and is_free
    if not rivals and (is_free or not release.whole):
        # No marker is the surest: `pip download --platform` judges markers by the machine that it runs on.
        needs_stand_in = for_sdist or bool(release.whole)
        return SharedPin(natives[0], stand_ins=[ANY_PLATFORM] if needs_stand_in else [])
    marker, alike = _marker_and_lookalikes(release, thins, rivals)
    for whole in alike:
        _check_requires_no_more(natives, whole)
    return SharedPin(natives[0], marker, stand_ins=[ANY_PLATFORM] if alike or for_sdist else [])


def _share_bindings_pin(release: Release, pin: Pin, natives: Sequence[Wheel], rivals: Sequence[Wheel]) -> SharedPin:
    """A Python that has no bindings wheel must be refused, so no stand-in may install where a native wheel does."""
    target = next(wheel for wheel in release.pinned if Pin.on(wheel) == pin)
    if not rivals and not release.whole and not release.sdist:
        return SharedPin(target)
    marker, alike = _marker_and_lookalikes(release, natives, rivals)
    for whole in alike:
        for native in natives:
            if share_a_machine(whole.platform_tags, native.platform_tags):
                message = f"{whole.label} is whole, on machines for which {native.label} needs a bindings wheel."
                raise InputError(message, "Split it together with that platform's other wheels, or leave it out.")
    return SharedPin(target, marker, stand_ins=sorted({tuple(whole.platform_tags) for whole in alike}))


def _marker_and_lookalikes(
    release: Release, wheels: Sequence[Wheel], rivals: Sequence[Wheel]
) -> tuple[str | None, list[Wheel]]:
    """Return the marker for the pin of `wheels`, and the whole wheels that it cannot exclude, such as musl's."""
    alike: list[Wheel] = [whole for whole in release.whole if not marker_for(wheels, [whole])]
    excluded = [whole for whole in release.whole if whole not in alike]
    return marker_for(wheels, [*rivals, *excluded]), alike


def _check_requires_no_more(natives: Sequence[Wheel], whole: Wheel) -> None:
    for native in natives:
        for requirement in native.metadata.requirements():
            if not whole.requirements_on(requirement.name):
                message = f"{whole.label} would get `{requirement}`, which only {native.label} needs."
                raise InputError(message, "No marker can tell their machines apart. Leave one of them out.")
