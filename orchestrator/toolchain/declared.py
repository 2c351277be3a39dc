"""What a source tree declares about its licence, its authors and its links, read without running its code."""

import configparser
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from email.utils import formataddr
from pathlib import Path

import msgspec

from orchestrator.errors import InputError
from orchestrator.recipe.loading import read_toml
from orchestrator.wheels.metadata import Metadata

Header = tuple[str, str]

_LICENCE_NAMES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "AUTHORS")
_PEOPLE_AND_LINKS = ("Home-page", "Project-URL", "Author", "Author-email", "Maintainer", "Maintainer-email")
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


class _Person(msgspec.Struct):
    name: str = ""
    email: str = ""


class _OldLicence(msgspec.Struct):
    text: str = ""
    file: str = ""


class _ProjectTable(msgspec.Struct, rename="kebab"):
    license: str | _OldLicence = ""
    license_files: list[str] = []
    classifiers: list[str] = []
    authors: list[_Person] = []
    maintainers: list[_Person] = []
    urls: dict[str, str] = {}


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
    path = source / "pyproject.toml"
    document = read_toml(path) if path.is_file() else {}
    try:
        project = msgspec.convert(document.get("project", {}), _ProjectTable)
    except msgspec.ValidationError as error:
        raise InputError(f"{path}: [project]: {error}.", "Correct that key.") from error
    headers = [("Project-URL", f"{label}, {url}") for label, url in project.urls.items()]
    headers += _people("Author", project.authors)
    headers += _people("Maintainer", project.maintainers)
    headers += _licence_classifiers(project.classifiers)
    files = _matching(source, project.license_files)
    if isinstance(project.license, str):
        headers.append(("License-Expression", project.license))
    else:
        headers.append(("License", _folded(project.license.text)))
        files += _matching(source, [project.license.file])
    return Declared(headers, files)


def _from_pkg_info(source: Path) -> Declared:
    path = source / "PKG-INFO"
    metadata = Metadata.parse(path.read_bytes() if path.is_file() else b"")
    headers = _licence_classifiers(metadata.get_all("Classifier"))
    for name in (*_PEOPLE_AND_LINKS, "License", "License-Expression"):
        headers += [(name, value) for value in metadata.get_all(name) if value != "UNKNOWN"]
    return Declared(headers, _matching(source, metadata.get_all("License-File")))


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


def _people(role: str, people: list[_Person]) -> Iterator[Header]:
    """Core metadata lists those who have an address apart from those who have none."""
    yield role, ", ".join(person.name for person in people if not person.email)
    yield f"{role}-email", ", ".join(formataddr((person.name, person.email)) for person in people if person.email)


def _licence_classifiers(classifiers: Iterable[str]) -> list[Header]:
    return [("Classifier", text) for text in classifiers if text.startswith("License ::")]


def _folded(text: str) -> str:
    """A header goes on over lines that are indented."""
    return "\n        ".join(text.strip().splitlines())


def _matching(source: Path, globs: Iterable[str]) -> list[Path]:
    inside = [glob for glob in globs if glob and not Path(glob).is_absolute() and ".." not in Path(glob).parts]
    return sorted(path for glob in inside for path in source.glob(glob) if path.is_file())
