"""What a traced build used outside its source, less the noise that would differ between two like machines."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from orchestrator.build.freshness.system_state import SystemProbe, SystemState, changed_since
from orchestrator.build.freshness.trace import Trace

_NOISE = re.compile(
    r"/(proc|sys|run|var/run|var/lib/sss)(/|$)|/dev(?!/shm/)(/|$)"
    # Users, names on the network, the clock, the language, and what tells one machine from another.
    r"|/etc/(passwd|group|shadow|login\.defs|nsswitch\.conf|host\w*|host\.conf|resolv\.conf|gai\.conf|machine-id)$"
    r"|/etc/(localtime|timezone|locale\.alias|ld\.so\.cache|mtab|fstab|mime\.types)$|/etc/(ssl|pki|selinux)/"
    r"|.*/(share/(locale|zoneinfo|terminfo)|lib(64)?/(locale|terminfo)|gconv)(/|$)"
)
# The interpreter has its own place in a key, and a native wheel does not depend on which Python ran its build.
_PYTHONS_OWN = re.compile(
    r"/lib(64)?/python3[\d.t]*(/|$)|/(bin/(python|pypy)[\d.t]*|libpython3[^/]*|python3\d+t?\.zip|pyvenv\.cfg)$"
)
_PACKAGES = re.compile(r"/(site|dist)-packages(/|$)")
# Every start of Python, or of setuptools, reads these of all that is installed. That includes our own wheels.
_ABOUT_INSTALLING = re.compile(r"\.(dist|egg)-info(/|$)|\.(pth|start)$|/(__editable__|_\w+_split_|_split_build_)[^/]*$")
_CCACHES_OWN = re.compile(r"/\.?ccache(-tmp|\.conf)?(/|$)|/[0-9a-f]/[0-9a-f](/[^/]+)*$|/[0-9a-f](/stats)?$")


@dataclass(frozen=True)
class SystemTrace:
    trace: Trace
    ours: Sequence[Path]
    """The tree, and the cache with its environments."""
    probe: SystemProbe
    started_ns: int

    def state(self) -> SystemState:
        trace = self.trace
        # The program in front of the compilers is a Python too.
        by_compilers = {path for path in self._outside(trace.compiled) if not _is_only_pythons(path)}
        by_compilers |= {path for path in self._outside(trace.seen_by_ccache) if not _CCACHES_OWN.search(path)}
        run = self._outside(trace.run)
        run |= self._outside(filter(None, map(_interpreter_of, trace.run)))
        by_others = self._outside([*(read.path for read in trace.reads), *(old for old, _ in trace.moves)]) | run
        # A file that is gone again was a temporary one.
        read = set(filter(os.path.isfile, by_compilers | set(filter(self._is_tools_input, by_others))))
        # One that the build itself has changed, such as a lock or a tool's own database, is no input.
        read -= set(changed_since(read & trace.updated, self.started_ns))
        programs = {name for path in run & read if (name := self._name_on_path(path))}
        files = {path for path in read if not (path in run and self._name_on_path(path))}
        looked_at = {path for path in self._outside(trace.looked_at) if self._is_tools_question(path)} - read
        on_path = {path for path in looked_at if os.path.dirname(path) in self._path_folders}
        listed = [path for path in self._outside(trace.listed) if self._is_tools_question(path)]
        return self.probe.state_of(files, programs, ()) | self.probe.state_of_places(
            sought={
                _outermost_absent(path) for path in self._outside(trace.sought) - read if not _is_only_pythons(path)
            },
            noticed=set(map(_outermost_absent, looked_at - on_path)),
            listed={path for path in listed if path not in self._path_folders and os.path.isdir(path)},
            # By name, so that another PATH is no change unless it leads to other programs.
            names=set(map(os.path.basename, on_path)),
        )

    def _outside(self, paths: Iterable[str]) -> set[str]:
        return {_plain(path) for path in set(paths) if not self._is_ours_or_noise(os.path.normpath(path))}

    def _is_ours_or_noise(self, path: str) -> bool:
        if f"{path}/".startswith(self._our_prefixes) or _NOISE.match(path) or path in self._around_us:
            return True
        if path in self.trace.written or not self.trace.made_folders.isdisjoint(_lineage(path)):
            return True
        # Programs try names in the temporary folder until one is free.
        return os.path.dirname(path) in self._temporary_folders and not os.path.exists(path)

    def _is_tools_input(self, path: str) -> bool:
        """Whether a file counts that a program other than a compiler read."""
        if _PACKAGES.search(path):
            return not _ABOUT_INSTALLING.search(path)
        return not _PYTHONS_OWN.search(path) and not f"{path}/".startswith(self._tools_caches)

    def _is_tools_question(self, path: str) -> bool:
        """Whether it counts that such a program looked at a path. Installing any package would change site-packages."""
        return not _PACKAGES.search(path) and self._is_tools_input(path)

    def _name_on_path(self, program: str) -> str | None:
        name = os.path.basename(program)
        found = shutil.which(name, path=self.probe.env.get("PATH"))
        return name if found and os.path.realpath(found) == os.path.realpath(program) else None

    @cached_property
    def _path_folders(self) -> set[str]:
        return set(map(os.path.normpath, os.get_exec_path(self.probe.env)))

    @cached_property
    def _our_prefixes(self) -> tuple[str, ...]:
        return tuple(os.path.join(folder, "") for folder in self.ours)

    @cached_property
    def _temporary_folders(self) -> set[str]:
        return {
            "/tmp",
            "/var/tmp",
            "/usr/tmp",
            tempfile.gettempdir(),
            os.path.normpath(self.probe.env.get("TMPDIR", "/tmp")),
        }

    @cached_property
    def _around_us(self) -> set[str]:
        """The folders that hold ours, the home folder and the temporary ones. Their contents come and go."""
        starts = [*map(str, self.ours), *self._temporary_folders, self.probe.env.get("HOME", "/")]
        return {folder for start in starts for folder in _lineage(start)}

    @cached_property
    def _tools_caches(self) -> tuple[str, ...]:
        """What these tools keep only saves them time. Other folders there may hold inputs."""
        env = self.probe.env
        caches = env.get("XDG_CACHE_HOME") or os.path.join(env.get("HOME", "/"), ".cache")
        return tuple(os.path.join(caches, tool, "") for tool in ("pip", "uv", "ccache", "sccache"))


def _is_only_pythons(path: str) -> bool:
    return _PYTHONS_OWN.search(path) is not None and not _PACKAGES.search(path)


def _lineage(path: str) -> Iterable[str]:
    """Yield a path and the folders above it."""
    while path:
        yield path
        path = path.rpartition("/")[0]
    yield "/"


def _plain(path: str) -> str:
    """Take out `..`, as in GCC's own folders. The folder before it may be a link, so that is followed."""
    before, dots, after = path.rpartition("/../")
    return os.path.normpath(os.path.join(os.path.realpath(before + dots), after) if dots else path)


def _outermost_absent(path: str) -> str:
    """Return the outermost missing folder above a path, so that all that was sought in it is one entry."""
    while not os.path.lexists(folder := os.path.dirname(path)):
        path = folder
    return path


def _interpreter_of(program: str) -> str | None:
    """Return the program in a script's first line. The kernel runs it, and no call shows that."""
    if not os.path.isfile(program) or not os.access(program, os.R_OK):
        return None
    with open(program, "rb") as file:
        first_line = re.match(rb"#! *(/\S+)", file.read(256))
    return os.fsdecode(first_line[1]) if first_line else None
