"""Findings about load commands that dyld refuses.

The rules are those of `validSemantics` in dyld's mach_o/Header.cpp. Most apply only to a binary that was built with
a new enough SDK, as mach_o/Policy.cpp says.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

from orchestrator.audit.check.judging import Severities
from orchestrator.audit.linkage.graph import Graph, first_loads
from orchestrator.base.findings import Finding
from orchestrator.base.findings.linkage import NOT_LOADABLE
from orchestrator.formats.binaries.model import Binary, LoadCommands, Segment

_ID_DYLIB, _UUID, _SPLIT_INFO = 0x0D, 0x1B, 0x1E
_REQUIRED = 0x80000000
"""Marks a command without which dyld may not load the file, so that it refuses one that it does not know."""
_KNOWN_REQUIRED = {_REQUIRED | number for number in (0x18, 0x1C, 0x1F, 0x22, 0x23, 0x28, 0x33, 0x34, 0x35)}
_MACOS = 1
_READ, _WRITE, _EXECUTE = 1, 2, 4
_READ_ONLY_AFTER_FIXUPS = 0x10
_MOST_OVERLAPS_TRIED = 64

_CATALINA, _MONTEREY, _SEQUOIA, _TAHOE = (10, 15), (12, 0), (15, 0), (26, 0)
_RELINK = "Link it again with a current linker, and edit it only with install_name_tool."


class Refusal(NamedTuple):
    fault: str
    """Goes on from the file's name."""
    hint: str = _RELINK
    is_certain: bool = True


def dyld_findings(graph: Graph) -> Iterator[Finding]:
    if graph.site.platform.system != "macos":
        return
    severities = Severities(graph)
    for node, load in first_loads(graph.loads).items():
        for refusal in refusals(node.binary):
            verdict = "refuses" if refusal.is_certain else "refuses in a build with a newer SDK"
            message = f"{node.file} {refusal.fault}, which dyld {verdict}."
            severity = severities.of(load.root) if refusal.is_certain else "warning"
            yield node.finding(NOT_LOADABLE, message, refusal.hint, severity=severity)


def refusals(binary: Binary) -> Iterator[Refusal]:
    commands = binary.load_commands
    if commands is None:
        return
    yield from _repeats(binary, commands)
    yield from _identity(binary, commands)
    yield from _segments(binary, commands)
    yield from _permissions(binary, commands)


def _repeated(names: Iterable[str]) -> list[str]:
    return [name for name, times in Counter(names).items() if times > 1]


def _repeats(binary: Binary, commands: LoadCommands) -> Iterator[Refusal]:
    # macOS 15.4 began to refuse this, and not only in new builds.
    for entry in _repeated(binary.search):
        hint = "Remove one with `install_name_tool -delete_rpath`, and sign the file again."
        yield Refusal(f"has a duplicate LC_RPATH, {entry}", hint)
    for name in _repeated(need.name for need in binary.needs):
        yield Refusal(f"links {name} twice", "Link it once.", is_certain=commands.sdk >= _SEQUOIA)


def _identity(binary: Binary, commands: LoadCommands) -> Iterator[Refusal]:
    if commands.platforms and _MACOS not in commands.platforms:
        yield Refusal("was built for another of Apple's systems than macOS", "Build it with the macOS SDK.")
    for kind in commands.kinds:
        if kind & _REQUIRED and kind not in _KNOWN_REQUIRED:
            yield Refusal(f"has the unknown required load command {kind:#x}")
    install_names = commands.kinds.count(_ID_DYLIB)
    if install_names != int(commands.is_dylib):
        what = "a dylib" if commands.is_dylib else "no dylib"
        yield Refusal(f"is {what} and has {install_names} LC_ID_DYLIB commands")
    uuids = commands.kinds.count(_UUID)
    if uuids > 1:
        yield Refusal("has several LC_UUID commands")
    elif not uuids and _applies(binary, commands, _MONTEREY):
        yield Refusal("has no LC_UUID command", "Link it without -no_uuid.")
    if not binary.needs and not binary.executable and commands.sdk >= (15, 4):
        yield Refusal("links no library, not even libSystem", "Link it with -lSystem.")


def _segments(binary: Binary, commands: LoadCommands) -> Iterator[Refusal]:
    segments = commands.segments
    for one, other in combinations(segments[:_MOST_OVERLAPS_TRIED], 2):
        if _overlap(one.in_file, other.in_file) or _overlap(one.in_memory, other.in_memory):
            yield Refusal(f"has segments {one.name} and {other.name} that overlap")
    for segment in segments:
        is_mapped = segment.in_memory or segment.protection
        if is_mapped and _length(segment.in_file) > _length(segment.in_memory):
            yield Refusal(f"has a segment {segment.name} that is larger in the file than in memory")
    if _applies(binary, commands, _CATALINA):
        # dyld does not compare the last segment with the one before it.
        for earlier, later in pairwise(segments[:-1]):
            if _is_out_of_order(earlier, later):
                yield Refusal(f"has its segment {later.name} out of order")


def _permissions(binary: Binary, commands: LoadCommands) -> Iterator[Refusal]:
    for segment in commands.segments:
        if segment.name == "__TEXT" and segment.protection != _READ | _EXECUTE and commands.sdk >= _CATALINA:
            yield Refusal("has a __TEXT segment whose permissions are not r-x")
        if segment.name == "__LINKEDIT" and segment.protection != _READ and _applies(binary, commands, (10, 11)):
            yield Refusal("has a __LINKEDIT segment whose permissions are not r--")
        if commands.sdk < _TAHOE:
            continue
        if segment.name in ("__DATA", "__DATA_CONST") and segment.protection != _READ | _WRITE:
            yield Refusal(f"has a {segment.name} segment whose permissions are not rw-")
        # A dylib that was linked as if for the system's shared cache is let off.
        is_for_cache = commands.is_dylib and _SPLIT_INFO in commands.kinds
        if segment.name == "__DATA_CONST" and not segment.flags & _READ_ONLY_AFTER_FIXUPS and not is_for_cache:
            yield Refusal("has a __DATA_CONST segment without the SG_READ_ONLY flag")


def _applies(binary: Binary, commands: LoadCommands, first_sdk: tuple[int, int]) -> bool:
    """Whether a rule that libraries have had to follow since `first_sdk` holds. Programs came under them later."""
    return commands.sdk >= (_TAHOE if binary.executable else first_sdk)


def _length(span: range) -> int:
    """`len` fails on a range of 2**63 or more, which a damaged file can give."""
    return span.stop - span.start


def _overlap(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def _is_out_of_order(earlier: Segment, later: Segment) -> bool:
    is_back_in_file = bool(later.in_file) and later.in_file.start < earlier.in_file.start
    is_back_in_memory = bool(later.in_memory) and later.in_memory.start < earlier.in_memory.start
    return is_back_in_file or is_back_in_memory
