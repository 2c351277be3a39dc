"""Reading Mach-O files, thin and universal. Symbols lose their leading underscore, as for dlsym."""

import hashlib
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

from macholib import mach_o
from macholib.MachO import MachO

from orchestrator.binaries.model import MODULE_ENTRY_POINTS, Binary, DamagedBinaryError, Import, Need
from orchestrator.binaries.window import Window, string_at

_ARCHS = {0x0100000C: "aarch64", 0x01000007: "x86_64", 7: "i686"}
_LOADABLE = (mach_o.MH_EXECUTE, mach_o.MH_DYLIB, mach_o.MH_BUNDLE)
_LOAD_COMMANDS = (
    mach_o.LC_LOAD_DYLIB,
    mach_o.LC_LOAD_WEAK_DYLIB,
    mach_o.LC_REEXPORT_DYLIB,
    mach_o.LC_LOAD_UPWARD_DYLIB,
    mach_o.LC_LAZY_LOAD_DYLIB,
)
_CODE_DIRECTORY = 0xFADE0C02
_SIGNATURE_HASHES = {1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384"}


def read(path: Path) -> Binary | None:
    with path.open("rb") as file:
        start = Window(file).read(0, 8)
        if start.startswith(b"\xca\xfe\xba\xbe"):
            first_slice = int.from_bytes(Window(file).read(16, 4))
            if Window(file).read(first_slice, 7) == b"!<arch>":
                return None  # a universal static library
        try:
            headers = MachO(str(path), allow_unknown_load_commands=True).headers
        except (OSError, TypeError, AssertionError, MemoryError) as error:
            raise DamagedBinaryError("its headers are cut short or invalid") from error
        slices = [
            _slice(header, Window(file, header.offset, header.size))
            for header in headers
            if header.header.filetype in _LOADABLE and header.header.cputype in _ARCHS
        ]
    return replace(slices[0], other_slices=tuple(slices[1:])) if slices else None


def _slice(header: Any, window: Window) -> Binary:
    needs, search = [], []
    soname = None
    symbols = strings = b""
    layout = struct.Struct("<IBxH8x" if header.header.cputype >> 24 else "<IBxH4x")
    arch = _ARCHS[header.header.cputype]
    stale, oldest = arch == "aarch64", 0
    for load, command, data in header.commands:
        if load.cmd in _LOAD_COMMANDS:
            weak, reexported = load.cmd == mach_o.LC_LOAD_WEAK_DYLIB, load.cmd == mach_o.LC_REEXPORT_DYLIB
            needs.append(Need(_text(data), weak, reexported))
        elif load.cmd == mach_o.LC_ID_DYLIB:
            soname = _text(data)
        elif load.cmd == mach_o.LC_RPATH:
            search.append(_text(data))
        elif load.cmd in (mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64):
            window.require(command.fileoff, command.filesize)
        elif load.cmd == mach_o.LC_SYMTAB:
            symbols = window.read(command.symoff, command.nsyms * layout.size)
            strings = window.read(command.stroff, command.strsize)
        elif load.cmd == mach_o.LC_BUILD_VERSION:
            oldest = command.minos
        elif load.cmd == mach_o.LC_VERSION_MIN_MACOSX:
            oldest = command.version
        elif load.cmd == mach_o.LC_CODE_SIGNATURE:
            stale = not _signature_holds(window, window.read(command.dataoff, command.datasize))
    table = strings.decode("latin-1")
    two_level = header.header.flags & mach_o.MH_TWOLEVEL
    imports, exports = [], []
    for offset, kind, description in layout.iter_unpack(symbols):
        if kind & mach_o.N_STAB or not kind & mach_o.N_EXT or kind & mach_o.N_PEXT:
            continue
        name = string_at(table, offset).removeprefix("_")
        if kind & mach_o.N_TYPE != mach_o.N_UNDF:
            exports.append(name)
            continue
        ordinal = description >> 8
        library = needs[ordinal - 1].name if two_level and 0 < ordinal <= len(needs) else None
        imports.append(Import(name, library, weak=bool(description & mach_o.N_WEAK_REF)))
    return Binary(
        format="macho",
        arch=arch,
        executable=header.header.filetype == mach_o.MH_EXECUTE,
        extension=any(name.startswith(MODULE_ENTRY_POINTS) for name in exports),
        soname=soname,
        needs=tuple(needs),
        search=tuple(search),
        search_inherited=True,
        imports=tuple(imports),
        read_exports=lambda: exports,
        stale_signature=stale,
        oldest_macos=(oldest >> 16, oldest >> 8 & 0xFF),
    )


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")


def _signature_holds(window: Window, signature: bytes) -> bool:
    """Whether every page still has the hash that the signature's code directory records."""
    (count,) = struct.unpack_from(">8xI", signature)
    for index in range(count):
        (start,) = struct.unpack_from(">4xI", signature, 12 + 8 * index)
        if struct.unpack_from(">I", signature, start)[0] != _CODE_DIRECTORY:
            continue
        hashes, pages, limit, hash_size, kind, shift = struct.unpack_from(">16xI8x2I2BxB", signature, start)
        page_size = 1 << shift if shift else limit
        for page in range(pages):
            data = window.read(page * page_size, min(page_size, limit - page * page_size))
            digest = hashlib.new(_SIGNATURE_HASHES[kind], data).digest()[: hash_size or None]
            if not signature.startswith(digest, start + hashes + page * hash_size):
                return False
        break
    return True
