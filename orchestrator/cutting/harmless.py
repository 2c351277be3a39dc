"""Which differences between two builds' files cannot change what the installed project does."""

import re
import struct

from orchestrator.binaries.names import base_name
from orchestrator.pycode.reader import code_of
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_header

# What `pip install --target` writes about one installation. It names the Python that ran pip.
_INSTALLERS_RECORDS = ("RECORD", "WHEEL", "INSTALLER", "REQUESTED", "direct_url.json")
# MSVC leaves an import library beside each module. Its name has the Python in it, so no two collide.
_MODULES_IMPORT_LIBRARY = re.compile(r"\.cp3\d+t?-win\w+\.(lib|exp|dll\.a)$")
_AR_MAGIC = b"!<arch>\n"
# A member's name; its date, owner, group and mode, which are skipped; its size; an end mark.
_AR_HEADER = struct.Struct("16s32x10s2x")
# A string comes first, so that the // in a URL starts no comment.
_C_COMMENT = re.compile(rb'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.S)
_HASH_COMMENT = re.compile(rb'("(?:\\.|[^"\\\n])*")|#[^\n]*')
_MONTH = rb"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_TRACES_OF_A_BUILD = (
    rb"(?<![\w./}>)])(?:-[IL])?(?:/|[A-Za-z]:[/\\]+)[\w.+~@-]+[/\\][\w.+~@/\\-]+",  # /tmp/tmp129qz1xa/wheel
    rb"\d{4}[-/]\d\d[-/]\d\d[T_]?",  # 2026-09-11
    rb"(?<!\d)20\d\d[01]\d[0-3]\d(?:[T_-]?\d{4,6})?(?!\d)",  # 20260911
    rb"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?",  # 20:04:59
    rb"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\b",
    rb"\b\d\d? " + _MONTH + rb"\b|\b" + _MONTH + rb" +\d\d?\b",  # 11 Sep, Sep 11
)
_TRACE = re.compile(b"|".join(_TRACES_OF_A_BUILD))


def differs_harmlessly(one: WheelFile, other: WheelFile, wheel: Wheel) -> bool:
    """Whether either version of a file of `wheel` can serve every Python."""
    path = one.path
    if _is_type_stub(path, wheel):
        return True
    if _is_vendored_metadata(path):
        return base_name(path) in _INSTALLERS_RECORDS
    if path.endswith((".a", ".lib")):
        members = _archive_members(one.read())
        return members is not None and members == _archive_members(other.read())
    comment = _comment_syntax(path)
    # Other builds compile against these, so a macro or a flag that differs is a real difference.
    return comment is not None and _without_traces(one, comment) == _without_traces(other, comment)


def is_harmless_extra(path: str, lacking: Wheel) -> bool:
    """Whether a file that another Python's wheel has, and `lacking` has not, can be installed for both."""
    if _is_vendored_metadata(path):
        return not _has_other_version(path, lacking)
    return _is_type_stub(path, lacking) or _MODULES_IMPORT_LIBRARY.search(path) is not None


def _has_other_version(path: str, wheel: Wheel) -> bool:
    """With NAME-1.dist-info beside NAME-2.dist-info, `importlib.metadata` would report either version."""
    release = path.rpartition(".dist-info/")[0]
    name = release.rpartition("-")[0]
    releases = {other.rpartition(".dist-info/")[0] for other in wheel.files if _is_vendored_metadata(other)}
    return any(other.rpartition("-")[0] == name for other in releases - {release})


def _is_type_stub(path: str, wheel: Wheel) -> bool:
    # lazy_loader reads a stub while the program runs, to learn what its package exports.
    return path.endswith(".pyi") and not (
        base_name(path) == "__init__.pyi" and code_of(wheel).uses("attach_stub").is_possible
    )


def _is_vendored_metadata(path: str) -> bool:
    return ".dist-info/" in path


def _comment_syntax(path: str) -> re.Pattern[bytes] | None:
    """Return None unless the file is there for other projects' builds. SWIG's interface files end in .i."""
    if is_header(path) or path.endswith((".i", ".swg")):
        return _C_COMMENT
    return _HASH_COMMENT if path.endswith((".cmake", ".pc", ".la")) else None


def _without_traces(file: WheelFile, comment: re.Pattern[bytes]) -> list[bytes]:
    """Return the file's words, without comments, dates, times and absolute paths."""
    code = comment.sub(lambda found: found[1] or b" ", file.read())
    return _TRACE.sub(b"", code).split()


def _archive_members(data: bytes) -> list[tuple[bytes, bytes]] | None:
    """Return the names and contents in a static library, without their dates. None if it is no sound `ar` file."""
    if not data.startswith(_AR_MAGIC):
        return None
    members = []
    position = len(_AR_MAGIC)
    while position + _AR_HEADER.size <= len(data):
        name, size = _AR_HEADER.unpack_from(data, position)
        if not size.strip().isdigit():
            return None
        start = position + _AR_HEADER.size
        end = start + int(size)
        members.append((name, data[start:end]))
        # Each header starts at an even offset.
        position = end + end % 2
    return members if position >= len(data) else None
