"""ELF, PE and Mach-O files, read into one model."""

import struct
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from orchestrator.formats.binaries.model import Binary, DamagedBinaryError, Format

_MACHO_MAGICS = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")
_UNIVERSAL_MAGICS = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
# A Java class has the universal magic too, followed by a version number far above this.
_MOST_SLICES = 16


def sniff(head: bytes) -> Format | None:
    """The format that a file's first bytes claim."""
    if head.startswith(b"\x7fELF"):
        return "elf"
    if head.startswith(b"MZ"):
        return "pe"
    if head.startswith(_MACHO_MAGICS):
        return "macho"
    if head.startswith(_UNIVERSAL_MAGICS) and int.from_bytes(head[4:8]) <= _MOST_SLICES:
        return "macho"
    return None


def read_binary(path: Path, kind: Format, holes: Sequence[range] = ()) -> Binary | None:
    """Read a library or program. Object files and GPU code give None: no system loader opens them.

    Raise DamagedBinaryError if it cannot be read, and HoleError if that needs a part of it that lies in `holes`.
    """
    # Imported by name so that a run pays only for the parser that it uses.
    reader = import_module(f"{__name__}.{kind}")
    try:
        binary: Binary | None = reader.read(path, holes)
    except (struct.error, ValueError, LookupError, OverflowError, EOFError) as error:
        raise DamagedBinaryError("its tables are inconsistent") from error
    return binary
