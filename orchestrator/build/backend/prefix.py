"""Making a wheel of whatever a native phase installed into a prefix."""

import configparser
import os
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.tags import Tag

from orchestrator.base.errors import BuildError, InputError
from orchestrator.formats.binaries import read_binary, sniff
from orchestrator.formats.binaries.model import Binary, DamagedBinaryError
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.model import Wheel, by_path
from orchestrator.recipe.loading import read_toml

# What a source tree declares about its licence, its authors and its links, read without running its code.

Header = tuple[str, str]

_LICENCE_NAMES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "AUTHORS")
_PEOPLE_AND_LINKS = ("Home-page", "Project-URL", "Author", "Author-email", "Maintainer", "Maintainer-email")
_PROJECT_KEYS = ("license", "authors", "maintainers", "urls")
_SETUP_CFG_FIELDS = {
    "url": "Home-page",
    "author": "Author",
    "author_email": "Author-email",
    "maintainer": "Maintainer",
    "maintainer_email": "Maintainer-email",
    "license": "License",
    "license_expression": "License-Expression",
}


@dataclass(frozen=True)
class Declared:
    headers: list[Header]
    """Lines of core metadata."""
    licence_files: list[Path]


def declared_by(source: Path) -> Declared:
    """Read pyproject.toml, then PKG-INFO, then setup.cfg. The first that has a field gives it.

    Raise InputError if one of them is malformed.
    """
    headers: list[Header] = []
    files: list[Path] = []
    for found in (_from_pyproject(source), _from_pkg_info(source), _from_setup_cfg(source)):
        known = {name for name, _ in headers}
        headers += [(name, value) for name, value in found.headers if value and name not in known]
        files = files or found.licence_files
    if any(name == "License-Expression" for name, _ in headers):
        # PyPI refuses an expression beside either of the older ways to name a licence.
        headers = [(name, value) for name, value in headers if name not in ("License", "Classifier")]
    return Declared(headers, files or licence_files_in(source))


def licence_files_in(folder: Path) -> list[Path]:
    """Return the files that have a licence's usual name, and those in a folder such as LICENSES."""
    named = [path for path in folder.iterdir() if path.name.upper().startswith(_LICENCE_NAMES)]
    inner = [file for path in named if path.is_dir() for file in path.iterdir()]
    return sorted(path for path in (*named, *inner) if path.is_file())


def _from_pyproject(source: Path) -> Declared:
    # Imported late, because only a native phase that installs into a prefix needs it.
    from pyproject_metadata import ConfigurationError, StandardMetadata

    path = source / "pyproject.toml"
    table = read_toml(path).get("project", {}) if path.is_file() else {}
    # The other keys are for the project's backend to judge. The library insists on a name and a version.
    project = {"name": "any", "version": "0"} | {key: table[key] for key in _PROJECT_KEYS if key in table}
    try:
        with warnings.catch_warnings(action="ignore"):
            metadata = StandardMetadata.from_pyproject({"project": project}, source)
    except ConfigurationError as error:
        raise InputError(f"{path}: {error}.", "Correct that key.") from error
    headers = _headers_in(Metadata.parse(bytes(metadata.as_rfc822())))
    headers += _licence_classifiers(table.get("classifiers", []))
    files = _matching(source, table.get("license-files", []))
    if metadata.license and not isinstance(metadata.license, str) and metadata.license.file:
        # The library puts the file's text into a header. We ship the file.
        return Declared([header for header in headers if header[0] != "License"], [*files, metadata.license.file])
    return Declared(headers, files)


def _from_pkg_info(source: Path) -> Declared:
    path = source / "PKG-INFO"
    metadata = Metadata.parse(path.read_bytes() if path.is_file() else b"")
    headers = [*_licence_classifiers(metadata.get_all("Classifier")), *_headers_in(metadata)]
    return Declared(headers, _matching(source, metadata.get_all("License-File")))


def _headers_in(metadata: Metadata) -> list[Header]:
    names = (*_PEOPLE_AND_LINKS, "License", "License-Expression")
    return [(name, value) for name in names for value in metadata.get_all(name) if value != "UNKNOWN"]


