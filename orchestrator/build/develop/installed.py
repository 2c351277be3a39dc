"""One distribution in the developer's environment, whose files are replaced one by one.

Every file lies in the environment, and RECORD lists it or its folder. So installers can remove it.
"""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
from packaging.tags import parse_tag

from orchestrator.base.files import remove, replacing, write_whole
from orchestrator.base.process import Log
from orchestrator.build.backend.prefix import binary_at
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.manifest import MANIFEST_NAME, Manifest
from orchestrator.formats.wheels.metadata import Metadata, RecordRow, format_record, parse_record
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import identifier
from orchestrator.formats.wheels.write import stage
from orchestrator.host.environments import install_files

_NO_HASH = RecordRow("", "")


def private_folder_of(wheel: Wheel) -> str:
    """Return the way from site-packages to the folder for what must not lie there."""
    return f"../{identifier(wheel.key)}.editable"


@contextmanager
def _set_aside(private: Path) -> Iterator[None]:
    """The installer would delete it with the earlier install, and the package may have written files there."""
    aside = private.with_name(f"{private.name}-kept")
    if private.is_dir() and not aside.exists():
        private.rename(aside)
    try:
        yield
    finally:
        if aside.is_dir() and not private.exists():
            aside.rename(private)


@dataclass
class Installed:
    folder: Path
    """Its .dist-info folder."""

    @classmethod
    def anew(cls, wheel: Wheel, python: Path, site: Path, log: Log, scratch: Path) -> "Installed":
        """Have an installer replace any earlier install with this wheel's metadata and scripts, and no other file."""
        scripts_and_data = [file for file in wheel.files.values() if file.path.startswith(DATA)]
        with _set_aside(Path(os.path.normpath(site / private_folder_of(wheel)))):
            install_files(log, python, [stage(wheel.with_files(scripts_and_data), scratch)])
        return cls(site / f"{wheel.stem}.dist-info")

    @cached_property
    def rows(self) -> dict[str, RecordRow]:
        """Read late, because a run with nothing to do does not need them."""
        return parse_record((self.folder / "RECORD").read_bytes())

    @property
    def site(self) -> Path:
        return self.folder.parent

    @cached_property
    def private_folder(self) -> Path:
        return Path(os.path.normpath(self.site / private_folder_of(self.without_files())))

    def info_path(self, name: str) -> str:
        return f"{self.folder.name}/{name}"

    def has_all(self, paths: Iterable[str]) -> bool:
        site = str(self.site)
        return all(os.path.lexists(f"{site}/{path}") for path in paths)

    def without_files(self) -> Wheel:
        """Return its metadata, tags and manifest as a wheel."""
        settings = Metadata.parse((self.folder / "WHEEL").read_bytes())
        manifest = self.folder / MANIFEST_NAME
        return Wheel(
            metadata=Metadata.parse((self.folder / "METADATA").read_bytes()),
            tags=frozenset(tag for text in settings.get_all("Tag") for tag in parse_tag(text)),
            files={},
            manifest=msgspec.json.decode(manifest.read_bytes(), type=Manifest) if manifest.is_file() else None,
        )

    def as_wheel(self, paths: Iterable[str]) -> Wheel:
        """Return it as a wheel of these files, as they are now."""
        files = []
        for path in paths:
            file = self.site / path
            files.append(WheelFile.from_disk(path, file, file.stat().st_mode & 0o777, binary_at(file)))
        entry_points = [WheelFile.of(file.name, file.read_bytes()) for file in self.folder.glob("entry_points.txt")]
        return self.without_files().with_files(files).with_info(entry_points)

    def change(self, wanted: Iterable[WheelFile], unwanted: Collection[str] = ()) -> None:
        """Write those of `wanted` that differ from what is there, and remove `unwanted`."""
        for path in unwanted:
            self._remove(path)
        changed = [item for item in wanted if not self._holds(item)]
        # RECORD first, so that an uninstall finds all that an interrupted run wrote.
        self.rows.update({item.path: _NO_HASH for item in changed})
        self.rows[private_folder_of(self.without_files())] = _NO_HASH
        if (self.private_folder / "has-your-files").exists():
            del self.rows[private_folder_of(self.without_files())]
        self._save_record()
        for item in changed:
            self._write(item)
        self._save_record()

    def _holds(self, item: WheelFile) -> bool:
        place = f"{self.site}/{item.path}"
        if item.path not in self.rows:
            return False
        if self.rows[item.path].digest != item.digest or not os.path.exists(place):
            return False
        return sys.platform == "win32" or os.stat(place).st_mode & 0o100 == item.mode & 0o100

    def _write(self, item: WheelFile) -> None:
        # By renaming, because a running Python may have the old library mapped.
        with replacing(self.site / item.path) as partial:
            item.extract(partial)
        self.rows[item.path] = RecordRow(item.digest, str(item.size))
        self._remove_bytecode(item.path)

    def _remove(self, path: str) -> None:
        self.rows.pop(path, None)
        remove(self.site / path)
        self._remove_bytecode(path)
        # An empty folder would still import, as a namespace package.
        with suppress(OSError):
            (self.site / path).with_name("__pycache__").rmdir()
        with suppress(OSError):
            for folder in Path(path).parents[:-1]:
                (self.site / folder).rmdir()

    def _remove_bytecode(self, path: str) -> None:
        """Python would take it for current if the new file has the old size and comes within the same second."""
        if path.endswith(".py"):
            module = self.site / path
            for bytecode in module.with_name("__pycache__").glob(f"{module.stem}.*.pyc"):
                bytecode.unlink()

    def _save_record(self) -> None:
        write_whole(self.folder / "RECORD", format_record(self.rows))
