"""Which of the given wheels share a native wheel."""

from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from packaging.version import Version

from orchestrator.base.errors import InputError
from orchestrator.formats.wheels.manifest import Layout
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.names import proper_name
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.platforms import oldest_system
from orchestrator.formats.wheels.read import read_sound_wheel

Siblings = Sequence[StoredWheel]
"""One release's wheels for one platform. The first supplies the libraries."""


def names_of_suppliers(shared_from: Sequence[Path], paths: Sequence[Path]) -> set[str]:
    """Return the file names of `--shared-from`. Raise InputError unless each is one of `paths`, or its bare name."""
    for supplier in shared_from:
        if not any(_is_named(path, supplier) for path in paths):
            message = f"--shared-from {supplier} is not one of the wheels to split."
            raise InputError(message, "Give it among them too.")
    given = [path for path in paths if any(_is_named(path, supplier) for supplier in shared_from)]
    return {proper_name(path) for path in given}


def _is_named(path: Path, argument: Path) -> bool:
    return argument == Path(path.name) or argument.resolve() == path.resolve()


def read_unsplit(paths: Sequence[Path], scratch: Path) -> list[StoredWheel]:
    """Raise InputError unless they are whole wheels, and those of a project are of one release."""
    wheels = [read_sound_wheel(path, scratch) for path in sorted(set(paths), key=lambda path: path.name)]
    for index, wheel in enumerate(wheels):
        _check_unsplit(wheel, wheels[:index])
    return wheels


def by_platform(wheels: Iterable[StoredWheel]) -> list[Siblings]:
    groups: list[list[StoredWheel]] = []
    for wheel in wheels:
        # Not by tag: of two native wheels for one machine, installers would pick the same for every Python.
        # So a universal macOS wheel joins the groups of both its processors.
        rivals = [group for group in groups if are_rivals([wheel], group)]
        merged = [other for group in rivals for other in group]
        groups = [group for group in groups if group not in rivals]
        groups.append([*merged, wheel])
    return list(map(supplier_first, groups))


def are_rivals(ours: Siblings, theirs: Siblings) -> bool:
    """Whether some machine would be offered the native wheels of both."""
    return any(_serve_one_machine(one, other) for one in ours for other in theirs)


def passes_through(wheel: Wheel, release: Sequence[Wheel]) -> bool:
    """Whether it is for a foreign system, or is the pure wheel for the machines that the others do not serve."""
    return wheel.is_foreign or (wheel.platform is None and any(other.platform or other.is_foreign for other in release))


def _check_unsplit(wheel: Wheel, earlier: Sequence[Wheel]) -> None:
    if wheel.role:
        hint = "Give the wheel that it was made from."
        raise InputError(f"{wheel.label} is already split: it is a {wheel.role} wheel.", hint)
    for other in earlier:
        if other.key == wheel.key and (other.version != wheel.version or other.filename == wheel.filename):
            message = f"{other.label} and {wheel.label} are not one release's wheels for different interpreters."
            raise InputError(message, "Split each release by itself.")


def _serve_one_machine(one: Wheel, other: Wheel) -> bool:
    if one.platform and other.platform:
        return one.key == other.key and one.platform.overlaps(other.platform)
    return one.key == other.key and one.platform_tags == other.platform_tags


def supplier_first(group: Siblings) -> Siblings:
    """Put first the wheel whose libraries install where most of the others do."""

    def rank(wheel: StoredWheel) -> tuple[object, ...]:
        served = sum(_installs_wherever(wheel, other) for other in group)
        return -served, -len(_archs(wheel)), oldest_system(wheel.platform_tags), wheel.label

    return sorted(group, key=rank)


def served_by_first(siblings: Siblings) -> Siblings:
    """The others stay whole: two native wheels for one machine would be rivals."""
    return [wheel for wheel in siblings if _installs_wherever(siblings[0], wheel)]


