"""Reading Mach-O files, thin and universal. Symbols lose their leading underscore, as for dlsym."""

import hashlib
import struct
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from macholib import mach_o
from macholib.MachO import MachO

from orchestrator.formats.binaries.model import (
    MODULE_ENTRY_POINTS,
    Binary,
    DamagedBinaryError,
    Import,
    LoadCommands,
    Need,
    Segment,
)
from orchestrator.formats.binaries.window import Window, string_at

_ARCHS = {0x0100000C: "aarch64", 0x01000007: "x86_64", 7: "i686"}
_LOADABLE = (mach_o.MH_EXECUTE, mach_o.MH_DYLIB, mach_o.MH_BUNDLE)
_LINK_COMMANDS = (
    mach_o.LC_LOAD_DYLIB,
    mach_o.LC_LOAD_WEAK_DYLIB,
    mach_o.LC_REEXPORT_DYLIB,
    mach_o.LC_LOAD_UPWARD_DYLIB,
    mach_o.LC_LAZY_LOAD_DYLIB,
)
_IDLE_COMMANDS = {
    # For debuggers, or made anew by a repair.
    *(mach_o.LC_UUID, mach_o.LC_SYMTAB, mach_o.LC_DYSYMTAB, mach_o.LC_CODE_SIGNATURE),
    *(mach_o.LC_ID_DYLIB, mach_o.LC_RPATH, *_LINK_COMMANDS),
}
_MACOS, _IOS = 1, 2
_CODE_DIRECTORY = 0xFADE0C02
_SIGNATURE_HASHES = {1: "sha1", 2: "sha256", 3: "sha256", 4: "sha384"}


class _LoadCommand(NamedTuple):
    kind: int
    fields: Any
    data: Any
    """What follows the fields. In the commands that name a path, that path."""

    @property
    def text(self) -> str:
        return _text(self.data)


class _Symbol(NamedTuple):
    name: str
    is_defined: bool
    description: int


class _BuildTarget(NamedTuple):
    """The system that a file was built for."""

    platform: int
    oldest: tuple[int, int]
    sdk: tuple[int, int]


def read(path: Path, holes: Sequence[range] = ()) -> Binary | None:
    with path.open("rb") as file:
        if _is_universal_static_library(Window(file, holes=holes)):
            return None
        try:
            headers = MachO(str(path), allow_unknown_load_commands=True).headers
        except (OSError, TypeError, AssertionError, MemoryError) as error:
            raise DamagedBinaryError("its headers are cut short or invalid") from error
        slices = [
            _Slice(header, Window(file, header.offset, header.size)).binary()
            for header in headers
            if header.header.filetype in _LOADABLE and header.header.cputype in _ARCHS
        ]
    return replace(slices[0], other_slices=tuple(slices[1:])) if slices else None


def acting_parts(path: Path, window: Window) -> Iterator[bytes]:
    """Yield what `contents.code_digest` hashes."""
    with path.open("rb") as file:
        if _is_universal_static_library(window):
            raise DamagedBinaryError("it is no image")
        for header in MachO(str(path), allow_unknown_load_commands=True).headers:
            if header.header.filetype not in _LOADABLE:
                raise DamagedBinaryError("it is no image")
            yield from _Slice(header, Window(file, header.offset, header.size)).acting_parts()


def _is_universal_static_library(window: Window) -> bool:
    if not window.read(0, 8).startswith(b"\xca\xfe\xba\xbe"):
        return False
    first_slice = int.from_bytes(window.read(16, 4))
    return window.read(first_slice, 7) == b"!<arch>"


