"""The one rule for when a file of one build may stand in for that of another.

Two files are the same only if their bytes are, apart from what cannot act: a build id, a linker's time stamp, debug
information, and a comment in a header or a CMake file. A date or a path in a string can act.
"""

import re
from collections import Counter
from collections.abc import Mapping

from orchestrator.base.files import scratch_folder
from orchestrator.formats.binaries import static_library
from orchestrator.formats.binaries.contents import code_digest
from orchestrator.formats.binaries.model import Binary
from orchestrator.formats.binaries.names import base_name, common_name
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import is_header
from orchestrator.formats.wheels.paths import is_machine_path

# In each, the group `kept` comes first, so that the // in a URL starts no comment.
_C_GAPS = re.compile(
    rb"""(?P<kept> R"(?P<mark>[^\s()\\]*)\( .*? \)(?P=mark)" | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])'
                 | include\s*<[^>\n]*> | \\\r?\n )
       | (?: \s | //(?:\\\r?\n|[^\n])* | /\*.*?\*/ )+""",
    re.S | re.X,
)
_CMAKE_GAPS = re.compile(
    rb"""(?P<kept> \[(?P<mark>=*)\[ .*? \](?P=mark)\] | "(?:\\.|[^"\\])*" | \\. )
       | (?: \s | \#\[(?P<level>=*)\[ .*? \](?P=level)\] | \#[^\n]* )+""",
    re.S | re.X,
)
_BLOCK_COMMENT = re.compile(rb"//[^\n]*|/\*.*?\*/", re.S)
_CODE_DIGESTS: dict[str, bytes] = {}
"""By the digest of the whole file, because each layout that is tried asks again."""


def are_same(ours: WheelFile, theirs: WheelFile, renames: Mapping[str, str] | None = None) -> bool:
    """`renames` maps the names of their bundled libraries to ours."""
    if ours.digest == theirs.digest:
        return True
    if ours.binary and theirs.binary:
        is_linked_alike = _links_of(ours.binary, {}) == _links_of(theirs.binary, renames or {})
        return is_linked_alike and have_same_code(ours, theirs)
    if ours.path.endswith((*static_library.SUFFIXES, ".o")):
        return have_same_code(ours, theirs)
    gaps = _C_GAPS if is_header(ours.path) else _CMAKE_GAPS if ours.path.endswith(".cmake") else None
    return gaps is not None and _without_comments(ours, gaps) == _without_comments(theirs, gaps)


def have_same_code(one: WheelFile, other: WheelFile) -> bool:
    """Whether two binaries are the same but for their names and search paths, which installing and repairing edit."""
    return one.digest == other.digest or code_of_binary(one) == code_of_binary(other)


def code_of_binary(file: WheelFile) -> bytes:
    if file.digest not in _CODE_DIGESTS:
        with scratch_folder() as scratch:
            _CODE_DIGESTS[file.digest] = code_digest(file.unpacked or file.extract(scratch / "binary"))
    return _CODE_DIGESTS[file.digest]


def _links_of(binary: Binary, renames: Mapping[str, str]) -> list[object]:
    """A folder of the build machine is not on the user's."""
    facts: list[object] = []
    for part in binary.slices:
        facts.append([need._replace(name=renames.get(need.name, need.name)) for need in part.needs])
        facts.append(renames.get(base_name(part.soname or ""), base_name(part.soname or "")))
        facts.append([(entry, part.search_inherited) for entry in part.search if not is_machine_path(entry)])
    return facts


def _without_comments(file: WheelFile, gaps: re.Pattern[bytes]) -> bytes:
    def shortened(found: re.Match[bytes]) -> bytes:
        # The end of a line ends a macro, unless it lies inside a comment.
        return found["kept"] or (b"\n" if b"\n" in _BLOCK_COMMENT.sub(b"", found[0]) else b" ")

    return gaps.sub(shortened, file.read()).strip()


def counterparts(ours: Wheel, theirs: Wheel) -> dict[str, str]:
    """Map each of their paths to the one of ours that has the same common name, where that is beyond doubt.

    A bundling tool names a library after a hash of all its bytes, the build id's too. setuptools gives Python's suffix
    to all that it links.
    """
    only_ours = [path for path in ours.binaries if path not in theirs.files]
    only_theirs = [path for path in theirs.binaries if path not in ours.files]
    # A wheel may bundle two builds of one library, as SciPy does with libgfortran.
    our_counts, their_counts = Counter(map(common_name, only_ours)), Counter(map(common_name, only_theirs))
    by_name = {common_name(path): path for path in only_ours}
    certain = [path for path in only_theirs if our_counts[common_name(path)] == their_counts[common_name(path)] == 1]
    return {path: by_name[common_name(path)] for path in certain}


def library_renames(ours: Wheel, theirs: Wheel) -> dict[str, str]:
    """Map the names of their bundled libraries to those that we have for them."""
    return {base_name(old): base_name(new) for old, new in counterparts(ours, theirs).items()}
