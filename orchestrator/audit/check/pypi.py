"""What PyPI refuses at upload. The rules are those of Warehouse, the server that runs it."""

import configparser
import posixpath
import re
from collections.abc import Container, Iterable, Iterator
from email.utils import parseaddr
from urllib.parse import urlsplit

import trove_classifiers
from packaging.metadata import Metadata as CoreMetadata
from packaging.metadata import RawMetadata, parse_email
from packaging.version import Version

from orchestrator.base.findings import Finding
from orchestrator.base.findings.pypi import (
    PYPI_ARCHIVE,
    PYPI_FILE_NAME,
    PYPI_LICENSE_FILE,
    PYPI_LOCAL_VERSION,
    PYPI_METADATA,
    PYPI_PLATFORM,
    PYPI_SIZE,
    PYPI_VARIANT,
)
from orchestrator.formats.wheels.metadata import Metadata, parse_requirement
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.names import SDIST_SUFFIX, proper_name
from orchestrator.formats.wheels.sdist import SourcePackage

LONGEST_NAME = 255 - len(".metadata")
"""PyPI writes a wheel's metadata to a file of that suffix."""
FILE_LIMIT = 100 << 20
PROJECT_LIMIT = 10 << 30
"""Both are defaults, which PyPI raises on request."""

# An archive that is larger than this when unpacked, and has shrunk by more than that, is taken for a zip bomb.
_BOMB_SIZE = 64 << 20
_BOMB_RATIO = 50
_LONGEST_SUMMARY = 512
_LONGEST_URL_LABEL = 32

_LINUX_ARCHS = "x86_64|i686|aarch64|armv7l|ppc64le|s390x|riscv64"
_MACOS_ARCHS = "ppc|ppc64|i386|x86_64|arm64|intel|fat|fat3|fat64|universal|universal2"
_PLATFORM_PATTERNS = (
    r"any|win32|win_(amd64|arm64|ia64)|linux_armv[67]l",
    r"manylinux(1|2010)_(x86_64|i686)|manylinux2014_(x86_64|i686|aarch64|armv7l|ppc64|ppc64le|s390x)",
    rf"manylinux_\d+_\d+_({_LINUX_ARCHS}|ppc64)|musllinux_\d+_\d+_({_LINUX_ARCHS})",
    # From macOS 11 on, installers look only for tags whose minor version is 0.
    rf"macosx_(10_\d+|(1[1-5]|2[6-9])_0)_({_MACOS_ARCHS})",
    r"ios_\d+_\d+_(arm64|x86_64)_iphone(os|simulator)",
    r"android_\d+_(armeabi_v7a|arm64_v8a|x86|x86_64)",
    r"pyemscripten_\d+_\d+_wasm32",
)
_PLATFORM = re.compile("|".join(_PLATFORM_PATTERNS))
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
_SCRIPT_NAME = re.compile(r"[\w.-]+")
_EMAIL_ADDRESS = re.compile(r"[^@\s]+@([^@\s.]+\.)+(?P<top_level>[^@\s.]+)")
_RESERVED_DOMAINS = ("arpa", "invalid", "local", "localhost", "onion", "test")


def pypi_findings(wheel: StoredWheel) -> Iterator[Finding]:
    """Yield each reason why PyPI would refuse `wheel`. Oddities of its zip structure are in `wheel.faults`."""
    label = wheel.label
    yield from _size_findings(label, wheel.size)
    yield from _version_findings(label, Version(wheel.version))
    if wheel.variant:
        yield PYPI_VARIANT.finding("PyPI refuses wheel variants.", wheel=label)
    if len(wheel.filename) > LONGEST_NAME:
        yield PYPI_FILE_NAME.finding(f"PyPI takes no file name of more than {LONGEST_NAME} characters.", wheel=label)
    for tag in wheel.platform_tags:
        if not _PLATFORM.fullmatch(tag):
            hint = "Run `auditwheel repair` on it." if tag.startswith("linux_") else "Retag it with `wheel tags`."
            yield PYPI_PLATFORM.finding(f"PyPI refuses the tag {tag}.", hint, wheel=label)
    yield from _licence_findings(
        label, wheel.metadata, ".dist-info/licenses", {f".dist-info/{path}" for path in wheel.info}
    )
    for problem in name_problems(wheel):
        yield PYPI_FILE_NAME.finding(problem, "`split-build release` renames it.", wheel=label)
    for problem in _archive_problems(wheel):
        yield PYPI_ARCHIVE.finding(problem, "Rename or shrink the file, and pack the wheel again.", wheel=label)
    yield from _metadata_findings(label, [*metadata_problems(wheel.metadata), *_entry_point_problems(wheel)])


