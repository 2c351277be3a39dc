"""The kinds of program in a build. One that is not known counts as a generator, whose every read matters."""

import os
import re
from enum import Enum, IntEnum, auto
from functools import cache


class ToolKind(Enum):
    COMPILER = auto()
    """Or a linker."""
    ASSEMBLER = auto()
    CCACHE = auto()
    COPIER = auto()
    GIT = auto()
    OTHER = auto()

    @property
    def is_compiler(self) -> bool:
        return self in (ToolKind.COMPILER, ToolKind.ASSEMBLER, ToolKind.CCACHE)


class Stage(IntEnum):
    """What a process runs under. Its children inherit it."""

    SCRIPT = 0
    """The project's own script, such as setup.py."""
    CONFIGURING = 1
    BUILD_TOOL = 2


# A name may have a target before it and a version after it, as x86_64-linux-gnu-gcc-12 has.
_NAMES = {
    ToolKind.ASSEMBLER: r"([\w.]+-)*(as|nasm|yasm)",
    ToolKind.COMPILER: r"([\w.]+-)*(cc|c\+\+|gcc|g\+\+|cpp|clang|clang\+\+|gfortran|ld(\.\w+)?|lld|mold)(-[\d.]+)?"
    r"|cc1\w*|f951|collect2|lto1|lto-wrapper|nvcc|cicc|cudafe\+\+|ptxas|fatbinary|nvlink|hipcc",
    ToolKind.COPIER: r"cp|install|mv|ln|rsync|tar|zip",
    ToolKind.GIT: r"git",
}
_STAGES = {Stage.BUILD_TOOL: ("ninja", "ninja-build", "samu", "make", "gmake"), Stage.CONFIGURING: ("cmake", "meson")}
REMOTE_RUNNERS = ("sccache", "distcc", "icecc", "gomacc", "rewrapper", "bazel", "docker", "podman", "ssh")
"""These have a server or another machine do the work."""


@cache
def kind_of(program: str) -> ToolKind:
    # A link named gcc may lead to ccache.
    if os.path.basename(os.path.realpath(program)) == "ccache":
        return ToolKind.CCACHE
    name = os.path.basename(program)
    return next((kind for kind, pattern in _NAMES.items() if re.fullmatch(pattern, name)), ToolKind.OTHER)


def stage_of(program: str) -> Stage:
    return next((stage for stage, names in _STAGES.items() if os.path.basename(program) in names), Stage.SCRIPT)


def is_remote_runner(program: str) -> bool:
    return not {os.path.basename(program), os.path.basename(os.path.realpath(program))}.isdisjoint(REMOTE_RUNNERS)
