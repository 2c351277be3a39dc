"""Publishing so that the index is installable at every moment, even if we are killed."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from orchestrator.audit.check.judging import judge
from orchestrator.base.errors import BuildError
from orchestrator.base.findings import Finding, stop_on_errors
from orchestrator.base.findings.releases import OLDER_THAN_KEPT
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.pins import Pin
from orchestrator.formats.wheels.sdist import SourcePackage
from orchestrator.formats.wheels.variants import variants_filename
from orchestrator.publish.index.admission import NEVER_REPLACED, Catalogue, Upload
from orchestrator.publish.index.completing import Holdings
from orchestrator.publish.index.ledger import File, newest_releases, read_ledger, with_pinned, write_ledger
from orchestrator.publish.index.pages import project_pages, root_pages
from orchestrator.publish.index.storage import Folder, Storage
from orchestrator.recipe.model import Accept
from orchestrator.recipe.validation import DEFAULT_VARIANT


@dataclass
class Published:
    """What a run added. These fields are those of `--json`."""

    published: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def index_name(variant: str, gpu_arch: str | None) -> str:
    """Return the folder of a variant's index. Each GPU architecture has its own, since installers cannot choose."""
    if gpu_arch is None:
        return variant
    return gpu_arch if variant == DEFAULT_VARIANT else f"{variant}-{gpu_arch}"


def publish(
    storage: Storage,
    variant: str,
    wheels: Sequence[StoredWheel],
    sdists: Sequence[SourcePackage] = (),
    *,
    keep: int | None = None,
    source: str | None = None,
    accepted: Sequence[Accept] = (),
    scratch: Path,
) -> Published:
    """Add files to the variant's index, and keep each project's newest `keep` versions.

    Raise BuildError, with nothing added, if a file would replace another or could not be installed from there.
    """
    with storage.session():
        index = _Index(storage, variant)
        catalogue = Catalogue(index.ledger)
        holdings = Holdings(storage, variant, index.ledger.files, scratch)
        uploads = catalogue.admit(holdings.completed(wheels, sdists), sdists, source)
        listed = {file.path for file in index.ledger.files}
        growing = sorted({upload.file.release for upload in uploads if upload.file.path not in listed})
        findings = [judge(finding, accepted) for release in growing for finding in catalogue.disagreements(release)]
        stop_on_errors(findings, "Nothing was published, because a version would disagree with itself.")
        index.finish_retiring(sparing=uploads)
        result = Published(index.add(uploads), [*holdings.findings, *findings])
        given = {upload.file.release for upload in uploads}
        if keep:
            result.findings += index.prune(keep, given)
    return result


def published_partners(storage: Storage, variant: str, wheels: Sequence[StoredWheel], scratch: Path) -> list[Path]:
    """Return the wheels of the index that `wheels` do not work without, as local files."""
    # A session would make the folder, and nothing may be written before the wheels have passed.
    if isinstance(storage, Folder) and not storage.root.exists():
        return []
    with storage.session():
        holdings = Holdings(storage, variant, read_ledger(storage, variant).files, scratch)
        return [wheel.path for wheel in holdings.partners_of(wheels)]