def _from_setup_cfg(source: Path) -> Declared:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read(source / "setup.cfg", encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise InputError(f"{source / 'setup.cfg'} cannot be read: {error}", "Correct that file.") from error

    def value_of(key: str) -> str:
        return parser.get("metadata", key, fallback="").strip()

    headers = [(name, _folded(value_of(key))) for key, name in _SETUP_CFG_FIELDS.items()]
    headers += _licence_classifiers(value_of("classifiers").splitlines())
    for line in value_of("project_urls").splitlines():
        label, _, url = line.partition("=")
        headers.append(("Project-URL", f"{label.strip()}, {url.strip()}"))
    return Declared(headers, _matching(source, value_of("license_files").replace(",", " ").split()))


def _licence_classifiers(classifiers: Iterable[str]) -> list[Header]:
    return [("Classifier", text) for text in classifiers if text.startswith("License ::")]


def _folded(text: str) -> str:
    """A header goes on over lines that are indented."""
    return "\n        ".join(text.strip().splitlines())


def _matching(source: Path, globs: Iterable[str]) -> list[Path]:
    inside = [glob for glob in globs if glob and not Path(glob).is_absolute() and ".." not in Path(glob).parts]
    return sorted(path for glob in inside for path in source.glob(glob) if path.is_file())


# Making a wheel of whatever a native phase installed into a prefix.

# How pkg-config's and CMake's files name the folder that they lie in.
_OWN_FOLDER = {".pc": "${pcfiledir}", ".cmake": "${CMAKE_CURRENT_LIST_DIR}"}
# `man` and `info` never look inside site-packages.
_MANUALS = ("man", "share/man", "share/info")


def wheel_of_prefix(
    prefix: Path, package: str, name: str, version: str, library_source: Path, source: Path | None = None
) -> Wheel:
    """Put the prefix's files under `package`, with the licences and links that the project in `source` declares.

    The licence files in `library_source` come too. Raise BuildError if nothing was installed.
    """
    source = source or library_source
    installed = [path for path in sorted(prefix.rglob("*")) if path.is_file() and _is_of_use(path.relative_to(prefix))]
    if not installed:
        raise BuildError("The native phase installed nothing.", "Its commands must install into {prefix}.")
    declared = declared_by(source)
    licence_paths = {*declared.licence_files, *licence_files_in(library_source)}
    # By their paths in the source, so that the project's LICENSE and the library's are both kept.
    licences = {path.relative_to(source).as_posix(): path for path in sorted(licence_paths)}
    headers = [("Metadata-Version", "2.4"), ("Name", name), ("Version", version), *declared.headers]
    headers += [("License-File", place) for place in licences]
    return Wheel(
        metadata=Metadata(tuple(headers)),
        tags=frozenset({Tag("py3", "none", "any")}),
        files=by_path(_wheel_file(path, prefix, package) for path in installed),
        info=by_path(WheelFile.of(f"licenses/{place}", path.read_bytes()) for place, path in licences.items()),
    )


def _is_of_use(installed: Path) -> bool:
    # libtool's .la files hold absolute paths, and nothing needs them.
    return installed.suffix != ".la" and not any(map(installed.is_relative_to, _MANUALS))


def _wheel_file(path: Path, prefix: Path, package: str) -> WheelFile:
    place = f"{package}/{path.relative_to(prefix).as_posix()}"
    mode = 0o755 if path.stat().st_mode & 0o100 else 0o644
    if path.suffix in _OWN_FOLDER:
        return WheelFile.of(place, _relocatable(path, prefix), mode)
    return WheelFile.from_disk(place, path, mode, binary_at(path))


def _relocatable(path: Path, prefix: Path) -> bytes:
    """Return a pkg-config or CMake file that finds the prefix from its own folder, wherever it is installed."""
    way_up = Path(os.path.relpath(prefix, path.parent)).as_posix()
    relative = f"{_OWN_FOLDER[path.suffix]}/{way_up}".encode()
    absolute = os.fsencode(prefix.as_posix())
    escaped = absolute.replace(b" ", b"\\ ")
    return path.read_bytes().replace(escaped, relative).replace(absolute, relative)


def binary_at(path: Path) -> Binary | None:
    with path.open("rb") as file:
        kind = sniff(file.read(8))
    try:
        return read_binary(path, kind) if kind else None
    except DamagedBinaryError:
        return None  # data that starts like a binary
