"""`split-build.json`: what a wheel of a pair records about itself, in its .dist-info folder."""

from typing import Literal

import msgspec
from packaging.utils import NormalizedName, canonicalize_name

MANIFEST_NAME = "split-build.json"
BINDINGS_SCHEMA, PARTS_SCHEMA = 3, 4
"""A wheel is written with the oldest version that can describe it, so that earlier releases read all that they can."""
MANIFEST_SCHEMA = PARTS_SCHEMA
"""The newest that we read."""
IDENTITY_FILE = "_identity.py"
"""In the package of a pinned wheel. It holds the version and the build id that are checked at import."""
LOADER_SUFFIX = "_split_loader"
PRELOADER_SUFFIX = "_split_preload"
GENERATED_ENDINGS = (f"{LOADER_SUFFIX}.py", f"{PRELOADER_SUFFIX}.py")
"""The modules that we generate name every library, which says nothing about the project's own code."""

Role = Literal["native", "thin"]
Layout = Literal["libraries", "bindings"]
"""Which side left its paths. The other side keeps the project's name, and pins the one that left."""


def new_name(project: str, layout: Layout) -> str:
    """Return the usual name of the distribution that holds what leaves its paths."""
    return f"{project}-bindings" if layout == "bindings" else f"{project}-native"


def keeps_project_name(role: str | None, layout: Layout) -> bool:
    return role == ("native" if layout == "bindings" else "thin")


class Part(msgspec.Struct, frozen=True, kw_only=True):
    """A further native wheel, which holds some of the libraries."""

    name: str
    package: str
    extras: tuple[str, ...] = ()
    """Any of these installs it. With none, it is always installed."""


class Manifest(msgspec.Struct, frozen=True, kw_only=True, rename="kebab"):
    schema: int = 1
    role: Role
    project: str
    native_name: str
    package: str
    """The import package of the wheel that has the new name."""
    build_id: str
    """A hash of the native wheel's files."""
    layout: Layout = "libraries"
    thin_name: str | None = None
    """Where the bindings were relocated, the name of the wheels that hold them."""
    gpu_archs: list[str] = []
    """The GPU architectures that its CUDA code was pruned to. Empty if it was not pruned."""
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
    edited: dict[str, str] = {}
    """The shared files that generated code has changed or replaced, each with the hash that it had."""
    parts: list[Part] = []
    """The native wheels of this build besides `native_name`."""
    optional_modules: dict[str, str] = {}
    """The modules that need an optional part, each with its extra."""
    built_from: str | None = None
    """Of a thin wheel that we built, a hash of the whole source."""
    whole_size: int | None = None
    """Of a thin wheel that was cut from a whole one, the size of that."""

    @property
    def native_names(self) -> list[str]:
        """The native wheels that each thin wheel of this build pins, the optional ones included."""
        return [self.native_name, *(part.name for part in self.parts)]

    @property
    def pinned_names(self) -> list[NormalizedName]:
        """The distributions of this build that this wheel pins. Empty for a wheel that is pinned itself."""
        if not keeps_project_name(self.role, self.layout):
            return []
        return list(map(canonicalize_name, self.native_names if self.role == "thin" else [self.thin_name or ""]))

    def updated(self, **changes: object) -> "Manifest":
        return msgspec.structs.replace(self, **changes)

    def to_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self, order="sorted"), indent=1) + b"\n"
