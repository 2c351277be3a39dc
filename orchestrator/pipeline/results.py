"""What steps hand on, and what a run reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from orchestrator.errors import InputError
from orchestrator.files import copy_whole, move_whole, new_folder, sha256_of
from orchestrator.findings import Finding
from orchestrator.verify.static import Linked
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.write import write_wheel

Origin = Literal["built", "cached", "updated", "restamped", "given"]


@dataclass(frozen=True)
class Built:
    """A written wheel that has not been delivered yet."""

    wheel: Wheel
    sha256: str
    origin: Origin
    seconds: float = 0.0
    built_as: str | None = None
    """The version that the project's build gave it, before any stamp."""

    @property
    def path(self) -> Path:
        assert self.wheel.path
        return self.wheel.path


@dataclass(frozen=True)
class Delivered:
    path: Path
    role: str | None
    name: str
    version: str
    size: int
    sha256: str | None = None
    variant: str | None = None
    origin: Origin = "built"
    seconds: float = 0.0


@dataclass
class Outcome:
    wheels: list[Delivered] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    verified: list[str] = field(default_factory=list)
    """What was run, and what was only checked statically."""
    binaries: list[Linked] = field(default_factory=list)
    bytes_saved: int = 0

    def add(self, other: "Outcome") -> None:
        self.wheels += other.wheels
        self.findings = list(dict.fromkeys([*self.findings, *other.findings]))
        self.verified += other.verified
        self.binaries = list({(item.wheel, item.path): item for item in (*self.binaries, *other.binaries)}.values())
        self.bytes_saved += other.bytes_saved


def stage(wheel: Wheel, scratch: Path) -> Wheel:
    return write_wheel(wheel, new_folder(scratch) / wheel.filename)


def deliver_built(built: Built, out: Path, variant: str) -> Delivered:
    """A copy, never a link: the user may change their file, and the cache's must not follow."""
    target, size = out / built.path.name, built.path.stat().st_size
    if not (target.is_file() and target.stat().st_size == size and sha256_of(target) == built.sha256):
        copy_whole(built.path, target)
    wheel = built.wheel
    return Delivered(
        target, wheel.role, wheel.name, wheel.version, size, built.sha256, variant, built.origin, built.seconds
    )


def deliver_staged(wheel: Wheel, out: Path) -> Delivered:
    assert wheel.path
    target = out / wheel.path.name
    move_whole(wheel.path, target)
    return Delivered(target, wheel.role, wheel.name, wheel.version, target.stat().st_size)


def check_out_folder(out: Path) -> None:
    existing = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
    if not existing.is_dir():
        raise InputError(f"--out {out}: {existing} is not a folder.", "Give a folder.")


def protect_inputs(inputs: Sequence[Path], names: Sequence[str], out: Path) -> None:
    """A thin wheel has the name of the wheel that it was made from."""
    taken = {name.lower() for name in names}
    for path in inputs:
        if path.name.lower() in taken and out.resolve() in (path.parent.resolve(), path.resolve().parent):
            raise InputError(f"The output would replace the input {path}.", "Give another folder with --out.")
