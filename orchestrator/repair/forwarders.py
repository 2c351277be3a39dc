"""A library that Python opens by path stays findable: a tiny ELF file in its old place needs the real one.

dlsym and RTLD_GLOBAL both reach through to a library's dependencies.
"""

import struct

from orchestrator.binaries import read_binary
from orchestrator.binaries.names import base_name
from orchestrator.linkage.sources import PythonSources
from orchestrator.repair.job import RepairJob
from orchestrator.system.files import new_folder
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.links import LinkGraph
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import top_of
from orchestrator.wheels.paths import folder_of, search_entry

_HEADER, _SEGMENT, _PAGE = 64, 56, 1 << 16
_LOAD, _DYNAMIC, _STACK, _READ_WRITE = 1, 2, 0x6474E551, 6
_NEEDED, _HASH, _STRTAB, _SYMTAB, _STRSZ, _SYMENT, _RUNPATH = 1, 4, 5, 6, 10, 11, 29


def add_forwarders(thin: Wheel, native: Wheel, job: RepairJob) -> Wheel:
    assert native.manifest
    sources = PythonSources(thin, skip=[patch.file for patch in job.recipe.patches])
    providers = LinkGraph({**native.binaries, **thin.binaries})
    linked = set(providers.reachable(thin.binaries))
    files = dict(thin.files)
    for old, new in native.manifest.moved.items():
        binary = native.binaries[new]
        if binary.format != "elf" or binary.executable or old in files or top_of(old) in (native.manifest.package, old):
            continue
        # A linked library's stem, such as "torch", is too common a word to go by.
        if old.endswith(".so") and sources.opening(old) and (new not in linked or sources.naming(base_name(old))):
            model = native.files[new].read()[:_HEADER]
            if model[4:6] == b"\2\1":  # 64-bit, little-endian
                path = new_folder(job.scratch) / base_name(old)
                path.write_bytes(_forwarder(model, base_name(new), search_entry(binary, old, folder_of(new))))
                files[old] = WheelFile.from_disk(old, path, 0o755, read_binary(path, "elf"))
    return thin.with_files(files.values())


def _forwarder(model: bytes, needed: str, search: str) -> bytes:
    """A shared object with no code and no symbols. `model` is the header of the library that it stands for."""
    strings = b"\0" + needed.encode() + b"\0" + search.encode() + b"\0"
    dynamic_at = _HEADER + 3 * _SEGMENT
    symbols_at = dynamic_at + 8 * 16
    hash_at, strings_at = symbols_at + 24, symbols_at + 40
    size = strings_at + len(strings)
    tags = [_NEEDED, 1, _RUNPATH, len(needed.encode()) + 2, _HASH, hash_at, _STRTAB, strings_at]
    tags += [_SYMTAB, symbols_at, _STRSZ, len(strings), _SYMENT, 24, 0, 0]
    segments = [(_LOAD, 0, size, _PAGE), (_DYNAMIC, dynamic_at, 8 * 16, 8), (_STACK, 0, 0, 16)]
    return b"".join(
        [
            model[:24] + struct.pack("<3Q", 0, _HEADER, 0) + model[48:52],
            struct.pack("<6H", _HEADER, _SEGMENT, len(segments), 64, 0, 0),
            *(struct.pack("<2I6Q", kind, _READ_WRITE, at, at, at, n, n, align) for kind, at, n, align in segments),
            struct.pack("<16Q", *tags),
            bytes(24) + struct.pack("<4I", 1, 1, 0, 0) + strings,
        ]
    )
