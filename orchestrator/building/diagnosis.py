"""Picking the first real error from a build's log, and naming its cause when it is of a known kind."""

import re
import shutil
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

_CONTEXT = 6
_WIDEST = 240
_ERROR = re.compile(
    r"(^|[\s:])(fatal )?error( [A-Z]+\d+)?:|^CMake Error|undefined (reference|symbol)|cannot find -l|^ninja: error"
    r"|No space left on device|Disk quota exceeded|^Killed|: Killed"
    r"|^[\w.]*(Error|Exception): |^ERROR\b|: \*\*\* No rule"
)
# These only say that something before them failed.
_ECHO = re.compile(r"CalledProcessError|error: command .* failed|ld returned|linker command failed|subcommand failed")
_NEXT_TOPIC = re.compile(r"\[|FAILED|Traceback|-- |ninja:|g?make")
_OUT_OF_MEMORY = (
    "The compiler was killed, most likely for lack of memory. Lower MAX_JOBS and CMAKE_BUILD_PARALLEL_LEVEL."
)
_FULL_DISK = r"No space left on device|Disk quota exceeded"
_FULL_DISK_HINT = "The disk is full. Free space; `split-build cache prune` frees ours."
_AS_GOOD_AS_FULL = 1 << 20
# Each is a pattern, and the hint for an error that matches it.
_KINDS = [
    (_FULL_DISK, _FULL_DISK_HINT),
    (
        r"Killed signal terminated|: Killed|^Killed|virtual memory exhausted|out of memory|out of heap space",
        _OUT_OF_MEMORY,
    ),
    (
        r"""["'](?P<name>\w+)["']:? (macro )?(redefined|redefinition)""",
        "The macro {name} is defined twice. Put `#undef {name}` (no parameter list) before your definition; "
        "`split-build headers` finds every such clash.",
    ),
    (
        r"(dependency target|non-existent target|No target|for target|links to(?: target)?:?)"
        r'\s+"?(?P<name>[\w:.+-]+?)"?'
        r"(\s+of target|\s+which is not built|\.?\s*$|\s+but the target)",
        "The CMake target {name} is not built in this phase. An option that needs it is on: "
        "turn it off here, and give it a rule under [options].",
    ),
    (
        r"(?P<name>\w+)-NOTFOUND|set to NOTFOUND|(?:cannot find|unable to find library) -l(?P<lib>\S+?):?\s"
        r"|Could not find (?P<found>\w+) using",
        "A library was not found{of_name}. If it is a native one, the build must look in the folder that "
        "`build.library-variable` names, or the recipe must set `python.copy-libraries`.",
    ),
    (
        r"undefined (reference to|symbol:) .*(__cxx11|abi:cxx11|std::string|std::basic_string)",
        "An undefined reference with a std::string in it usually means an ABI mismatch: "
        "build both phases with the same -D_GLIBCXX_USE_CXX11_ABI.",
    ),
    (
        r"(No such file or directory|does not exist).*\.\./|\.\./.*(No such file or directory|does not exist)",
        "Builds run in a mirror of SOURCE alone. If this path lies outside it, link it into SOURCE.",
    ),
    (
        r"No such file or directory|does not exist|Cannot find source file|[Ss]ubproject .*(not|no) ",
        "Builds do not see files that git ignores. If one is missing here, name it in `project.include`.",
    ),
]
_KILLED = (-9, 137)


@dataclass(frozen=True)
class Diagnosis:
    lines: str
    hint: str | None


def diagnose(log: Path, status: int, tree: Path, source: Path) -> Diagnosis:
    """Explain the failure of the last command in `log`, which ran in `tree`, a mirror of `source`."""
    text = re.sub(r"\x1b\[[0-9;]*[mK]", "", log.read_text("utf-8", "replace"))
    # Earlier commands succeeded, whatever they printed.
    lines = [line for line in re.split(r"(?m)^\$ .*$", text)[-1].splitlines() if line.strip()]
    shown = _first_error(lines) or lines[-_CONTEXT:]
    hint = _hint("\n".join(shown)) or (_OUT_OF_MEMORY if status in _KILLED else None)
    if shutil.disk_usage(tree).free < _AS_GOOD_AS_FULL:
        # CMake writes half a file without a word, and fails later on reading it.
        hint = _FULL_DISK_HINT
    shown = [f"  {_in_source(line, tree, source)[:_WIDEST]}" for line in shown]
    return Diagnosis("\n".join(shown) or f"  exit status {status}", hint)


def _first_error(lines: list[str]) -> list[str]:
    errors = [at for at, line in enumerate(lines) if _is_real_error(line)]
    # Whatever complains first on a full disk, such as CMake's test of the compiler, is not the cause.
    full_disk = [at for at, line in enumerate(lines) if re.search(_FULL_DISK, line)]
    if not errors and not full_disk:
        return []
    start = (full_disk or errors)[0]
    context = takewhile(lambda line: not _NEXT_TOPIC.match(line), lines[start + 1 : start + _CONTEXT])
    return [lines[start], *context]


def _in_source(line: str, tree: Path, source: Path) -> str:
    """An edit to the mirror's copy of a file would be lost, so name the original."""

    def original(found: re.Match[str]) -> str:
        return str(source / found[1]) if (source / found[1]).is_file() else found[0]

    return re.sub(rf"{re.escape(str(tree))}/([^\s:\"'()]+)", original, line)


def _is_real_error(line: str) -> bool:
    found = _ERROR.search(line)
    return found is not None and not _ECHO.search(line) and "warning" not in line[: found.start()].lower()


def _hint(error: str) -> str | None:
    # CMake wraps its messages.
    for pattern, hint in _KINDS:
        if found := re.search(pattern, re.sub(r"\n +", " ", error) + "\n", re.M):
            name = next(filter(None, found.groupdict().values()), "")
            return hint.format(name=name, of_name=f" ({name})" if name else "")
    return None