class _Index:
    """One variant's index. Every step records what it is about to do, so that the next run can finish it."""

    def __init__(self, storage: Storage, variant: str) -> None:
        self._storage = storage
        self._variant = variant
        self.ledger = read_ledger(storage, variant)
        self.ledger.files = [self._with_size_and_time(file) for file in self.ledger.files]

    def _name(self, path: str) -> str:
        return f"{self._variant}/{path}"

    def _with_size_and_time(self, file: File) -> File:
        """Schema 1 recorded neither. A file was last modified when it was uploaded."""
        stat = self._storage.stat(self._name(file.path)) if file.size is None else None
        if stat is None:
            return file
        return replace(file, size=stat.size, upload_time=_timestamp(stat.modified or datetime.now(UTC)))

    def add(self, uploads: Sequence[Upload]) -> list[str]:
        """Upload what is missing, and then list it. Return the names of the files that were missing."""
        listed = {file.path for file in self.ledger.files}
        new = [upload for upload in uploads if upload.file.path not in listed]
        lost = [upload for upload in uploads if upload.file.path in listed and not self._holds(upload.file)]
        for upload in new:
            if self._storage.sha256(self._name(upload.file.path)) not in (None, upload.file.sha256):
                raise BuildError(f"{upload.file.filename} is already in the index with other contents.", NEVER_REPLACED)
        for upload in (*lost, *new):
            self._storage.write(self._name(upload.file.path), upload.path)
            if upload.file.is_wheel:
                self._storage.write(self._name(f"{upload.file.path}.metadata"), upload.metadata)
        # One time for all, so that no `--exclude-newer` admits a wheel without the one that it pins.
        now = _timestamp(datetime.now(UTC))
        self.ledger.files += [replace(upload.file, upload_time=now) for upload in new]
        sizes = {upload.file.path: upload.path.stat().st_size for upload in lost}
        self.ledger.files = [
            replace(file, size=sizes[file.path]) if file.path in sizes else file for file in self.ledger.files
        ]
        returned = {upload.file.path for upload in new}
        self.ledger.retired = [file for file in self.ledger.retired if file.path not in returned]
        self._save()
        self._write_pages(self._projects_pinned_first())
        return [upload.file.filename for upload in (*lost, *new)]

    def _holds(self, file: File) -> bool:
        """Whether the stored bytes are the listed ones. A full disk or a broken transfer may have cut them short."""
        hashes = zip(file.stored_paths, (file.sha256, file.metadata_sha256), strict=False)
        return all(self._storage.sha256(self._name(path)) == wanted for path, wanted in hashes)

    def prune(self, keep: int, given: set[Pin]) -> list[Finding]:
        """Retire old versions. What this run was given stays, since its files may be the user's only copy."""
        files = self.ledger.files
        wanted = with_pinned(newest_releases(files, keep), files)
        kept = wanted | with_pinned(given, files)
        self.ledger.retiring = [file for file in files if file.release not in kept]
        self.ledger.files = [file for file in files if file.release in kept]
        self.finish_retiring()
        hint = "The next run with this --keep removes it."
        too_old = sorted(given - wanted)
        return [OLDER_THAN_KEPT.finding(f"{old} is older than the newest {keep} there.", hint) for old in too_old]

    def finish_retiring(self, sparing: Sequence[Upload] = ()) -> None:
        """Take the retiring files off the pages, then delete them."""
        if not self.ledger.retiring:
            return
        self._save()
        self._write_pages(self._projects_pinned_first()[::-1])
        spared = {upload.file.path for upload in sparing}
        for file in self.ledger.retiring:
            if file.path not in spared:
                for path in file.stored_paths:
                    self._storage.delete(self._name(path))
                if file.variant_label:
                    self._storage.delete(self._name(f"{file.project}/{variants_filename(file.project, file.version)}"))
        self.ledger.retired += self.ledger.retiring
        self.ledger.retiring = []
        self._save()

    def _save(self) -> None:
        write_ledger(self._storage, self._variant, self.ledger)

    def _projects_pinned_first(self) -> list[str]:
        """A wheel must be listed after the one that it pins, and unlisted before it."""
        files = [*self.ledger.files, *self.ledger.retiring]
        pinned = {file.project for file in files if file.is_pinned}
        others = {file.project for file in files} - pinned
        return [*sorted(pinned), *sorted(others)]

    def _write_pages(self, projects: Sequence[str]) -> None:
        files: dict[str, list[File]] = defaultdict(list)
        for file in self.ledger.files:
            files[file.project].append(file)
        for project in projects:
            for name, page in project_pages(project, files.get(project, [])).items():
                self._storage.write(self._name(f"{project}/{name}"), page)
        for name, page in root_pages(files).items():
            self._storage.write(self._name(name), page)


def _timestamp(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%f}Z"
