"""One file of a wheel. Its contents stay where they are until the wheel is written."""

import hashlib
import shutil
from pathlib import Path
from typing import NamedTuple

from orchestrator.formats.archive.format import Entry
from orchestrator.formats.archive.reader import inflated_chunks
from orchestrator.formats.archive.writer import Content, Deflating
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.wheels.metadata import digest_of, encode_digest

DATA = ".data/"
"""Stands for `<name>-<version>.data/` in paths. Its purelib and platlib are folded into the root."""


class WheelFile(NamedTuple):
    path: str
    """Under site-packages or under `DATA`. For a file of the .dist-info folder, under that folder."""
    content: Content
    """Where its bytes are: in an archive, in a file on disk, or in memory."""
    size: int
    digest: str
    """As RECORD spells it."""
    mode: int = 0o644
    binary: Binary | None = None
    damage: str | None = None
    """Why a file that should be a binary cannot be read as one."""
    unpacked: Path | None = None
    """A copy on disk that reading left, which spares inflating it again."""

    @classmethod
    def of(cls, path: str, data: bytes | str, mode: int = 0o644) -> "WheelFile":
        """Make a file from bytes in memory. Text is encoded as UTF-8."""
        if isinstance(data, str):
            data = data.encode()
        return cls(path, data, len(data), digest_of(data), mode)

    @classmethod
    def from_disk(cls, path: str, source: Path, mode: int, binary: Binary | None = None) -> "WheelFile":
        """Make a file from `source`, which must stay as it is until the wheel is written."""
        with source.open("rb") as file:
            digest = encode_digest("sha256", hashlib.file_digest(file, "sha256").digest())
            return cls(path, source, file.tell(), digest, mode, binary)

    @property
    def packed_size(self) -> int:
        """Its size in the archive that it came from. A file that is in none counts at its full size."""
        return self.content.packed_size if isinstance(self.content, Entry) else self.size

    def moved_to(self, path: str) -> "WheelFile":
        return self._replace(path=path)

    def rewritten(self, data: bytes | str) -> "WheelFile":
        """Return a file with this path and mode, and other contents."""
        return WheelFile.of(self.path, data, self.mode)

    @property
    def _readable(self) -> Entry | bytes | Path:
        content = self.unpacked or self.content
        return content.plain if isinstance(content, Deflating) else content

    def read(self) -> bytes:
        content = self._readable
        if isinstance(content, Entry):
            with content.archive.open("rb") as file:
                return b"".join(inflated_chunks(file, content))
        return content if isinstance(content, bytes) else content.read_bytes()

    def extract(self, target: Path) -> Path:
        """Write a copy to `target` that its owner may edit."""
        target.parent.mkdir(parents=True, exist_ok=True)
        content = self._readable
        if isinstance(content, Entry):
            with content.archive.open("rb") as file, target.open("wb") as out:
                out.writelines(inflated_chunks(file, content))
        elif isinstance(content, bytes):
            target.write_bytes(content)
        else:
            shutil.copyfile(content, target)
        target.chmod(self.mode | 0o600)
        return target
