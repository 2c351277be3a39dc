"""Reading a binary's contents: the constant data that holds its strings, and the code that makes it what it is."""

import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from orchestrator.formats.binaries import sniff
from orchestrator.formats.binaries.elf_file import Section, SectionFlag, SectionKind, read_sections
from orchestrator.formats.binaries.window import Window

_CHUNK = 4 << 20


def constant_data(path: Path) -> Iterator[bytes]:
    """Yield an ELF file's data in pieces, without its code. Of any other binary, yield all."""
    with path.open("rb") as file:
        for section in _loaded_sections(file):
            if not section.flags & SectionFlag.EXECUTABLE:
                yield from _pieces(file, section)


def content_digest(path: Path) -> bytes:
    """Hash an ELF file's code and data, which two builds of one source share. Of any other binary, hash all."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for section in _loaded_sections(file):
            for piece in _pieces(file, section):
                digest.update(piece)
    return digest.digest()


def _loaded_sections(file: BinaryIO) -> list[Section]:
    """Notes, symbol tables and debug information are not among them."""
    window = Window(file)
    sections = read_sections(window) if sniff(window.read(0, min(window.size, 8))) == "elf" else []
    loaded = [section for section in sections if section.kind == SectionKind.PROGBITS and section.is_loaded]
    return loaded or [Section(size=window.size)]


def _pieces(file: BinaryIO, section: Section) -> Iterator[bytes]:
    file.seek(section.offset)
    left = section.size
    while left and (piece := file.read(min(left, _CHUNK))):
        left -= len(piece)
        yield piece
