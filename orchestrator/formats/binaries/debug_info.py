"""Taking debug information out of an ELF file, into a file of its own that debuggers find by the build id.

strip and objcopy lay a file out anew, which breaks some that patchelf has edited, and each knows only one processor.
Here no byte that is loaded changes, except for the offsets in the headers. Every section keeps its number.
"""

import hashlib
import io
import mmap
import struct
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from orchestrator.formats.binaries import sniff, static_library
from orchestrator.formats.binaries.elf_file import (
    OBJECT_FILE,
    ElfFile,
    Section,
    SectionFlag,
    SectionKind,
    SegmentKind,
    read_header,
    read_sections,
    section_shape,
)
from orchestrator.formats.binaries.window import Window

_DEBUG_PREFIXES = (b".debug", b".zdebug", b".rela.debug", b".rel.debug", b".gdb_index", b".stab")
_BUILD_ID_SECTION = b".note.gnu.build-id"
_BUILD_ID_KIND, _NOTE_HEADER_SIZE = 3, 16
_LEAST_ALIGNMENT = 64
_CHUNK = 4 << 20


def _is_debug(section: Section) -> bool:
    return section.name.startswith(_DEBUG_PREFIXES) and not section.is_loaded and section.kind != SectionKind.NOBITS


def debug_size(sections: Iterable[Section]) -> int:
    return sum(section.size for section in sections if b"debug_" in section.name)


def is_for_debuggers(section: Section) -> bool:
    return _is_debug(section) or section.name in (_BUILD_ID_SECTION, b".gnu_debuglink", b".gnu_debugdata")


def stripped_objects(data: bytes) -> bytes:
    """Return an ELF object, or a static library of such, without debug information. Any other file stays as it is."""
    members = static_library.members_of(data)
    if members is None:
        return _stripped_object(data)
    stripped = [member._replace(contents=_stripped_object(member.contents)) for member in members]
    return data if stripped == members else static_library.archive_of(stripped)


def _stripped_object(data: bytes) -> bytes:
    """The debug sections become empty. They stay in the table, because symbols name sections by their numbers."""
    window = Window(io.BytesIO(data))
    sections = read_sections(window) if sniff(window.head) == "elf" else []
    if not any(_is_debug(section) and section.size for section in sections):
        return data
    header, encoding = read_header(window)
    shape = section_shape(encoding)
    table_end = header.sections_at + len(sections) * shape.size
    ends = [section.offset + section.size for section in sections if section.kind != SectionKind.NOBITS]
    if header.kind != OBJECT_FILE or max(table_end, *ends) != len(data):
        return data
    out = io.BytesIO()
    out.write(data[: 64 if encoding.is_wide else 52])
    rows = []
    for (name_at, *_), section in zip(shape.iter_unpack(data[header.sections_at : table_end]), sections, strict=True):
        kept = (
            section._replace(size=0, flags=section.flags & ~SectionFlag.COMPRESSED.value)
            if _is_debug(section)
            else section
        )
        _pad(out, min(kept.alignment, _LEAST_ALIGNMENT))
        rows.append(shape.pack(name_at, *kept._replace(offset=out.tell() if kept.kind else 0)[1:]))
        if kept.kind != SectionKind.NOBITS:
            out.write(data[kept.offset : kept.offset + kept.size])
    _pad(out, 8)
    sections_at = out.tell()
    out.writelines(rows)
    out.seek(40 if encoding.is_wide else 32)
    out.write(encoding.shape("Q", "I").pack(sections_at))
    return out.getvalue()


def separate_debug_info(source: Path, stripped: Path, debug: Path) -> str | None:
    """Write both files and return their build id. Return None, and write nothing, if there is no debug information."""
    with source.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as data:
        window = Window(stream)
        elf = _Rewriter(ElfFile(window, *read_header(window)), data)
        if not any(_is_debug(section) for section in elf.sections):
            return None
        with stripped.open("wb") as out:
            elf.write_stripped(out)
        with debug.open("wb") as out:
            elf.write_debug(out)
        return elf.build_id.hex()


