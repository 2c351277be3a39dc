"""Where an index's files are kept. A reader sees each file whole or not at all."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from filelock import FileLock

from orchestrator.errors import BuildError, SplitBuildError
from orchestrator.system.files import copy_whole, sha256_of, write_whole
from orchestrator.system.urls import is_url, open_url


class Storage(Protocol):
    def session(self) -> AbstractContextManager[None]: ...
    def exists(self, name: str) -> bool: ...
    def read(self, name: str) -> bytes | None: ...
    def sha256(self, name: str) -> str | None: ...
    def write(self, name: str, content: bytes | Path) -> None: ...
    def delete(self, name: str) -> None: ...


def open_storage(place: str) -> Storage:
    if place.startswith("file://"):
        return Folder(Path(open_url(place)[1]))
    return Bucket(place) if is_url(place) else Folder(Path(place))


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    @contextmanager
    def session(self) -> Iterator[None]:
        with FileLock(self._root / ".lock"):
            # An index inside a source tree is not a build input.
            (self._root / ".split-build-index").touch()
            for partial in self._root.rglob(".*.partial"):
                partial.unlink()
            yield

    def exists(self, name: str) -> bool:
        return (self._root / name).is_file()

    def read(self, name: str) -> bytes | None:
        return (self._root / name).read_bytes() if self.exists(name) else None

    def sha256(self, name: str) -> str | None:
        return sha256_of(self._root / name) if self.exists(name) else None

    def write(self, name: str, content: bytes | Path) -> None:
        if isinstance(content, bytes):
            write_whole(self._root / name, content)
        else:
            copy_whole(content, self._root / name)

    def delete(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)


class Bucket:
    """An object store, where an upload is atomic and there are no locks: use one publisher a variant."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._files, self._root = open_url(url)
        self._is_s3 = url.startswith("s3://")

    @contextmanager
    def session(self) -> Iterator[None]:
        try:
            yield
        except SplitBuildError:
            raise
        except Exception as error:  # each fsspec backend raises its own kinds
            hint = "Check the URL and the credentials, then run the same command again."
            raise BuildError(f"The index at {self._url} cannot be used: {error}", hint) from error

    def exists(self, name: str) -> bool:
        return bool(self._files.exists(f"{self._root}/{name}"))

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

    def write(self, name: str, content: bytes | Path) -> None:
        if isinstance(content, Path):
            self._files.put_file(str(content), f"{self._root}/{name}")
        else:
            # Installers refuse a page that is served as anything but HTML.
            options = {"ContentType": "text/html"} if self._is_s3 and name.endswith(".html") else {}
            self._files.pipe_file(f"{self._root}/{name}", content, **options)

    def delete(self, name: str) -> None:
        if self.exists(name):
            self._files.rm_file(f"{self._root}/{name}")
