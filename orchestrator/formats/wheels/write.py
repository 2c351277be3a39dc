"""Writing a wheel file."""

from pathlib import Path

from orchestrator.base.files import new_folder
from orchestrator.formats.archive.writer import Item, start_deflating, write_archive
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.manifest import MANIFEST_NAME
from orchestrator.formats.wheels.metadata import Metadata, RecordRow, format_record
from orchestrator.formats.wheels.model import StoredWheel, Wheel, by_path
from orchestrator.formats.wheels.sbom import with_own_name_in_sbom

# A smaller file is compressed in no time.
_WORTH_A_HEAD_START = 1 << 20


def deflating_ahead(wheel: Wheel, scratch: Path) -> Wheel:
    """Begin to compress the large binaries that were edited, so that no core idles while the repair goes on."""
    started = []
    for path in wheel.binaries:
        file = wheel.files[path]
        if isinstance(file.content, Path) and file.size > _WORTH_A_HEAD_START:
            started.append(file._replace(content=start_deflating(file.content, new_folder(scratch) / "packed")))
    return wheel.adding(started)


def stage(wheel: Wheel, scratch: Path) -> StoredWheel:
    """Write `wheel` under its own name, in a new folder inside `scratch`."""
    return write_wheel(wheel, new_folder(scratch) / wheel.filename)


def write_wheel(wheel: Wheel, path: Path) -> StoredWheel:
    """Write `wheel` to `path` with an exact RECORD."""
    wheel = with_own_name_in_sbom(wheel)
    members = [*_payload(wheel), *_dist_info(wheel)]
    record_name = f"{wheel.stem}.dist-info/RECORD"
    rows = {member.path: RecordRow(member.digest, str(member.size)) for member in members}
    # RECORD cannot hold its own hash, so its row has none.
    record = format_record(rows | {record_name: RecordRow("", "")})
    items = [Item(member.path, member.mode, member.content) for member in members]
    write_archive(path, [*items, Item(record_name, 0o644, record)])
    return wheel.stored_at(path)


def _payload(wheel: Wheel) -> list[WheelFile]:
    """Return the files to install, under their names in the archive."""
    stem = wheel.stem
    files = [wheel.files[path] for path in sorted(wheel.files)]
    return [file.moved_to(stem + file.path) if file.path.startswith(DATA) else file for file in files]


def _dist_info(wheel: Wheel) -> list[WheelFile]:
    generated = [WheelFile.of("METADATA", wheel.metadata.to_bytes()), WheelFile.of("WHEEL", _settings(wheel))]
    if wheel.manifest:
        generated.append(WheelFile.of(MANIFEST_NAME, wheel.manifest.to_bytes()))
    files = by_path([*wheel.info.values(), *generated])
    return [files[name].moved_to(f"{wheel.stem}.dist-info/{name}") for name in sorted(files)]


def _settings(wheel: Wheel) -> bytes:
    # purelib and platlib can be different folders, and relative search paths work only within one.
    is_pure = "true" if wheel.platform_tags == ["any"] else "false"
    headers = [("Wheel-Version", "1.0"), ("Generator", "split-build"), ("Root-Is-Purelib", is_pure)]
    if wheel.build:
        headers.append(("Build", wheel.build))
    headers += [("Tag", tag) for tag in sorted(map(str, wheel.tags))]
    return Metadata(tuple(headers)).to_bytes()
