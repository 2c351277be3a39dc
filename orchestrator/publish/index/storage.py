"""Where an index's files are kept. A reader sees each file whole or not at all."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol

from filelock import FileLock

from orchestrator.base.errors import BuildError, SplitBuildError
from orchestrator.base.files import local_folder, move_whole, open_url, remove, replacing, sha256_of

# Installers refuse a page that is served with any other type, and an object store serves the type that it was told.
_CONTENT_TYPES = {
    ".html": "text/html",
    ".v1.json": "application/vnd.pypi.simple.v1+json",
    ".json": "application/json",
}


class Stat(NamedTuple):
    size: int
    modified: datetime | None


class Storage(Protocol):
    """Names are relative to the index's root. Reading a file that is absent gives None."""

    def session(self) -> AbstractContextManager[None]: ...
    def folders(self) -> list[str]: ...
    def stat(self, name: str) -> Stat | None: ...
    def read(self, name: str) -> bytes | None: ...
    def sha256(self, name: str) -> str | None: ...
    def fetch(self, name: str, spare: Path) -> Path | None:
        """Return a local file with its contents, which must not be changed. `spare` is where a copy may go."""

    def write(self, name: str, content: bytes | Path) -> None: ...
    def delete(self, name: str) -> None: ...


def open_storage(place: str) -> Storage:
    folder = local_folder(place)
    return Folder(folder) if folder else Bucket(place)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root
        # Half-written files lie apart, so that clearing up after a killed run cannot touch anyone else's.
        self._staging = root / ".split-build-staging"

    @contextmanager
    def session(self) -> Iterator[None]:
        with FileLock(self.root / ".lock"):
            # An index inside a source tree is not a build input.
            (self.root / ".split-build-index").touch()
            self._staging.mkdir(exist_ok=True)
            try:
                yield
            finally:
                remove(self._staging)

    def url_of(self, folder: str) -> str:
        return f"{(self.root / folder).resolve().as_uri()}/"

    def folders(self) -> list[str]:
        return sorted(path.name for path in self.root.iterdir() if path.is_dir())

    def stat(self, name: str) -> Stat | None:
        path = self.root / name
        if not path.is_file():
            return None
        status = path.stat()
        return Stat(status.st_size, datetime.fromtimestamp(status.st_mtime, UTC))

    def read(self, name: str) -> bytes | None:
        return (self.root / name).read_bytes() if self.stat(name) else None

    def sha256(self, name: str) -> str | None:
        return sha256_of(self.root / name) if self.stat(name) else None

    def fetch(self, name: str, spare: Path) -> Path | None:
        return self.root / name if self.stat(name) else None

    def write(self, name: str, content: bytes | Path) -> None:
        partial = self._staging / "partial"
        if isinstance(content, bytes):
            partial.write_bytes(content)
        else:
            shutil.copyfile(content, partial)
        move_whole(partial, self.root / name)

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)


class Bucket:
    """An object store, where an upload is atomic and there are no locks: use one publisher for each variant."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._files, self._root = open_url(url)

    @contextmanager
    def session(self) -> Iterator[None]:
        try:
            yield
        except SplitBuildError:
            raise
        except Exception as error:  # each fsspec backend raises its own kinds
            hint = "Check the URL and the credentials, then run the same command again."
            raise BuildError(f"The index at {self._url} cannot be used: {error}", hint) from error

    def folders(self) -> list[str]:
        entries = self._files.ls(self._root, detail=True) if self._files.exists(self._root) else []
        return sorted(PurePosixPath(entry["name"]).name for entry in entries if entry["type"] == "directory")

    def stat(self, name: str) -> Stat | None:
        path = f"{self._root}/{name}"
        try:
            return Stat(self._files.size(path), self._modified(path))
        except FileNotFoundError:
            return None

    def _modified(self, path: str) -> datetime | None:
        try:
            modified: datetime = self._files.modified(path)
        except NotImplementedError:
            return None
        return modified

    def read(self, name: str) -> bytes | None:
        try:
            return bytes(self._files.cat_file(f"{self._root}/{name}"))
        except FileNotFoundError:
            return None

    def sha256(self, name: str) -> str | None:
        try:
            with self._files.open(f"{self._root}/{name}") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except FileNotFoundError:
            return None

    def fetch(self, name: str, spare: Path) -> Path | None:
        if not spare.exists() and self.stat(name):
            with replacing(spare) as partial:
                self._files.get_file(f"{self._root}/{name}", str(partial))
        return spare if spare.exists() else None

    def write(self, name: str, content: bytes | Path) -> None:
        path = f"{self._root}/{name}"
        if isinstance(content, Path):
            self._files.put_file(str(content), path)
        else:
            self._files.pipe_file(path, content, **content_type_options(self._url.partition("://")[0], name))

    def delete(self, name: str) -> None:
        if self._files.exists(f"{self._root}/{name}"):
            self._files.rm_file(f"{self._root}/{name}")


def content_type_options(protocol: str, name: str) -> dict[str, object]:
    """Return the arguments that set a file's content type. fsspec has no common spelling for them."""
    content_type = next((kind for suffix, kind in _CONTENT_TYPES.items() if name.endswith(suffix)), None)
    if content_type is None:
        return {}
    if protocol in ("s3", "s3a"):
        return {"ContentType": content_type}
    if protocol in ("gs", "gcs"):
        return {"content_type": content_type}
    if protocol in ("az", "abfs", "abfss"):
        return {"content_settings": {"content_type": content_type}}
    # File systems, such as SFTP, keep no type: their web server goes by the suffix.
    return {}
