"""A source package, as far as publishing it needs."""

import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import InvalidSdistFilename, NormalizedName, canonicalize_name, parse_sdist_filename
from packaging.version import InvalidVersion, Version

from orchestrator.base.errors import InputError
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.names import SDIST_SUFFIX

_HINT = "Download or build the source package again."


@dataclass(frozen=True)
class SourcePackage:
    path: Path
    key: NormalizedName
    version: Version
    metadata: Metadata | None
    """Its PKG-INFO, if it has one."""
    members: frozenset[str]
    """The paths in the archive."""


def read_sdist(path: Path) -> SourcePackage:
    """Raise InputError if the archive is damaged, or its name disagrees with its metadata."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.", "Give the path of a source package.")
    metadata, members = _read_archive(path)
    try:
        if metadata is None:
            return SourcePackage(path, *parse_sdist_filename(path.name), None, members)
        key, version = canonicalize_name(metadata.get("Name")), Version(metadata.get("Version"))
    except (InvalidSdistFilename, InvalidVersion) as error:
        raise InputError(f"{path.name} has no valid name and version.", _HINT) from error
    if not _is_named(path, key, version):
        message = f"{path.name}: its file name disagrees with its PKG-INFO, which says {key} {version}."
        raise InputError(message, "Give the file back its original name.")
    return SourcePackage(path, key, version, metadata, members)


def _read_archive(path: Path) -> tuple[Metadata | None, frozenset[str]]:
    metadata = None
    try:
        with tarfile.open(path, "r:gz") as archive:
            # Going on to the last member shows whether the file was cut short.
            for member in archive:
                is_top_level = Path(member.name).parts[1:] == ("PKG-INFO",)
                if is_top_level and member.isfile() and (file := archive.extractfile(member)):
                    metadata = Metadata.parse(file.read())
            return metadata, frozenset(archive.getnames())
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(f"{path.name} is not a sound {SDIST_SUFFIX} archive: {error}.", _HINT) from error


def _is_named(path: Path, key: NormalizedName, version: Version) -> bool:
    # Older names have hyphens in both parts, as in my-project-1.0-1, so no one hyphen divides them.
    stem = path.name.removesuffix(SDIST_SUFFIX)
    name, written_version = stem[: len(key)], stem[len(key) + 1 :]
    try:
        return canonicalize_name(name) == key and Version(written_version) == version
    except InvalidVersion:
        return False
