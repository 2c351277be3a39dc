"""Sorting the given files into one release, and refusing a set that is not one."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from pathlib import Path

from orchestrator.base.errors import InputError
from orchestrator.base.files import sha256_of
from orchestrator.base.progress import Progress
from orchestrator.formats.wheels.machines import Machine, installs_wherever, machines_for, share_a_machine
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.names import SDIST_SUFFIX, wheel_paths
from orchestrator.formats.wheels.narrowing import is_wide, narrowed
from orchestrator.formats.wheels.native import NativeRef, NativeWheel
from orchestrator.formats.wheels.pins import Pin, is_pinned, is_stand_in, own_pins
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.formats.wheels.sdist import SourcePackage, read_sdist
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.split.cutting.reuse import is_later

# The files that the user gives.


@dataclass(frozen=True)
class Distributions:
    wheels: Sequence[StoredWheel]
    sdists: Sequence[SourcePackage]

    def without(self, wheels: Collection[Wheel]) -> "Distributions":
        return Distributions([wheel for wheel in self.wheels if wheel not in wheels], self.sdists)


def distribution_paths(arguments: Iterable[Path]) -> list[Path]:
    return wheel_paths(arguments, sdists=True)


def read_distributions(paths: Sequence[Path], scratch: Path, progress: Progress) -> Distributions:
    """Read every file whole. Raise InputError if one is damaged."""
    with progress.step("read"):
        sdists = [read_sdist(path) for path in paths if path.name.endswith(SDIST_SUFFIX)]
        wheels = [read_sound_wheel(path, scratch) for path in paths if not path.name.endswith(SDIST_SUFFIX)]
    return Distributions(wheels, sdists)


# Sorting the given files into one release, and refusing a set that is not one.

_ONE_VERSION = "Give the files of one version of one project, and any earlier native wheel that they pin."


@dataclass(frozen=True)
class Release:
    """Every file of one version of a project."""

    version: Pin
    named: Sequence[Wheel]
    """The wheels that have the project's name: whole ones, and those that pin others."""
    pinned: Sequence[Wheel]
    """This version's `<name>-native` and `<name>-bindings` wheels."""
    earlier: Sequence[StoredWheel]
    """The pinned wheels of earlier versions, with their stand-ins. They are published already."""
    stand_ins: Sequence[StoredWheel]
    """Those that were given, of any version."""
    fixed: Collection[Wheel]
    """The wheels that must not change."""
    sdist: SourcePackage | None

    @cached_property
    def whole(self) -> list[Wheel]:
        return [wheel for wheel in self.named if wheel.manifest is None]

    @cached_property
    def wheels(self) -> WheelSet[Wheel]:
        return WheelSet([*self.earlier, *self.pinned, *self.named])

    @cached_property
    def pins(self) -> list[Pin]:
        return sorted({pin for wheel in self.named for pin in own_pins(wheel)})

    @cached_property
    def machines(self) -> list[Machine]:
        return machines_for(self.wheels.wheels)

    def satisfying(self, pin: Pin) -> list[Wheel]:
        """Return the real wheels of that name and version."""
        return [wheel for wheel in self.wheels if wheel.manifest and Pin.on(wheel) == pin]


def sort_release(given: Distributions, published: Sequence[StoredWheel] = ()) -> Release:
    """Raise InputError unless the files are one version of one project, in which every pair is complete."""
    wheels = _without_copies([*published, *given.wheels])
    named = [wheel for wheel in wheels if not is_pinned(wheel)]
    if not named:
        raise InputError("None of the files is a wheel with the project's own name.", _ONE_VERSION)
    version = _one_version(named, given.sdists)
    pinned = [wheel for wheel in wheels if is_pinned(wheel)]
    pins = {pin for wheel in named for pin in own_pins(wheel)}
    for wheel in pinned:
        _check_belongs(wheel, version, pins)
    current = [wheel for wheel in pinned if Pin.on(wheel).version == version.version]
    fixed = {*published, *filter(_was_released_wide, named)}
    release = Release(
        version=version,
        named=[wheel for wheel in narrowed(wheels, fixed) if not is_pinned(wheel)],
        pinned=[wheel for wheel in current if not is_stand_in(wheel)],
        earlier=[wheel for wheel in pinned if wheel not in current],
        stand_ins=list(filter(is_stand_in, pinned)),
        fixed=fixed,
        sdist=_one_sdist(given.sdists),
    )
    _check_one_native_for_each_machine(release.wheels.natives)
    _check_pairs(release.wheels)
    _check_none_is_both(release)
    return release


def _was_released_wide(wheel: Wheel) -> bool:
    """`release` of split-build 0.2 put a marker on the pin, and left the tag. Such a wheel may well be published."""
    return is_wide(wheel) and any(item.marker for pin in own_pins(wheel) for item in wheel.requirements_on(pin.name))


