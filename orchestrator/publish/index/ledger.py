"""`index.json`: the record from which an index's pages are written."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Literal

import msgspec
from packaging.tags import Tag
from packaging.utils import NormalizedName, canonicalize_name
from packaging.version import Version

from orchestrator.base.errors import InputError
from orchestrator.base.records import schema_of
from orchestrator.formats.wheels.manifest import Layout, Manifest, keeps_project_name
from orchestrator.formats.wheels.names import parse_wheel_name
from orchestrator.formats.wheels.pins import Pin
from orchestrator.publish.index.storage import Storage

LEDGER_SCHEMA = 3
"""The newest that we read. Only a ledger that has ever had wheel variants is written with it."""
_SCHEMA_WITHOUT_VARIANTS = 2


class PinnedVersion(msgspec.Struct, frozen=True, order=True):
    project: str
    version: str


class File(msgspec.Struct, frozen=True, kw_only=True, rename="kebab", omit_defaults=True):
    """One wheel or source package. The fields that have a default came with schema 2."""

    project: str
    version: str
    filename: str
    sha256: str
    metadata_sha256: str
    """Empty for a source package, whose metadata is not served beside it."""
    requires_python: str
    role: Literal["native", "thin", "stand-in"] | None
    build_id: str | None
    needs: str | None
    """For a thin wheel that pins a native wheel, that wheel's file name."""
    source: str | None
    """For a nightly, a hash of what it was built from."""
    built_from: str | None = None
    """For a thin wheel, the hash of the source that it records."""
    owner: str | None = None
    """For half of a pair, the project that was split."""
    layout: Layout = "libraries"
    gpu_archs: tuple[str, ...] = ()
    pins: tuple[PinnedVersion, ...] = ()
    """The split wheels that it pins, on any platform."""
    size: int | None = None
    upload_time: str | None = None

    @property
    def path(self) -> str:
        return f"{self.project}/{self.filename}"

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def stored_paths(self) -> list[str]:
        """The file, and its metadata where that is served beside it (PEP 658)."""
        return [self.path, f"{self.path}.metadata"] if self.is_wheel else [self.path]

    @property
    def release(self) -> Pin:
        return Pin(NormalizedName(self.project), Version(self.version))

    @property
    def is_pinned(self) -> bool:
        """Whether it has a name that a split made up, and is installed only because another wheel pins it."""
        return self.role is not None and not keeps_project_name(self.role, self.layout)

    def with_origin(self, manifest: Manifest) -> "File":
        owner = canonicalize_name(manifest.project)
        return msgspec.structs.replace(self, owner=owner, layout=manifest.layout, built_from=manifest.built_from)

    def is_of_other_layout(self, other: "File") -> bool:
        are_halves = {self.role, other.role} <= {"native", "thin"}
        return are_halves and self.layout != other.layout

    @property
    def pinned_releases(self) -> set[Pin]:
        pins = {Pin(NormalizedName(pin.project), Version(pin.version)) for pin in self.pins}
        if self.needs and not pins:
            # Schema 1 recorded only the file's name.
            needed = parse_wheel_name(self.needs)
            pins.add(Pin(needed.name, needed.version))
        return pins

    @property
    def tags(self) -> frozenset[Tag]:
        return parse_wheel_name(self.filename).tags if self.is_wheel else frozenset()

    @property
    def variant_label(self) -> str:
        return parse_wheel_name(self.filename).variant if self.is_wheel else ""

    @property
    def stands_in_everywhere(self) -> bool:
        return self.role == "stand-in" and self.platform_tags == ["any"]

    @property
    def is_wide(self) -> bool:
        """Whether it needs a bindings wheel and is tagged for every Python, as split-build 0.2 published them."""
        return self.role == "native" and not self.is_pinned and any(tag.interpreter == "py3" for tag in self.tags)

    @property
    def platform_tags(self) -> list[str]:
        return sorted({tag.platform for tag in self.tags})


class Ledger(msgspec.Struct, kw_only=True):
    schema: int = _SCHEMA_WITHOUT_VARIANTS
    files: list[File] = []
    retiring: list[File] = []
    """No longer listed, and not yet known to be deleted."""
    retired: list[File] = []
    """Deleted. Lock files and caches still hold their hashes, so their names are never given to other bytes."""


def read_ledger(storage: Storage, variant: str) -> Ledger:
    """Raise InputError if the place holds an index that is foreign, damaged or too new."""
    data = storage.read(f"{variant}/index.json")
    if data is None:
        if storage.stat(f"{variant}/index.html"):
            raise InputError(f"The index's {variant}/ was not made by split-build.", "Publish to an empty place.")
        return Ledger()
    try:
        if schema_of(data) > LEDGER_SCHEMA:
            raise InputError("A newer split-build wrote this index.", "Upgrade split-build.")
        return msgspec.json.decode(data, type=Ledger)
    except msgspec.DecodeError as error:
        message = f"The index's {variant}/index.json is damaged: {error}."
        raise InputError(message, "Restore it from a backup.") from error


def write_ledger(storage: Storage, variant: str, ledger: Ledger) -> None:
    has_variants = any(file.variant_label for file in ledger.files if file.gpu_archs)
    ledger.schema = max(ledger.schema, LEDGER_SCHEMA if has_variants else _SCHEMA_WITHOUT_VARIANTS)
    ledger.files.sort(key=lambda file: file.path)
    storage.write(f"{variant}/index.json", msgspec.json.format(msgspec.json.encode(ledger), indent=1) + b"\n")


# `--keep N`: which files of an index may go.


def newest_releases(files: Sequence[File], keep: int) -> set[Pin]:
    """Count by project, so that nights on which every thin wheel failed do not push out the last good ones."""
    versions: dict[str, set[Version]] = defaultdict(set)
    for file in files:
        versions[file.project].add(Version(file.version))
    oldest_kept = {project: sorted(found)[-keep:][0] for project, found in versions.items()}
    releases = {file.release for file in files}
    return {release for release in releases if release.version >= oldest_kept[release.name]}


def with_pinned(releases: Collection[Pin], files: Sequence[File]) -> set[Pin]:
    """Add what the files of `releases` pin. A reused native wheel is older than every release that needs it."""
    needed = set(releases)
    for file in files:
        if file.release in releases:
            needed |= file.pinned_releases
    return needed
