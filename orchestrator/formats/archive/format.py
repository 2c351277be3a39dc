"""The records of a zip file (PKWARE APPNOTE 6.3, section 4.3), and our limits on one."""

import struct
from pathlib import Path
from typing import NamedTuple

LOCAL = struct.Struct("<4s5H3I2H")
CENTRAL = struct.Struct("<4s6H3I5H2I")
END = struct.Struct("<4s4H2IH")
END64 = struct.Struct("<4sQ2H2I4Q")
LOCATOR64 = struct.Struct("<4sIQI")
LOCAL_MAGIC, CENTRAL_MAGIC, END_MAGIC = b"PK\3\4", b"PK\1\2", b"PK\5\6"
END64_MAGIC, LOCATOR64_MAGIC = b"PK\6\6", b"PK\6\7"

STORED, DEFLATED = 0, 8
ENCRYPTED_FLAG, DESCRIPTOR_FLAG, UTF8_FLAG = 0x1, 0x8, 0x800
ZIP64_FIELD = 1
# A field that is full says that the true value is in a ZIP64 record.
FULL16, FULL32 = 0xFFFF, 0xFFFFFFFF

CHUNK = 1 << 20

MAX_MEMBERS = 1_000_000
MAX_UNPACKED = 128 << 30
MAX_DEPTH = 64
MAX_DIRECTORY = 256 << 20


class LocalHeader(NamedTuple):
    """The record before a member's data, in the order of `LOCAL`."""

    magic: bytes
    version_needed: int
    flags: int
    method: int
    time: int
    date: int
    crc: int
    packed_size: int
    size: int
    name_size: int
    extra_size: int


class CentralHeader(NamedTuple):
    """A member's record in the directory at the archive's end, in the order of `CENTRAL`."""

    magic: bytes
    version_made_by: int
    version_needed: int
    flags: int
    method: int
    time: int
    date: int
    crc: int
    packed_size: int
    size: int
    name_size: int
    extra_size: int
    comment_size: int
    disk: int
    internal_attributes: int
    external_attributes: int
    """Its upper half is the Unix mode."""
    offset: int


class Entry(NamedTuple):
    """Where one member's compressed bytes lie."""

    archive: Path
    name: str
    mode: int
    method: int
    crc: int
    packed_size: int
    size: int
    offset: int