class _Rewriter:
    def __init__(self, file: ElfFile, data: mmap.mmap) -> None:
        self._file, self._data = file, data
        self._section_shape = section_shape(file.encoding)
        # Where the header has the offsets of the two tables, the number of sections, and that of the names' section.
        self._tables_shape = file.encoding.shape("2Q", "2I")
        self._tables_at, self._counts_at = (32, 60) if file.encoding.is_wide else (28, 48)
        self._names_number = file.header.names_section
        self.sections = read_sections(file.window)
        note = next((section for section in self.sections if section.name == _BUILD_ID_SECTION), None)
        self._has_build_id = note is not None
        self._own_id = data[note.offset + _NOTE_HEADER_SIZE : note.offset + note.size] if note else b""

    @property
    def build_id(self) -> bytes:
        self._own_id = self._own_id or hashlib.sha1(self._data, usedforsecurity=False).digest()
        return self._own_id

    def write_stripped(self, out: BinaryIO) -> None:
        holes = list(self._holes())
        cuts = [(hole, self._removable(hole)) for hole in holes]

        def moved(offset: int) -> int:
            return offset - sum(size for hole, size in cuts if hole.stop <= offset)

        position = 0
        for hole, removed in cuts:
            self._copy(range(position, hole.start), out)
            out.write(bytes(len(hole) - removed))
            position = hole.stop
        self._copy(range(position, len(self._data)), out)
        kept = [Section() if _is_debug(one) else one._replace(offset=moved(one.offset)) for one in self.sections]
        segments_at = moved(self._file.header.segments_at)
        self._finish(out, kept, segments_at)
        self._write_offsets(out, segments_at, [moved(segment.offset) for segment in self._file.segments])

    def write_debug(self, out: BinaryIO) -> None:
        """A debugger needs the addresses of the loaded sections, and takes their contents from the other file."""
        header = self._file.header
        out.write(self._data[: self._counts_at + 4])
        segments_at = out.tell()
        self._copy(range(header.segments_at, header.segments_at + header.segments * header.segment_size), out)
        sections = []
        for section in self.sections:
            _pad(out, min(section.alignment, _LEAST_ALIGNMENT))
            is_in_file = section.kind not in (SectionKind.NULL, SectionKind.NOBITS)
            has_contents = section.kind == SectionKind.NOTE or (is_in_file and not section.is_loaded)
            kind = section.kind if has_contents or not section.kind else SectionKind.NOBITS
            sections.append(section._replace(kind=kind, offset=out.tell() if section.kind else 0))
            self._copy(range(section.offset, section.offset + section.size * has_contents), out)
        self._finish(out, sections, segments_at)
        self._write_offsets(out, segments_at, [0] * header.segments, sizes_too=True)

    def _holes(self) -> Iterator[range]:
        """Yield each run of bytes that the stripped file does not need. The old table and names are written anew."""
        header, names = self._file.header, self.sections[self._names_number]
        unneeded = [range(one.offset, one.offset + one.size) for one in self.sections if _is_debug(one)]
        unneeded.append(range(header.sections_at, header.sections_at + header.sections * header.section_size))
        if not any(section.link == self._names_number for section in self.sections):
            unneeded.append(range(names.offset, names.offset + names.size))
        run, *others = sorted(unneeded, key=lambda hole: hole.start)
        for hole in others:
            if hole.start - run.stop < _LEAST_ALIGNMENT and not self._is_used(range(run.stop, hole.start)):
                run = range(run.start, max(run.stop, hole.stop))
            else:
                yield run
                run = hole
        yield run

    def _is_used(self, gap: range) -> bool:
        return any(one.offset in gap for one in self.sections if one.size and not _is_debug(one))

    def _removable(self, hole: range) -> int:
        """Return how much of a hole can go. A later segment has to keep its place within a page."""
        segments = self._file.segments
        if any(one.size and one.offset < hole.stop and hole.start < one.offset + one.size for one in segments):
            return 0
        # Older kernels find a program's headers by their offset, and patchelf may have put those last.
        if self._file.header.segments_at >= hole.stop and self._file.segment(SegmentKind.INTERP):
            return 0
        alignment = max([_LEAST_ALIGNMENT, *(one.alignment for one in self._file.loads if one.offset >= hole.stop)])
        return len(hole) - len(hole) % alignment

    def _finish(self, out: BinaryIO, sections: Sequence[Section], segments_at: int) -> None:
        """Append the build id if the file had none, the sections' names and their table."""
        order, sections = self._file.encoding.order, list(sections)
        if not self._has_build_id:
            _pad(out, 4)
            note = struct.pack(f"{order}3I4s", 4, len(self.build_id), _BUILD_ID_KIND, b"GNU") + self.build_id
            sections.append(
                Section(_BUILD_ID_SECTION, SectionKind.NOTE, offset=out.tell(), size=len(note), alignment=4)
            )
            out.write(note)
        own_names = sections[self._names_number]
        # Some linkers keep the symbols' names in the same section, which must then stay as it is.
        is_shared = any(section.link == self._names_number for section in sections)
        names_number = len(sections) if is_shared else self._names_number
        sections += [own_names] * is_shared
        names = b"".join(section.name + b"\0" for section in sections)
        sections[names_number] = own_names._replace(offset=out.tell(), size=len(names))
        out.write(names)
        _pad(out, 8)
        sections_at, name_at = out.tell(), 0
        for section in sections:
            out.write(self._section_shape.pack(name_at if section.name else 0, *section[1:]))
            name_at += len(section.name) + 1
        out.seek(self._tables_at)
        out.write(self._tables_shape.pack(segments_at, sections_at))
        out.seek(self._counts_at)
        out.write(struct.pack(f"{order}2H", len(sections), names_number))

    def _write_offsets(self, out: BinaryIO, table_at: int, offsets: Sequence[int], sizes_too: bool = False) -> None:
        """Set each segment's offset in the file. With `sizes_too`, its size there becomes 0."""
        word = self._file.encoding.shape("Q", "I")
        for number, offset in enumerate(offsets):
            entry_at = table_at + number * self._file.header.segment_size
            out.seek(entry_at + word.size)
            out.write(word.pack(offset))
            if sizes_too:
                out.seek(entry_at + 4 * word.size)
                out.write(word.pack(0))

    def _copy(self, span: range, out: BinaryIO) -> None:
        for start in range(span.start, span.stop, _CHUNK):
            out.write(self._data[start : min(start + _CHUNK, span.stop)])


def _pad(out: BinaryIO, alignment: int) -> None:
    out.write(bytes(-out.tell() % max(alignment, 1)))
