"""The wheel that gets the new name, before its repair: the moved files, under metadata of its own."""

import re
from collections.abc import Collection, Mapping
from typing import Literal

from packaging.utils import canonicalize_name
from packaging.version import Version

from orchestrator.audit.linkage.reach import Placing, outward_folders, still_finds
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import DATA
from orchestrator.formats.wheels.manifest import Manifest
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.paths import folder_of, is_vendored, search_folders
from orchestrator.formats.wheels.sbom import with_share_of_sbom
from orchestrator.recipe.model import Recipe

_CREDIT_FIELDS = {"home-page", "project-url", "author", "author-email", "maintainer", "maintainer-email"}
_LICENCE_FIELDS = {"license", "license-expression", "license-file"}
# The first version of the metadata format that has Description-Content-Type.
_OLDEST_FORMAT = "2.1"

_LIBRARIES_TEXT = """\
This package holds the native libraries of `{project}`. They do not depend on Python, so one wheel for each
platform serves every Python version.

Do not install it by itself. Install `{project}`, which requires the version of this package that it was made for.
"""
_BINDINGS_TEXT = """\
This package holds the compiled Python bindings of `{project}`: the few files that differ for each Python version.

Do not install it by itself. Install `{project}`, which requires the version of this package that it was made for.
"""


def native_name(recipe: Recipe, source: Wheel) -> str:
    """Return the native wheel's distribution name, given the wheel that the native phase built."""
    if not recipe.native.name and source.key != canonicalize_name(recipe.project.name):
        return source.name
    return recipe.native.name_for(recipe.project.name)


def wheel_of_moved_files(source: Wheel, placed: Mapping[str, str], manifest: Manifest) -> Wheel:
    """Make a wheel of the files of `source` that `placed` moves, with the licences and links of `source`.

    Requirements, entry points and import names stay with the wheel that keeps the project's name.
    """
    files = [source.files[old].moved_to(new) for old, new in placed.items()]
    wheel = with_share_of_sbom(source.with_files(files).with_info(source.licence_files), source, placed)
    return wheel.with_metadata(_metadata(source, manifest)).with_manifest(manifest)


def _metadata(source: Wheel, manifest: Manifest) -> Metadata:
    project = manifest.project
    if manifest.role == "thin" and manifest.thin_name:
        name = manifest.thin_name
        summary = f"The compiled Python bindings of {project}"
        description = _BINDINGS_TEXT.format(project=project)
        # The shared wheel admits every Python that was given, so a limit such as >=3.10.2 has to be kept here.
        own_lines = [("Requires-Python", value) for value in source.metadata.get_all("Requires-Python")]
    else:
        name = manifest.native_name
        summary = f"The native libraries of {project}"
        description = _LIBRARIES_TEXT.format(project=project)
        own_lines = []
    headers = [
        ("Metadata-Version", max(source.metadata.get("Metadata-Version"), _OLDEST_FORMAT)),
        ("Name", name),
        # PyPI wants the usual spelling in a file's name: 1.0-1 is 1.0.post1.
        ("Version", str(Version(source.version))),
        ("Summary", summary),
        *[header for header in source.metadata.headers if _is_shared(*header)],
        *own_lines,
        ("Description-Content-Type", "text/markdown"),
    ]
    return Metadata(tuple(headers), description)


def _is_shared(field: str, value: str) -> bool:
    """Whether a line of the project's metadata is true of both halves."""
    field = field.lower()
    if field == "classifier":
        # PyPI refuses a project that has a "Private ::" classifier. That guard must cover its libraries too.
        return value.startswith(("License ::", "Private ::"))
    # Old versions of setuptools write UNKNOWN for a field that is not set, and PyPI refuses that as a URL.
    return field in _CREDIT_FIELDS | _LICENCE_FIELDS and value.strip() != "UNKNOWN"


def with_declarations(native: Wheel, source: Wheel) -> Wheel:
    """Give a native package that has code of its own that code's requirements and entry points."""
    package = NativeWheel.of(native).manifest.package
    for field in ("Requires-Python", "Requires-Dist", "Provides-Extra"):
        native = native.with_field(field, source.metadata.get_all(field))
    entry_points = source.info.get("entry_points.txt")
    if entry_points is None:
        return native
    lines = entry_points.read().decode().splitlines(keepends=True)
    kept = [line for line in lines if not _leads_elsewhere(line, package)]
    return native.with_info([*native.info.values(), entry_points.rewritten("".join(kept))])


def _leads_elsewhere(line: str, package: str) -> bool:
    """Whether a line of entry_points.txt is `name = target`, with a target outside `package`."""
    _, equals, target = line.partition("=")
    return bool(equals) and not re.match(rf"\s*{re.escape(package)}\b", target)


# Where moved files go inside the native package, so that large libraries need no edit.

Shape = Literal["auto", "flat", "nested"]
"""The recipe's `split.layout`."""


def place(wheel: Wheel, moving: Collection[str], main: str, package: str, shape: Shape) -> dict[str, str]:
    """Map each moving path to its path in the native wheel."""
    nested = {path: f"{package}/{path}" for path in moving}
    flat = _flat(wheel, moving, main, package)
    flat_paths_clash = len(set(flat.values())) < len(flat)
    if shape == "nested" or flat_paths_clash:
        return nested
    if shape == "flat":
        return flat
    return flat if _bytes_to_edit(wheel, flat) <= _bytes_to_edit(wheel, nested) else nested


def flat_path(path: str, main: str, package: str) -> str:
    """`main/lib/x` keeps its depth, and so its search paths into other wheels."""
    top, _, rest = path.partition("/")
    if rest and top in (main, package):
        return f"{package}/{rest}"
    return f"{package}/_data/{rest}" if path.startswith(DATA) else f"{package}/{path}"


def _flat(wheel: Wheel, moving: Collection[str], main: str, package: str) -> dict[str, str]:
    placed = {path: flat_path(path, main, package) for path in moving}
    libraries = [path for path in moving if path in wheel.binaries and not wheel.binaries[path].executable]
    loose = {path for path in libraries if is_vendored(path) or not folder_of(path)}
    own = [path for path in libraries if path not in loose]
    # Vendored libraries join the largest library, whose `$ORIGIN` then finds them.
    largest = max(own, key=lambda path: wheel.files[path].size, default=None)
    home = folder_of(placed[largest]) if largest else f"{package}/lib"
    taken = set(placed.values())
    for path in sorted(loose):
        target = f"{home}/{base_name(path)}"
        if target not in taken:
            taken.add(target)
            placed[path] = target
    return placed


def _bytes_to_edit(wheel: Wheel, placed: dict[str, str]) -> int:
    own_folders = set(map(folder_of, wheel.binaries))
    binaries = [path for path in placed if path in wheel.binaries]
    return sum(wheel.files[path].size for path in binaries if _needs_edit(wheel, path, placed, own_folders))


def _needs_edit(wheel: Wheel, path: str, placed: dict[str, str], own_folders: set[str]) -> bool:
    binary, needs = wheel.binaries[path], wheel.links.edges[path]
    for name, library in needs.items():
        after = Placing(placed[path], placed.get(library, library))
        if not still_finds(binary, name, Placing(path, library), after):
            return True
    outward = outward_folders(binary, path, needs, own_folders, wheel.platform)
    return not set(outward) <= set(search_folders(binary, placed[path]))
