"""Publishing wheels so that the index is installable at every moment, even if we are killed."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZipFile

from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from orchestrator.errors import BuildError
from orchestrator.index.ledger import File, Ledger, read_ledger, write_ledger
from orchestrator.index.pages import project_page, root_page
from orchestrator.index.storage import Storage
from orchestrator.system.files import sha256_of
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.platforms import parse_platform


def publish(
    storage: Storage, variant: str, wheels: Sequence[StoredWheel], keep: int | None, source: str | None
) -> list[str]:
    """Add `wheels` to the variant's index, keep its newest `keep` versions, and return the new file names."""
    with storage.session():
        ledger = read_ledger(storage, variant)
        _delete_retiring(storage, variant, ledger)
        uploads: list[tuple[File, Path, bytes]] = []
        for wheel in sorted(wheels, key=lambda wheel: wheel.role != "native"):
            metadata = _metadata(wheel.path)
            file = _describe(wheel, metadata, ledger, source)
            listed = next((other for other in ledger.files if other.path == file.path), None)
            existing = listed.sha256 if listed else storage.sha256(f"{variant}/{file.path}")
            if existing not in (None, file.sha256):
                hint = "A published file is never replaced. Publish under a new version or serial."
                raise BuildError(f"{file.filename} is already in the index with other contents.", hint)
            if not listed:
                ledger.files.append(file)
            if not listed or not all(storage.exists(f"{variant}/{file.path}{end}") for end in ("", ".metadata")):
                uploads.append((file, wheel.path, metadata))
        for file, path, metadata in uploads:
            storage.write(f"{variant}/{file.path}", path)
            storage.write(f"{variant}/{file.path}.metadata", metadata)
        write_ledger(storage, variant, ledger)
        _write_pages(storage, variant, ledger, natives_first=True)
        if keep:
            _retire(ledger, keep)
            _delete_retiring(storage, variant, ledger)
    kept = {file.path for file in ledger.files}
    return [file.filename for file, _, _ in uploads if file.path in kept]


def _metadata(wheel: Path) -> bytes:
    with ZipFile(wheel) as archive:
        name = next(
            name for name in archive.namelist() if name.endswith(".dist-info/METADATA") and name.count("/") == 1
        )
        return archive.read(name)


def _describe(wheel: StoredWheel, metadata: bytes, ledger: Ledger, source: str | None) -> File:
    manifest, needs = wheel.manifest, None
    if manifest and manifest.role == "thin":
        name = canonicalize_name(manifest.native_name)
        pins = [item for item in wheel.metadata.requirements() if canonicalize_name(item.name) == name]
        natives = (
            file.filename
            for file in ledger.files
            if (file.project, file.build_id) == (name, manifest.build_id)
            and all(pin.specifier.contains(file.version, prereleases=True) for pin in pins)
            and _suits(file, wheel)
        )
        if not (needs := next(natives, None)):
            raise BuildError(f"The index does not have the native wheel of {wheel.label}.", "Publish the two together.")
    return File(
        project=wheel.key,
        version=wheel.version,
        filename=wheel.path.name,
        sha256=sha256_of(wheel.path),
        metadata_sha256=hashlib.sha256(metadata).hexdigest(),
        requires_python=wheel.metadata.get("Requires-Python"),
        role=wheel.role,
        build_id=manifest.build_id if manifest else None,
        needs=needs,
        source=source,
    )


def _suits(native: File, thin: Wheel) -> bool:
    platforms = (parse_platform(tag.platform) for tag in parse_wheel_filename(native.filename)[3])
    return any(not theirs or not thin.platform or theirs.overlaps(thin.platform) for theirs in platforms)


def _write_pages(storage: Storage, variant: str, ledger: Ledger, natives_first: bool) -> None:
    is_native = {file.project: file.role == "native" for file in (*ledger.retiring, *ledger.files)}
    for project in sorted(is_native, key=lambda project: is_native[project] != natives_first):
        page = project_page(project, (file for file in ledger.files if file.project == project))
        storage.write(f"{variant}/{project}/index.html", page)
    storage.write(f"{variant}/index.html", root_page({file.project for file in ledger.files}))


def _retire(ledger: Ledger, keep: int) -> None:
    kept = [file for file in ledger.files if file.role != "native" and _is_recent(file, ledger, keep)]
    needed = {file.needs for file in kept}
    natives = (file for file in ledger.files if file.role == "native")
    kept += [file for file in natives if file.filename in needed or _is_recent(file, ledger, keep)]
    ledger.retiring = [file for file in ledger.files if file not in kept]
    ledger.files = kept


def _delete_retiring(storage: Storage, variant: str, ledger: Ledger) -> None:
    """Recorded first, so that a run which is killed here leaves the rest to the next."""
    if ledger.retiring:
        write_ledger(storage, variant, ledger)
        _write_pages(storage, variant, ledger, natives_first=False)
        for file in ledger.retiring:
            storage.delete(f"{variant}/{file.path}")
            storage.delete(f"{variant}/{file.path}.metadata")
        ledger.retiring = []
        write_ledger(storage, variant, ledger)


def _is_recent(file: File, ledger: Ledger, keep: int) -> bool:
    """Counted by project, so that nights on which every thin wheel failed do not push out the last good ones."""
    versions = {Version(other.version) for other in ledger.files if other.project == file.project}
    return Version(file.version) in sorted(versions)[-keep:]
