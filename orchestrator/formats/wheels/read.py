"""Opening a wheel file."""

import csv
import hashlib
import posixpath
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path

import msgspec
from packaging.tags import Tag
from packaging.utils import InvalidWheelFilename, canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.base.errors import BadWheelError, InputError
from orchestrator.base.files import link_or_copy, new_folder
from orchestrator.base.findings.contents import BAD_RECORD, WRONG_TAG
from orchestrator.base.findings.pypi import PYPI_ARCHIVE
from orchestrator.base.records import schema_of
from orchestrator.formats.archive.format import Entry
from orchestrator.formats.archive.reader import read_directory
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.manifest import MANIFEST_NAME, MANIFEST_SCHEMA, Manifest
from orchestrator.formats.wheels.metadata import Metadata, RecordRow, encode_digest, parse_record
from orchestrator.formats.wheels.model import Fault, StoredWheel, by_path
from orchestrator.formats.wheels.names import parse_wheel_name, proper_name
from orchestrator.formats.wheels.scan import mode_of, scan

MAX_METADATA = 128 << 20
_UNLISTED = ("RECORD", "RECORD.jws", "RECORD.p7s")
_HEX_RECORD = "its RECORD spells hashes in hex, where the wheel format has base64."
_REPACK = "Unzip it, and run `wheel pack` on the folder, which writes a new RECORD."


def read_wheel(path: Path, scratch: Path) -> StoredWheel:
    """Read every member, and note where RECORD disagrees. Copies of binaries go in `scratch`."""
    name = proper_name(path)
    if name != path.name and path.is_file():
        # Installers and indexes take a wheel's tags from its file name.
        path = link_or_copy(path, new_folder(scratch) / name)
    return _open(path, scratch)


def read_wheels(paths: Iterable[Path], scratch: Path) -> list[StoredWheel]:
    return [read_wheel(path, scratch) for path in dict.fromkeys(paths)]


def peek_wheel(path: Path) -> StoredWheel:
    """Read the metadata alone and trust RECORD: for wheels that we wrote and have checked."""
    return _open(path, None)


def read_sound_wheel(path: Path, scratch: Path) -> StoredWheel:
    """Read a wheel that we are about to rewrite, and refuse it if anything in it is damaged."""
    wheel = read_wheel(path, scratch)
    for fault in wheel.faults:
        if fault.message == _HEX_RECORD:
            raise BadWheelError(path, fault.message, _REPACK)
        if fault.kind is BAD_RECORD:
            raise BadWheelError(path, fault.message)
    for member in wheel.damaged_files:
        raise BadWheelError(path, f"{member.path} is damaged: {member.damage}.")
    return wheel


def _open(path: Path, scratch: Path | None) -> StoredWheel:
    if not path.is_file():
        raise InputError(f"{path}: no such wheel file.", "Give the path of a .whl file, or of a folder of them.")
    directory = read_directory(path)
    try:
        named = parse_wheel_name(proper_name(path))
    except (InvalidWheelFilename, InvalidVersion) as error:
        hint = "Give it back its name, of the form NAME-VERSION-PYTHON-ABI-PLATFORM.whl."
        raise BadWheelError(path, "this is not a wheel's file name.", hint) from error
    entries = {entry.name: entry for entry in directory.entries}
    info = _dist_info(path, entries)
    metadata = Metadata.parse(_read_small(path, entries, info + "METADATA"))
    _check_identity(path, metadata, named.name, named.version, info)
    settings = Metadata.parse(_read_small(path, entries, info + "WHEEL"))
    try:
        record = parse_record(_read_small(path, entries, info + "RECORD"))
    except (csv.Error, ValueError) as error:
        raise BadWheelError(path, "its RECORD is not a list of files, hashes and sizes.") from error
    _check_links(path, entries)
    faults = [Fault(PYPI_ARCHIVE, None, f"the archive has {oddity}.") for oddity in sorted(directory.oddities)]
    faults += _tag_faults(settings, named.tags)
    if scratch:
        members = scan(directory.entries, scratch)
        faults += _record_faults(members, record, info)
    else:
        members = {name: _as_recorded(entry, record) for name, entry in entries.items()}
    return StoredWheel(
        metadata=metadata,
        tags=named.tags,
        tag_spelling=named.tag_spelling,
        build=named.build,
        variant=named.variant,
        files=_payload(path, members, info),
        info=_info_files(members, info),
        manifest=_manifest(path, entries, info + MANIFEST_NAME),
        path=path,
        info_folder=info,
        purelib=settings.get("Root-Is-Purelib").lower() == "true",
        faults=tuple(faults),
    )


def _as_recorded(entry: Entry, record: Mapping[str, RecordRow]) -> WheelFile:
    digest = record[entry.name].digest if entry.name in record else ""
    return WheelFile(entry.name, entry, entry.size, digest, mode_of(entry))


def _info_files(members: Mapping[str, WheelFile], info: str) -> dict[str, WheelFile]:
    """Return the files of the .dist-info folder, without those that writing generates."""
    generated = ("METADATA", "WHEEL", MANIFEST_NAME, *_UNLISTED)
    files = [file.moved_to(name.removeprefix(info)) for name, file in members.items() if name.startswith(info)]
    return by_path(file for file in files if file.path not in generated)


