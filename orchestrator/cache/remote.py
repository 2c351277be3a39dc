"""A cache that machines share, in a folder or at an fsspec URL. When it fails, the build goes on without it."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from orchestrator.system.files import empty_folder
from orchestrator.system.progress import Progress
from orchestrator.system.urls import local_folder, open_url


class _LocalFiles:
    """The three calls of fsspec that we use, so that a plain folder needs no extra."""

    def cat_file(self, path: str) -> bytes:
        return Path(path).read_bytes()

    def get_file(self, path: str, target: str) -> None:
        shutil.copyfile(path, target)

    def put_file(self, source: str, path: str) -> None:
        # Other machines may be reading it, or writing the same entry.
        partial = Path(f"{path}.{os.urandom(8).hex()}")
        partial.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, partial)
        partial.replace(path)


class Remote:
    def __init__(self, url: str, progress: Progress) -> None:
        self._url, self._progress = url, progress
        folder = local_folder(url)
        self._files: Any
        self._files, root = (_LocalFiles(), str(folder)) if folder else open_url(url)
        self._root = f"{root}/store-v1"
        self._down = False

    def download(self, name: str, folder: Path) -> bool:
        """Fetch an entry into `folder`, for the caller to check. A damaged or absent one is a miss."""
        if self._down:
            return False
        with self._surviving(), suppress(FileNotFoundError, json.JSONDecodeError, KeyError):
            text = self._files.cat_file(f"{self._root}/{name}/entry.json")
            entry = json.loads(text)
            empty_folder(folder)
            if entry["filename"] and entry["sha256"].isalnum():
                self._files.get_file(f"{self._root}/{name}/{entry['sha256']}", str(folder / entry["sha256"]))
            (folder / "entry.json").write_bytes(text)
            return True
        return False

    def upload(self, name: str, folder: Path, wheel_name: str | None) -> None:
        if self._down:
            return
        # A wheel is stored under its own hash, and first, so racing writers cannot mix their halves.
        with self._surviving():
            for file in filter(None, (wheel_name, "entry.json")):
                self._files.put_file(str(folder / file), f"{self._root}/{name}/{file}")

    @contextmanager
    def _surviving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each fsspec backend raises its own kinds
            self._down = True
            self._progress.warn(f"The shared cache at {self._url} is unavailable ({error}); building locally.")
