"""Wheels on their way out, and what a run reports of them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from orchestrator.audit.linkage.graph import Linked
from orchestrator.base.files import sha256_of
from orchestrator.base.findings import Finding, in_order
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.read import read_wheel
from orchestrator.formats.wheels.write import stage
from orchestrator.recipe.model import Recipe

# What a run reports. These fields are those of `--json`.

Origin = Literal["built", "cached", "updated", "restamped", "given"]


@dataclass(frozen=True)
class Delivered:
    """A wheel that has reached the output folder."""

    path: Path
    role: str | None
    name: str
    version: str
    size: int
    sha256: str | None = None
    variant: str | None = None
    origin: Origin = "built"
    seconds: float = 0.0
    gpu_arch: str | None = None
    """The GPU architecture whose folder it is in, or whose variant it is."""


@dataclass(frozen=True)
class ObjectCount:
    """What one Python's whole build compiled, and what it took from other builds."""

    variant: str
    python: str
    compiled: int | None
    """None if nothing counted them."""
    reused: int
    why_none_reused: str | None = None


@dataclass
class Outcome:
    wheels: list[Delivered] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    verified: list[str] = field(default_factory=list)
    """What was run, and what was only checked statically."""
    binaries: list[Linked] = field(default_factory=list)
    bytes_saved: int = 0
    """Against whole wheels, if those were measured. Negative if the cut wheels are larger."""
    objects: list[ObjectCount] = field(default_factory=list)

    def add(self, other: "Outcome") -> None:
        """Take in another outcome. What both say about a native wheel that they share is kept once."""
        self.wheels += other.wheels
        self.findings = in_order([*self.findings, *other.findings])
        self.verified = list(dict.fromkeys([*self.verified, *other.verified]))
        binaries = {(binary.wheel, binary.path): binary for binary in (*self.binaries, *other.binaries)}
        self.binaries = list(binaries.values())
        self.bytes_saved += other.bytes_saved
        self.objects += other.objects


# Wheels on their way out.


@dataclass(frozen=True)
class Built:
    """A written wheel from a build, the cache or the user. Its file is not ours to move."""

    wheel: StoredWheel
    """Perhaps only peeked at, so without its binaries."""
    sha256: str
    origin: Origin
    seconds: float = 0.0
    built_as: str | None = None
    """The version that the project's build gave it, before any stamp."""
    outside_folders: Sequence[str] = ()
    """Where its build found the libraries that it needs, and that were not bundled."""

    @property
    def path(self) -> Path:
        return self.wheel.path

    @property
    def is_from_a_release(self) -> bool:
        """Whether it is the user's native wheel, cut from a finished wheel. Only such a one records no sources."""
        manifest = self.wheel.manifest
        return self.origin == "given" and manifest is not None and not manifest.sources


@dataclass(frozen=True, kw_only=True)
class Shipment:
    """Wheels that are judged together, and the folder that they go to if they pass."""

    recipe: Recipe
    folder: Path
    variant: str | None = None
    made: Sequence[Wheel] = ()
    """Wheels that are still to be written."""
    built: Sequence[Built] = ()
    beside: Sequence[StoredWheel] = ()
    """Wheels that are installed with them and are not delivered. Their own faults are not reported."""
    cut_from: Sequence[StoredWheel] = ()
    """The finished wheels that they replace. A fault that these have already is only a warning."""
    other_files: Sequence[Path] = ()
    """What is delivered with the wheels, such as a source package."""
    inputs: Sequence[Path] = ()
    """The user's files, which delivery must not replace."""
    gpu_arch: str | None = None
    """The GPU architecture that its native wheel has been pruned for."""
    debug_files: Mapping[Path, Path] = field(default_factory=dict)
    """The debug information that was taken out: each file in scratch, by where it goes."""

    def fully_read(self, scratch: Path) -> list[Wheel]:
        """Return the wheels that it delivers, with their binaries."""
        return [*(read_wheel(built.path, scratch) for built in self.built), *self.made]

    def with_replaced(self, replacements: Mapping[Wheel, Sequence[Wheel]], scratch: Path) -> "Shipment":
        """Put other wheels in the places of those that `fully_read` gave."""
        by_path = {old.path: new for old, new in replacements.items() if isinstance(old, StoredWheel)}
        built = []
        for item in self.built:
            written = [written_in(scratch, wheel) for wheel in by_path.get(item.path, ())]
            origin = "built" if item.origin == "given" and not item.wheel.role else item.origin
            changed = [replace(item, wheel=wheel, sha256=sha256_of(wheel.path), origin=origin) for wheel in written]
            built += changed or [item]
        return replace(self, built=built, made=[new for old in self.made for new in replacements.get(old, [old])])


def written_in(scratch: Path, wheel: Wheel) -> StoredWheel:
    """Write `wheel`, unless a transform has done so already."""
    is_written = isinstance(wheel, StoredWheel) and wheel.path.is_relative_to(scratch)
    return wheel if isinstance(wheel, StoredWheel) and is_written else stage(wheel, scratch)


@dataclass(frozen=True)
class Transformed:
    """What a transform makes of one shipment."""

    shipments: Iterable[Shipment]
    """Each is checked and delivered by itself. They load alike, so the first is run for all."""
    findings: Sequence[Finding] = ()


@dataclass(frozen=True)
class Written:
    """A shipment whose wheels are all on disk."""

    shipment: Shipment
    made: Sequence[StoredWheel] = ()
    """The wheels of `shipment.made`, in scratch files."""

    @property
    def wheels(self) -> list[StoredWheel]:
        return [*(built.wheel for built in self.shipment.built), *self.made]


@dataclass(frozen=True)
class Passed:
    """Wheels that may be delivered. Only `proof.py` makes one."""

    shipment: Shipment
    """As it was handed in."""
    outcome: Outcome
    written: Sequence[Written] = ()
    """What the transforms made of it."""