def _dist_info(path: Path, entries: Mapping[str, Entry]) -> str:
    tops = {name.partition("/")[0] for name in entries}
    folders = {top for top in tops if top.endswith(".dist-info")}
    if len(folders) != 1:
        raise BadWheelError(path, f"it has {len(folders)} .dist-info folders; a wheel has one.")
    return folders.pop() + "/"


def _read_small(path: Path, entries: Mapping[str, Entry], name: str) -> bytes:
    if name not in entries:
        raise BadWheelError(path, f"it has no {name}.")
    if entries[name].size > MAX_METADATA:
        raise BadWheelError(path, f"{name} is larger than the limit of {MAX_METADATA >> 20} MiB.")
    return WheelFile(name, entries[name], 0, "").read()


def _check_identity(path: Path, metadata: Metadata, name: str, version: Version, info: str) -> None:
    try:
        same_version = Version(metadata.get("Version")) == version
    except InvalidVersion:
        same_version = False
    folder_name = canonicalize_name(info.removesuffix(".dist-info/").rpartition("-")[0])
    if not same_version or {canonicalize_name(metadata.get("Name")), folder_name} != {name}:
        said = f"{metadata.get('Name')} {metadata.get('Version')} in {info}METADATA"
        hint = "Give the file back its original name."
        raise BadWheelError(path, f"its file name disagrees with its metadata, which says {said}.", hint)


def _check_links(path: Path, entries: Mapping[str, Entry]) -> None:
    for name, entry in entries.items():
        if stat.S_ISLNK(entry.mode):
            target = _read_small(path, entries, name).decode(errors="replace").replace("\\", "/")
            destination = posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
            if destination.split("/")[0] in ("", ".."):
                raise BadWheelError(path, f"the link {name} leads outside the wheel.", "Do not install it.")


def _tag_faults(settings: Metadata, tags: frozenset[Tag]) -> Iterator[Fault]:
    declared = set()
    for line in settings.get_all("Tag"):
        # Some tools write several tags on one line, joined as in a file's name.
        parts = [part.split(".") for part in line.split("-")]
        if len(parts) == 3:
            declared |= {Tag(*names) for names in product(*parts)}
    if declared != tags:
        said = ", ".join(sorted(map(str, declared))) or "none"
        yield Fault(WRONG_TAG, None, f"the tags in its WHEEL file ({said}) are not those of its name.")


def _record_faults(members: Mapping[str, WheelFile], record: Mapping[str, RecordRow], info: str) -> Iterator[Fault]:
    unlisted = {info + name for name in _UNLISTED}
    differing = {name for name, file in members.items() if name not in record or not _matches(file, *record[name])}
    in_hex = {name for name in differing & record.keys() if _matches_in_hex(members[name], record[name])}
    for name in sorted(differing - unlisted - in_hex):
        if name not in record:
            yield Fault(BAD_RECORD, name, f"{name} is not listed in RECORD.")
        else:
            yield Fault(BAD_RECORD, name, f"{name} does not have the hash and size that RECORD gives.")
    for name in sorted(record.keys() - members.keys() - unlisted):
        if not name.endswith("/"):
            yield Fault(BAD_RECORD, name, f"RECORD lists {name}, which the wheel does not hold.")
    # Last, so that real damage is what a refusal names.
    if in_hex:
        yield Fault(BAD_RECORD, None, _HEX_RECORD)


def _matches(member: WheelFile, digest: str, size: str) -> bool:
    if size and size != str(member.size):
        return False
    if digest == member.digest:
        return True
    # The wheel format allows any hash that is as strong as SHA-256.
    algorithm = digest.partition("=")[0]
    if algorithm not in ("sha384", "sha512", "sha3_256", "sha3_384", "sha3_512", "blake2b", "blake2s"):
        return False
    return digest == encode_digest(algorithm, hashlib.new(algorithm, member.read()).digest())


def _matches_in_hex(member: WheelFile, row: RecordRow) -> bool:
    spelled = re.fullmatch(r"(?:sha256=)?([0-9a-fA-F]{64})", row.digest)
    return spelled is not None and _matches(member, encode_digest("sha256", bytes.fromhex(spelled[1])), row.size)


def _payload(path: Path, members: Mapping[str, WheelFile], info: str) -> dict[str, WheelFile]:
    """Return the files to install, by the paths that they get."""
    data = info.lower().removesuffix("dist-info/") + "data"
    files: dict[str, WheelFile] = {}
    for name in sorted(members):
        top, _, rest = name.partition("/")
        if top + "/" == info:
            continue
        target = name
        if top.lower() == data:
            scheme, _, inner = rest.partition("/")
            goes_to_site_packages = scheme in ("purelib", "platlib") and inner
            target = inner if goes_to_site_packages else DATA + rest
        if target in files:
            raise BadWheelError(path, f"two of its members are installed as {target} (a duplicate name).")
        files[target] = members[name] if target == name else members[name].moved_to(target)
    return files


def _manifest(path: Path, entries: Mapping[str, Entry], name: str) -> Manifest | None:
    if name not in entries:
        return None
    data = _read_small(path, entries, name)
    try:
        if schema_of(data) > MANIFEST_SCHEMA:
            raise BadWheelError(path, "a newer split-build made it.", "Upgrade split-build.")
        return msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadWheelError(path, f"{name} cannot be read: {error}.") from error