def sdist_findings(sdist: SourcePackage) -> Iterator[Finding]:
    """Yield each reason why PyPI would refuse a source package."""
    label = sdist.path.name
    yield from _size_findings(label, sdist.path.stat().st_size)
    yield from _version_findings(label, sdist.version)
    normal_name = f"{sdist.key.replace('-', '_')}-{sdist.version}{SDIST_SUFFIX}"
    if label != normal_name:
        hint = "Rename it, or build it again with a current backend."
        yield PYPI_FILE_NAME.finding(f"its file name must be {normal_name}.", hint, wheel=label)
    if sdist.metadata is None:
        yield from _metadata_findings(label, ["it has no PKG-INFO"])
        return
    yield from _metadata_findings(label, metadata_problems(sdist.metadata))
    # PyPI looks for PKG-INFO and the licences in the folder that holds every member.
    top_folders = sorted({posixpath.normpath(member).partition("/")[0] for member in sdist.members})
    if len(top_folders) > 1:
        message = f"its files must lie in one folder, and it has {top_folders[0]} and {top_folders[1]}."
        yield PYPI_ARCHIVE.finding(message, "Build it again.", wheel=label)
    else:
        yield from _licence_findings(label, sdist.metadata, top_folders[0], set(map(posixpath.normpath, sdist.members)))


def _version_findings(label: str, version: Version) -> Iterator[Finding]:
    if version.local:
        message = f"PyPI refuses the local version {version}."
        yield PYPI_LOCAL_VERSION.finding(message, "Publish it on an index of your own.", wheel=label)


def _size_findings(label: str, size: int) -> Iterator[Finding]:
    if size > FILE_LIMIT:
        message = f"it is {size >> 20} MiB; PyPI's default limit is {FILE_LIMIT >> 20} MiB."
        yield PYPI_SIZE.finding(message, wheel=label)


def _metadata_findings(label: str, problems: Iterable[str]) -> Iterator[Finding]:
    for problem in problems:
        yield PYPI_METADATA.finding(f"PyPI refuses its metadata: {problem}.", wheel=label)


def _licence_findings(label: str, metadata: Metadata, folder: str, paths: Container[str]) -> Iterator[Finding]:
    # Before version 2.4 of the format, License-File was a custom of setuptools with no fixed place.
    if metadata.get("Metadata-Version") < "2.4":
        return
    for name in metadata.get_all("License-File"):
        if f"{folder}/{name}" not in paths:
            message = f"its License-File {name} is not in {folder}."
            yield PYPI_LICENSE_FILE.finding(message, wheel=label, file=name)


def name_problems(wheel: StoredWheel) -> Iterator[str]:
    """Yield what is wrong with the spelling of the wheel's file name. Writing the wheel again mends it."""
    name, version, _ = proper_name(wheel.path).split("-", 2)
    normal_name = wheel.key.replace("-", "_")
    if name != normal_name:
        yield f"its file name must start with {normal_name}, not {name}."
    # PyPI looks for the metadata under the file name's own spelling, in which 1.0-1 is not 1.0.post1.
    expected = f"{name}-{version}.dist-info/"
    if wheel.info_folder != expected:
        yield f"PyPI looks for {expected}METADATA, and its .dist-info folder is spelled differently."


def _archive_problems(wheel: StoredWheel) -> Iterator[str]:
    files = [*wheel.files.values(), *wheel.info.values()]
    for file in files:
        if _CONTROL_CHARACTER.search(file.path):
            yield f"the name {file.path!r} has a control character."
    unpacked = sum(file.size for file in files)
    if unpacked > max(_BOMB_SIZE, _BOMB_RATIO * wheel.size):
        yield f"it unpacks to {unpacked // wheel.size} times its size, and PyPI's limit is {_BOMB_RATIO}."


