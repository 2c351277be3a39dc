"""A native wheel, and the reference by which a thin wheel names the one that it needs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic
from weakref import WeakKeyDictionary

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.base.errors import InputError
from orchestrator.formats.wheels.manifest import BINDINGS_SCHEMA, Manifest, Part
from orchestrator.formats.wheels.model import AnyWheel, GivenWheel, Wheel
from orchestrator.formats.wheels.pins import pinned_version


@dataclass(frozen=True)
class NativeRef:
    """Which native wheel a thin wheel needs."""

    name: str
    version: str
    package: str
    """The import package that holds its identity."""
    build_id: str
    is_optional: bool = False

    @classmethod
    def all_needed_by(cls, wheel: Wheel) -> "Sequence[NativeRef]":
        """Return what `wheel` needs. Only a thin wheel needs any."""
        manifest = wheel.manifest
        if manifest is None or manifest.role != "thin":
            return []
        if wheel not in _NEEDED:
            _NEEDED[wheel] = cls._read_from(wheel, manifest)
        return _NEEDED[wheel]

    @classmethod
    def _read_from(cls, wheel: Wheel, manifest: Manifest) -> "list[NativeRef]":
        # The pin decides: a reused native wheel, or the one under an extension, has a version of its own.
        parts = [Part(name=manifest.native_name, package=manifest.package), *manifest.parts]
        return [
            cls(part.name, pinned_version(wheel, part.name), part.package, manifest.build_id, bool(part.extras))
            for part in parts
        ]

    def names(self, wheel: Wheel) -> bool:
        """Whether `wheel` has the name of the wheel that is needed, whatever its build."""
        return canonicalize_name(self.name) == wheel.key

    def is_met_by(self, wheel: Wheel) -> bool:
        """Whether `wheel` passes the check that the thin wheel makes at import."""
        manifest = wheel.manifest
        if manifest is None or manifest.role != "native" or not self.names(wheel):
            return False
        return manifest.build_id == self.build_id and Version(wheel.version) == Version(self.version)


# With many parts, every two wheels of a set ask for this.
_NEEDED: WeakKeyDictionary[Wheel, Sequence[NativeRef]] = WeakKeyDictionary()


def is_for_another_build(thin: Wheel, native: Wheel) -> bool:
    """Whether `thin` needs a wheel of that name, and would refuse this one at import."""
    needs = NativeRef.all_needed_by(thin)
    return any(needed.names(native) for needed in needs) and not any(needed.is_met_by(native) for needed in needs)


@dataclass(frozen=True)
class NativeWheel(Generic[AnyWheel]):
    """A wheel that is known to be the native half of a pair, and so to have a manifest."""

    wheel: AnyWheel
    manifest: Manifest

    @staticmethod
    def of(wheel: GivenWheel) -> "NativeWheel[GivenWheel]":
        """Take `wheel` as a native wheel. Raise InputError if it is none."""
        if wheel.manifest is None or wheel.manifest.role != "native":
            hint = "Give the py3-none wheel of a pair."
            raise InputError(f"{wheel.label} is not a native wheel that split-build made.", hint)
        return NativeWheel(wheel, wheel.manifest)

    @staticmethod
    def given(wheel: GivenWheel) -> "NativeWheel[GivenWheel]":
        """Take a user's wheel as the one that new thin wheels are made for. Raise InputError if it cannot be."""
        native = NativeWheel.of(wheel)
        if native.manifest.parts:
            message = f"{wheel.label} is one of several parts, and a new wheel cannot be made for those."
            raise InputError(message, "Use a native wheel that was made without --max-size and `split.optional`.")
        if native._is_outdated:
            message = f"{wheel.label} comes from split-build 0.2 or earlier, and a new wheel cannot be made for it."
            hint = "Make a new native wheel: leave out --native-wheel, and give the wheels of every Python together."
            raise InputError(message, hint)
        return native

    @property
    def _is_outdated(self) -> bool:
        """Whether it lacks what today's thin wheels count on: a call of the loader, or aliases for their forwarders."""
        if self.manifest.pinned_names:
            return self.manifest.schema < BINDINGS_SCHEMA
        binaries = self.wheel.binaries.values()
        has_elf_library = any(binary.elf_tables and not binary.executable for binary in binaries)
        return has_elf_library and not any(binary.is_forwarder for binary in binaries)

    @property
    def ref(self) -> NativeRef:
        return NativeRef(self.wheel.name, self.wheel.version, self.manifest.package, self.manifest.build_id)