def _without_copies(wheels: Iterable[StoredWheel]) -> list[StoredWheel]:
    """CI jobs for several Pythons each deliver the same native wheel."""
    found: dict[object, StoredWheel] = {}
    for wheel in wheels:
        first = found.setdefault((Pin.on(wheel), wheel.tags, wheel.variant), wheel)
        if first is not wheel and sha256_of(first.path) != sha256_of(wheel.path):
            raise InputError(f"{first.path} and {wheel.path} are two builds under one name.", _which_one(first, wheel))
    return sorted(found.values(), key=lambda wheel: wheel.filename)


def _which_one(first: StoredWheel, second: StoredWheel) -> str:
    if first.build != second.build:
        return "Installers always take the higher build tag. Release each GPU architecture's folder by itself."
    if first.role != second.role:
        return "Leave out the whole wheel that was split."
    return "Keep one. To give several Pythons one native wheel, split their wheels together, or use --native-wheel."


def _one_version(named: Sequence[StoredWheel], sdists: Sequence[SourcePackage]) -> Pin:
    examples = {Pin.on(wheel): wheel.label for wheel in named}
    examples |= {Pin(sdist.key, sdist.version): sdist.path.name for sdist in sdists}
    if len(examples) > 1:
        lines = "".join(f"\n  {version}: {label}" for version, label in sorted(examples.items()))
        raise InputError(f"The files are of mixed versions or projects:{lines}", _ONE_VERSION)
    return next(iter(examples))


def _one_sdist(sdists: Sequence[SourcePackage]) -> SourcePackage | None:
    if len({sha256_of(sdist.path) for sdist in sdists}) > 1:
        names = " and ".join(str(sdist.path) for sdist in sdists)
        raise InputError(f"{names} are two builds of the source package.", "Keep one.")
    return next(iter(sdists), None)


def _check_belongs(wheel: StoredWheel, version: Pin, pins: set[Pin]) -> None:
    own = Pin.on(wheel)
    if wheel.manifest and wheel.project != version.name and own not in pins:
        raise InputError(f"{wheel.label} belongs to {wheel.manifest.project}, not to {version.name}.", _ONE_VERSION)
    if own.version == version.version:
        return
    if own not in pins:
        message = f"The files are of mixed versions: no wheel of {version} pins {wheel.label}."
        raise InputError(message, _ONE_VERSION)
    if wheel.project == version.name and is_later(own.version, than=version.version):
        raise InputError(f"{wheel.label} is of a later version than {version}.", _ONE_VERSION)


def _check_one_native_for_each_machine(natives: Sequence[Wheel]) -> None:
    """Of two native wheels of one version that a machine accepts, an installer takes the same one for every Python."""
    for one, other in combinations(natives, 2):
        if Pin.on(one) != Pin.on(other) or not share_a_machine(one.platform_tags, other.platform_tags):
            continue
        ours, theirs = NativeWheel.of(one).manifest, NativeWheel.of(other).manifest
        if one.variant != other.variant and ours.build_id == theirs.build_id:
            continue
        if ours.gpu_archs != theirs.gpu_archs:
            message = f"{one.label} and {other.label} hold code for different GPUs, and installers cannot choose."
            raise InputError(message, "Release each architecture's folder by itself, to an index of its own.")
        if _digests(one) != _digests(other):
            message = f"{one.label} and {other.label} are two builds under one name, for the same machines."
            raise InputError(message, "Split all the wheels of that platform together, so that they share one.")


def _digests(wheel: Wheel) -> dict[str, str]:
    return {path: file.digest for path, file in wheel.files.items()}


def _check_pairs(wheels: WheelSet[Wheel]) -> None:
    for thin in wheels.thins:
        for needed in NativeRef.all_needed_by(thin):
            natives = [native for native in wheels.natives if needed.is_met_by(native) and thin.installs_beside(native)]
            if not natives:
                hint = "Give the native wheel that was made with it, or the earlier one that it pins."
                others = [one for one in wheels.natives if needed.names(one) and thin.installs_beside(one)]
                reason = f": {others[0].label} is another build" if others else ""
                raise InputError(f"The native wheel of {thin.label} is missing{reason}.", hint)
            native_tags = [tag for native in natives for tag in native.platform_tags]
            if not installs_wherever(native_tags, thin.platform_tags):
                message = f"{thin.label} installs on machines that its native wheel, {natives[0].label}, does not."
                raise InputError(message, "Split that platform's wheels together, or narrow the tag with `wheel tags`.")
    for native in wheels.natives:
        if own_pins(native) and not wheels.thins_of(native):
            hint = "Give the bindings wheels that were made with it."
            raise InputError(f"{native.label} has no bindings wheel.", hint)


def _check_none_is_both(release: Release) -> None:
    """A whole wheel and the bindings that were cut from it have different names, so no other check meets them."""
    for whole, bindings in product(release.whole, filter(is_pinned, release.wheels.thins)):
        if whole.interpreters & bindings.interpreters and share_a_machine(whole.platform_tags, bindings.platform_tags):
            message = f"{whole.label} is whole, on machines that have {bindings.label}."
            raise InputError(message, "Leave out the whole wheel that was split.")