def metadata_problems(metadata: Metadata) -> Iterator[str]:
    """Yield each field that breaks the metadata standard, or one of PyPI's further rules."""
    fields, unparsed = parse_email(Metadata(metadata.headers).to_bytes())
    for name in sorted(unparsed):
        yield f"the field {name} is unknown, repeated or malformed"
    yield from _breaches_of_standard(fields)
    if len(fields.get("summary", "")) > _LONGEST_SUMMARY:
        yield f"the Summary is longer than {_LONGEST_SUMMARY} characters"
    if fields.get("license") and fields.get("license_expression"):
        yield "it has both License and License-Expression"
    yield from _requirement_problems(metadata)
    for field in ("Author-email", "Maintainer-email"):
        _, address = parseaddr(metadata.get(field))
        if address and address != "UNKNOWN" and not _is_email_address(address):
            yield f"the {field} {address!r} is not an email address"
    yield from _link_problems(fields)
    yield from _classifier_problems(fields.get("classifiers", []))


def _requirement_problems(metadata: Metadata) -> Iterator[str]:
    for field in ("Requires-Dist", "Provides-Dist", "Obsoletes-Dist"):
        for line in metadata.get_all(field):
            requirement = parse_requirement(line)
            if requirement and requirement.url:
                yield f"the requirement on {requirement.name} is a URL"
            # The standard's own check has covered Requires-Dist.
            elif requirement is None and field != "Requires-Dist":
                yield f"the {field} {line!r} is not a requirement"


def _breaches_of_standard(fields: RawMetadata) -> list[str]:
    if fields.get("metadata_version", "") < "2.4":
        # setuptools wrote this field long before the standard had it, and twine leaves it out of such an upload.
        fields = fields.copy()
        fields.pop("license_files", None)
    try:
        CoreMetadata.from_raw(fields)
    except ExceptionGroup as errors:
        return sorted(str(error).splitlines()[0] for error in errors.exceptions)
    return []


def _is_email_address(address: str) -> bool:
    parts = _EMAIL_ADDRESS.fullmatch(address)
    return parts is not None and parts["top_level"].lower() not in _RESERVED_DOMAINS


def _link_problems(fields: RawMetadata) -> Iterator[str]:
    labelled = fields.get("project_urls", {})
    for label, url in labelled.items():
        if not 0 < len(label) <= _LONGEST_URL_LABEL:
            yield f"the Project-URL label {label!r} must have 1 to {_LONGEST_URL_LABEL} characters"
        if not _is_web_address(url):
            yield f"the Project-URL {label!r} is not an http or https URL"
    for url in (fields.get("home_page", ""), fields.get("download_url", "")):
        # PyPI takes UNKNOWN, which old versions of setuptools write, for a field that is not set.
        if url and url != "UNKNOWN" and not _is_web_address(url):
            yield f"{url!r} is not an http or https URL"


def _is_web_address(url: str) -> bool:
    try:
        return urlsplit(url).scheme in ("http", "https")
    except ValueError:
        return False


def _classifier_problems(classifiers: list[str]) -> Iterator[str]:
    for classifier in classifiers:
        if classifier.startswith("Private ::"):
            yield f"the classifier {classifier!r} forbids uploads"
        elif classifier in trove_classifiers.deprecated_classifiers:
            yield f"the classifier {classifier!r} is deprecated"
        elif classifier not in trove_classifiers.classifiers:
            yield f"the classifier {classifier!r} is unknown, or newer than the installed trove-classifiers"


def _entry_point_problems(wheel: StoredWheel) -> Iterator[str]:
    file = wheel.info.get("entry_points.txt")
    if file is None:
        return
    parser = _EntryPoints(delimiters=("=",), interpolation=None)
    try:
        parser.read_string(file.read().decode())
    except (configparser.Error, UnicodeDecodeError):
        yield "entry_points.txt is not an INI file in UTF-8"
        return
    for group in ("console_scripts", "gui_scripts"):
        names = parser.options(group) if parser.has_section(group) else []
        for name in names:
            if not _SCRIPT_NAME.fullmatch(name):
                yield f"{name!r} is not a valid name for a script"


class _EntryPoints(configparser.ConfigParser):
    def optionxform(self, optionstr: str) -> str:
        """Keep letter case, which counts in the name of an entry point."""
        return optionstr
