"""`split-build.json`: what a wheel of a pair records about itself, in its .dist-info folder."""

from typing import Literal

import msgspec

MANIFEST_NAME = "split-build.json"
MANIFEST_SCHEMA = 1
LOADER_SUFFIX = "_split_loader"

Role = Literal["native", "thin"]


class Manifest(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    schema: int = MANIFEST_SCHEMA
    role: Role
    project: str
    native_name: str
    package: str
    """The native wheel's import package."""
    build_id: str
    """A hash of the native wheel's binaries."""
    library_folders: list[str] = []
    """Relative to site-packages; the main one comes first."""
    moved: dict[str, str] = {}
    """Where each binary, and each copy of one that was dropped, was in the input, and where it is now."""
    renamed: dict[str, str] = {}
    """The names by which bundled outside libraries were needed, and the names that they have now."""
    origins: dict[str, str] = {}
    """Each top-level name of the native phase's wheel, and where its contents are now."""
    linker_scripts: list[str] = []
    """The files that were added so that `-lname` finds a library with a versioned name."""
    left_out: list[str] = []
    """Binaries of the native phase's wheel that depended on Python."""
    phase_name: str | None = None
    """The distribution name that the native phase used."""
    phase_requires: list[str] = []
    """The requirements that the native phase declared."""
    sources: dict[str, str] = {}
    """Short hashes of the path and the contents of each native input."""

    def updated(self, **changes: object) -> "Manifest":
        return msgspec.structs.replace(self, **changes)

    def to_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self, order="sorted"), indent=1) + b"\n"