class _Slice:
    """The part of a file that is for one processor."""

    def __init__(self, header: Any, window: Window) -> None:
        self._header = header.header
        self._window = window
        self._arch = _ARCHS[self._header.cputype]
        self._commands = [_LoadCommand(int(load.cmd), fields, data) for load, fields, data in header.commands]

    def binary(self) -> Binary:
        needs = [_need(command) for command in self._all(*_LINK_COMMANDS)]
        install_names = [command.text for command in self._all(mach_o.LC_ID_DYLIB)]
        symbols = list(self._external_symbols())
        exports = [symbol.name for symbol in symbols if symbol.is_defined]
        targets = list(self._targets())
        macos = next((target for target in targets if target.platform == _MACOS), _BuildTarget(_MACOS, (0, 0), (0, 0)))
        commands = LoadCommands(
            is_dylib=self._header.filetype == mach_o.MH_DYLIB,
            kinds=tuple(command.kind for command in self._commands),
            segments=tuple(self._segments()),
            platforms=tuple(target.platform for target in targets),
            sdk=macos.sdk,
        )
        return Binary(
            format="macho",
            arch=self._arch,
            executable=self._header.filetype == mach_o.MH_EXECUTE,
            extension=any(name.startswith(MODULE_ENTRY_POINTS) for name in exports),
            soname=install_names[-1] if install_names else None,
            needs=tuple(needs),
            search=tuple(command.text for command in self._all(mach_o.LC_RPATH)),
            search_inherited=True,
            imports=tuple(self._import(symbol, needs) for symbol in symbols if not symbol.is_defined),
            read_exports=lambda: exports,
            has_trailer=bool(self._trailer()),
            stale_signature=not self._is_signed_as_required(),
            oldest_macos=macos.oldest,
            load_commands=commands,
        )

    def acting_parts(self) -> Iterator[bytes]:
        yield repr((self._arch, int(self._header.filetype), int(self._header.flags))).encode()
        for command in self._commands:
            fields = command.fields
            if command.kind in (mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64):
                yield from self._sections_of(command)
            elif command.kind in (mach_o.LC_DYLD_INFO, mach_o.LC_DYLD_INFO_ONLY):
                for table in ("rebase", "bind", "weak_bind", "lazy_bind", "export"):
                    yield self._window.read(getattr(fields, f"{table}_off"), getattr(fields, f"{table}_size"))
            elif command.kind in _IDLE_COMMANDS:
                continue
            elif isinstance(fields, mach_o.linkedit_data_command):
                yield self._window.read(fields.dataoff, fields.datasize)
            else:
                yield repr((command.kind, fields.to_str(), command.data)).encode()
        yield repr(sorted(self._external_symbols())).encode()
        yield self._trailer()

    def _sections_of(self, segment: _LoadCommand) -> Iterator[bytes]:
        for section in segment.data if _text(segment.fields.segname) != "__DWARF" else ():
            yield repr((section.sectname, int(section.addr), int(section.size), int(segment.fields.initprot))).encode()
            # A section of zeros has no place in the file.
            yield from self._window.pieces(section.offset, section.size if section.offset else 0)

    def _trailer(self) -> bytes:
        end = max((segment.in_file.stop for segment in self._segments()), default=self._window.size)
        return self._window.read(end, self._window.size - end).rstrip(b"\0")

    def _all(self, *kinds: int) -> list[_LoadCommand]:
        return [command for command in self._commands if command.kind in kinds]

    def _segments(self) -> Iterator[Segment]:
        for command in self._all(mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64):
            fields = command.fields
            self._window.require(fields.fileoff, fields.filesize)
            in_file = range(fields.fileoff, fields.fileoff + fields.filesize)
            in_memory = range(fields.vmaddr, fields.vmaddr + fields.vmsize)
            yield Segment(_text(fields.segname), in_file, in_memory, int(fields.initprot), int(fields.flags))

    def _targets(self) -> Iterator[_BuildTarget]:
        for command in self._commands:
            fields = command.fields
            if command.kind == mach_o.LC_BUILD_VERSION:
                yield _BuildTarget(int(fields.platform), _version(fields.minos), _version(fields.sdk))
            elif command.kind == mach_o.LC_VERSION_MIN_MACOSX:
                yield _BuildTarget(_MACOS, _version(fields.version), _version(fields.sdk or fields.version))
            elif command.kind == mach_o.LC_VERSION_MIN_IPHONEOS:
                yield _BuildTarget(_IOS, _version(fields.version), _version(fields.sdk))

    def _external_symbols(self) -> Iterator[_Symbol]:
        shape = struct.Struct("<IBxH4x" if self._arch == "i686" else "<IBxH8x")
        for command in self._all(mach_o.LC_SYMTAB):
            table = command.fields
            entries = self._window.read(table.symoff, table.nsyms * shape.size)
            strings = self._window.read(table.stroff, table.strsize).decode("latin-1")
            for offset, kind, description in shape.iter_unpack(entries):
                # N_STAB marks debug information, and N_PEXT a symbol that the linker made private.
                if kind & mach_o.N_EXT and not kind & (mach_o.N_STAB | mach_o.N_PEXT):
                    name = string_at(strings, offset).removeprefix("_")
                    yield _Symbol(name, kind & mach_o.N_TYPE != mach_o.N_UNDF, description)

    def _import(self, symbol: _Symbol, needs: Sequence[Need]) -> Import:
        is_weak = bool(symbol.description & mach_o.N_WEAK_REF)
        # In a two-level file the high byte says which library has the symbol. Other values mean any library.
        ordinal = symbol.description >> 8
        if self._header.flags & mach_o.MH_TWOLEVEL and 0 < ordinal <= min(len(needs), mach_o.MAX_LIBRARY_ORDINAL):
            return Import(symbol.name, needs[ordinal - 1].name, weak=is_weak)
        return Import(symbol.name, weak=is_weak)

    def _is_signed_as_required(self) -> bool:
        for command in self._all(mach_o.LC_CODE_SIGNATURE):
            signature = self._window.read(command.fields.dataoff, command.fields.datasize)
            return _signature_holds(self._window, signature)
        # Only Apple's own processors demand a signature.
        return self._arch != "aarch64"


def _need(command: _LoadCommand) -> Need:
    is_weak = command.kind == mach_o.LC_LOAD_WEAK_DYLIB
    return Need(command.text, optional=is_weak, reexported=command.kind == mach_o.LC_REEXPORT_DYLIB)


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")


def _version(packed: int) -> tuple[int, int]:
    return packed >> 16, packed >> 8 & 0xFF


def _signature_holds(window: Window, signature: bytes) -> bool:
    """Whether every page still has the hash that the signature's code directory records."""
    start = _code_directory(signature)
    if start is None:
        return True
    hashes_at, pages, signed_size, hash_size, algorithm, page_bits = struct.unpack_from(
        ">16xI8x2I2BxB", signature, start
    )
    page_size = 1 << page_bits if page_bits else signed_size
    for page in range(pages):
        data = window.read(page * page_size, min(page_size, signed_size - page * page_size))
        digest = hashlib.new(_SIGNATURE_HASHES[algorithm], data).digest()[: hash_size or None]
        if not signature.startswith(digest, start + hashes_at + page * hash_size):
            return False
    return True


def _code_directory(signature: bytes) -> int | None:
    """A signature is a list of blobs. Return where the first code directory starts."""
    (blobs,) = struct.unpack_from(">8xI", signature)
    for index in range(blobs):
        (start,) = struct.unpack_from(">4xI", signature, 12 + 8 * index)
        (magic,) = struct.unpack_from(">I", signature, start)
        if magic == _CODE_DIRECTORY:
            return int(start)
    return None
