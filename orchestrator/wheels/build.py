"""The wheels of one build: the one that has the project's name, and those that it pins.

Only the manifest knows the layout. Code below the layouts asks this type instead.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic

from packaging.utils import canonicalize_name

from orchestrator.wheels.model import AnyWheel, GivenWheel, Wheel
from orchestrator.wheels.pins import is_pinned


@dataclass(frozen=True)
class BuildWheels(Generic[AnyWheel]):
    """Together they hold one project's files. A whole wheel is a build that pins nothing."""

    named: AnyWheel | None
    """The wheel that users ask for. None if it was not given."""
    pinned: Sequence[AnyWheel]
    """Those that were given of the wheels with a new name. An installer may put each in a prefix of its own."""

    @staticmethod
    def around(wheel: GivenWheel, given: Sequence[GivenWheel] = ()) -> "BuildWheels[GivenWheel]":
        """Return `wheel` with those of `given` that belong to it by name. Their build ids are not compared."""
        named = next((other for other in given if _pins(other, wheel)), None) if is_pinned(wheel) else wheel
        if named is None:
            return BuildWheels(
                None, list(dict.fromkeys([wheel, *(other for other in given if _are_parts(wheel, other))]))
            )
        return BuildWheels(named, [other for other in given if _pins(named, other)])

    def __iter__(self) -> Iterator[AnyWheel]:
        return iter([self.named, *self.pinned] if self.named else self.pinned)

    @property
    def lacks_pinned(self) -> bool:
        """Whether the named wheel pins one that was not given."""
        return self.named is not None and len({wheel.key for wheel in self.pinned}) < len(self.named.pinned_names)

    def original_path(self, path: str) -> str:
        """Return where a binary or a module was before the cut. Python code still knows it by that path."""
        return self._original_paths.get(path, path)

    @cached_property
    def _original_paths(self) -> dict[str, str]:
        return {new: old for wheel in self if wheel.manifest for old, new in wheel.manifest.moved.items()}


def _are_parts(one: Wheel, other: Wheel) -> bool:
    return (
        one.manifest is not None
        and bool(one.manifest.parts)
        and other.key in map(canonicalize_name, one.manifest.native_names)
    )


def _pins(named: Wheel, other: Wheel) -> bool:
    """An extension that was repaired against a native wheel pins it too, but is another project."""
    if named.manifest is None or other.manifest is None or is_pinned(named):
        return False
    return other.key in named.pinned_names and other.project == named.key