def is_for(python: str | None, wheel: Wheel) -> bool:
    """`python` is a tag such as cp312. A free-threaded build answers to cp313t alone."""
    return any(python == (tag.abi if tag.abi == f"{tag.python}t" else tag.python) for tag in wheel.interpreters)


def check_has_supplier(python: str | None, wheels: Iterable[Wheel]) -> None:
    if python and not any(is_for(python, wheel) for wheel in wheels):
        raise InputError(f"--shared-from {python} names a Python that has no wheel here.", "Name one that has.")


def chosen_supplier(siblings: Siblings, names: Collection[str], python: str | None) -> StoredWheel | None:
    """Return the wheel that the user has named by its file, or else by its Python."""
    chosen = [wheel for wheel in siblings if wheel.label in names]
    chosen = chosen or [wheel for wheel in siblings if is_for(python, wheel)][:1]
    if not chosen:
        return None
    if len(chosen) > 1:
        message = f"--shared-from names two wheels for one platform: {chosen[0].label} and {chosen[1].label}."
        raise InputError(message, "Name one for each platform.")
    if chosen[0].label in names and chosen[0] not in possible_suppliers(served_by_first(siblings)):
        message = f"{chosen[0].label} does not install on every system that {siblings[0].label} serves."
        raise InputError(message, f"Give --shared-from {siblings[0].label}.")
    return chosen[0]


def possible_suppliers(siblings: Siblings) -> list[StoredWheel]:
    """Return the wheels whose libraries install wherever any of them does."""
    return [wheel for wheel in siblings if all(_installs_wherever(wheel, other) for other in siblings)]


def supplied_by(supplier: StoredWheel, siblings: Siblings) -> Siblings:
    return [supplier, *(wheel for wheel in siblings if wheel is not supplier)]


def _archs(wheel: Wheel) -> set[str]:
    return set(wheel.platform.archs) if wheel.platform else set()


def _installs_wherever(supplier: Wheel, wheel: Wheel) -> bool:
    is_old_enough = oldest_system(supplier.platform_tags) <= oldest_system(wheel.platform_tags)
    return is_old_enough and _archs(wheel) <= _archs(supplier)


def layout_of_given(wheel: Wheel, given: Sequence[StoredWheel]) -> Layout:
    """Return the layout that the release of `wheel` has already. `given_native_for` refuses a wrong wheel."""
    manifests = [native.manifest for native in given if native.manifest and native.project == wheel.key]
    return manifests[0].layout if manifests else "libraries"


def given_native_for(
    siblings: Siblings, given: Sequence[StoredWheel], layout: Layout
) -> NativeWheel[StoredWheel] | None:
    """Return the one of `given` that is these wheels' native wheel. Raise InputError if some are given and none is."""
    if not given:
        return None
    wheel = siblings[0]
    candidates = [candidate for candidate in given if _is_native_of(candidate, wheel, layout)]
    native = min(candidates, key=lambda one: (one.variant, oldest_system(one.platform_tags)), default=None)
    if native is None:
        hint = (
            "Give the native wheel from splitting another wheel of this release and platform, in the same layout. "
            "For an earlier release's, add --reuse-native."
        )
        raise InputError(f"{given[0].label} is not a native wheel for {wheel.label}.", hint)
    for sibling in siblings:
        if not _installs_wherever(native, sibling):
            hint = "Split all the release's wheels together, or retag this one with `wheel tags`."
            raise InputError(f"{native.label} does not install on the oldest systems of {sibling.label}.", hint)
    return NativeWheel.given(native)


def _is_native_of(native: Wheel, wheel: Wheel, layout: Layout) -> bool:
    manifest = native.manifest
    if manifest is None or manifest.role != "native" or manifest.layout != layout:
        return False
    is_same_release = native.project == wheel.key and Version(native.version) == Version(wheel.version)
    return is_same_release and bool(native.platform and wheel.platform and native.platform.overlaps(wheel.platform))
