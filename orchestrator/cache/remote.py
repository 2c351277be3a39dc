"""A cache that machines share, at an fsspec URL. When it fails, the build goes on without it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.system.files import empty_folder
from orchestrator.system.progress import Progress
from orchestrator.system.urls import open_url


class Remote:
    def __init__(self, url: str, progress: Progress) -> None:
        self._url, self._progress = url, progress
        self._files, root = open_url(url)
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
