"""Sending a build's compilers through ccache, with our settings and none of the user's.

Each compiler gets two small scripts:

    the build -> front script -> ccache -> back script -> the compiler

The front script has the compiler's name, and stands first on PATH or in CC. The back script is what ccache takes for
the compiler. Neither needs a variable, so they also work for a build tool that clears the environment.
"""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from orchestrator.base import process, records
from orchestrator.base.errors import SplitBuildError
from orchestrator.base.files import empty_folder, write_whole
from orchestrator.host.compilers import ask_compiler, command_words, identity_of

_OLDEST = (4, 7)
_USUAL_NAMES = ("cc", "c++", "gcc", "g++", "clang", "clang++")
_REMOTE_STORAGE = "CCACHE_REMOTE_STORAGE"
_COMPANION_TOOL = re.compile(r"(^|-)(ar|ranlib|nm|ld|lld|strip|objcopy|objdump|readelf|scan-deps)([-.]|$)")

_FRONT = """#!/bin/sh
compiles= host= launcher={ccache}
for word; do
  case $word in
    -c) compiles=yes ;;
    -E | -M | -MM) exec {back} "$@" ;;
    # No preprocessor runs on plain assembly, so ccache cannot tell what it includes.
    *.s) launcher= ;;
    # ccache hashes the word, and not the processor that it stands for.
    *=native) host=$(uname -n) ;;
  esac
done
# What CMake, Meson and Autoconf compile to test the compiler is no object of the project.
case "$PWD $*" in
  */CMakeScratch/* | */CMakeTmp* | */meson-private/* | *" conftest.c"*) compiles= ;;
esac
[ "$compiles" ] || exec {back} "$@"
if [ "$launcher" ]; then
  # ccache caches nothing while it sees this variable, so the back script gets it under another name.
  export SPLIT_BUILD_HEADER_LIST="$SUNPRO_DEPENDENCIES" SPLIT_BUILD_IN_CCACHE=yes
  unset SUNPRO_DEPENDENCIES CCACHE_DISABLE CCACHE_SLOPPINESS CCACHE_IGNOREOPTIONS CCACHE_NOHASHDIR CCACHE_DEPEND
  export {settings} CCACHE_NAMESPACE={namespace}"$host"
  # Debug information names the working folder, which differs for each Python.
  "$launcher" {back} "$@" "-fdebug-prefix-map=$PWD=." || exit
else
  {back} "$@" || exit
fi
echo >>{objects_log}
"""

_BACK = """#!/bin/sh
# The compiler may be a wrapper that looks on PATH for the real one, or that runs ccache itself.
fronts={fronts}:
case $PATH in *"$fronts"*) PATH=${{PATH%%"$fronts"*}}${{PATH#*"$fronts"}} ;; esac
export CCACHE_DISABLE=1
[ "$SPLIT_BUILD_IN_CCACHE" ] || exec {compiler} "$@"
[ -z "$SPLIT_BUILD_HEADER_LIST" ] || export SUNPRO_DEPENDENCIES="$SPLIT_BUILD_HEADER_LIST"
preprocesses= output= previous=
for word; do
  [ "$word" = -E ] && preprocesses=yes
  [ "$previous" = -o ] && output=$word
  previous=$word
done
[ "$preprocesses" ] || exec {compiler} "$@"
{compiler} "$@" || exit
# ccache does not hash a file that the assembler reads. If this step fails, it compiles and stores nothing.
LC_ALL=C {grep} -Eqi 'incbin|\\.include[[:space:]\\\\"]' "$output"
[ $? = 1 ] || exit 1
# ccache looks up the file of every line marker, thousands of times, which is dear under strace. Disguised, the markers
# are still hashed. Only those with an absolute path outside the system stay, for ccache to make relative.
LC_ALL=C {sed} -E 's,^# ([0-9]+ ("[^/]|".*" .*3)),#: \\1,' "$output" >"$output.new" && mv "$output.new" "$output"
"""


class CacheUse(NamedTuple):
    compiled: int
    reused: int
    remote_failed: bool


def why_unusable(env: Mapping[str, str]) -> str | None:
    """Return why a build with these variables cannot go through ccache, or None if it can."""
    if sys.platform == "win32":
        return "objects are not shared on Windows"
    if "CCACHE_DISABLE" in env:
        return "CCACHE_DISABLE is set"
    program = shutil.which("ccache", path=env.get("PATH"))
    if program is None:
        return "ccache is not installed. Install it, as with `apt install ccache`, to compile the library once"
    if _version_of(program) < _OLDEST:
        return "{} is too old. Install ccache {}.{} or later, to compile the library once".format(program, *_OLDEST)
    return None


@cache
def _version_of(ccache: str) -> tuple[int, ...]:
    try:
        found = re.search(r"(\d+)\.(\d+)", process.capture([ccache, "--version"], env={}))
    except (SplitBuildError, OSError):
        return ()
    return tuple(map(int, found.groups())) if found else ()


@dataclass(frozen=True)
class CachingCompilers:
    """The scripts of one build."""

    folder: Path
    """Holds the scripts and their logs. Its path must last, because CMake and Meson remember a compiler's."""
    objects: Path
    """ccache's own folder."""
    namespace: str
    """Only builds with the same one share objects."""
    base: Path
    """ccache makes paths inside this folder relative, so that they are the same for each Python."""

    def install(self, env: Mapping[str, str], other_names: Iterable[str]) -> dict[str, str]:
        """Write the scripts, and return `env` as it leads to them. `other_names` are further compilers on PATH."""
        empty_folder(self.folder)
        self._fronts.mkdir()
        routed = {name: value for name, value in env.items() if name == _REMOTE_STORAGE or not _is_setting(name)}
        # A build may run ccache of its own accord, as Meson does. That one only passes the command on to a script.
        routed |= {"CCACHE_DISABLE": "1", **self._places}
        names = {*_USUAL_NAMES, *other_names}
        for variable in ("CC", "CXX"):
            words = command_words(env.get(variable, ""), env)
            program = list(takewhile(lambda word: not word.startswith("-"), words))
            if len(program) == 1 and os.sep not in program[0]:
                names.add(program[0])
            elif program and (front := self._wrap(program, self.folder / variable, env)):
                routed[variable] = shlex.join([str(front), *words[len(program) :]])
                _link_companions(program[-1], front.parent)
        for name in names:
            self._wrap([name], self._fronts, env)
        return process.with_path(routed, self._fronts)

    def use(self) -> CacheUse:
        """Count what has happened since `install`."""
        events = _lines_of(self._events_log)
        reused = events.count("preprocessed_cache_hit")
        remote_failed = "remote_storage_error" in events or "remote_storage_timeout" in events
        return CacheUse(len(_lines_of(self._objects_log)) - reused, reused, remote_failed)

    @property
    def _fronts(self) -> Path:
        return self.folder / "bin"

    @property
    def _events_log(self) -> Path:
        return self.folder / "ccache-events.log"

    @property
    def _objects_log(self) -> Path:
        """Has a line for each object, whether it was compiled or reused."""
        return self.folder / "objects.log"

    @property
    def _places(self) -> dict[str, str]:
        # With CCACHE_CONFIGPATH, ccache reads neither the user's settings nor the system's.
        return {"CCACHE_DIR": str(self.objects), "CCACHE_CONFIGPATH": str(self.folder / "no-settings")}

    def _settings(self, compiler: Sequence[str]) -> dict[str, str]:
        return self._places | {
            "CCACHE_BASEDIR": str(self.base),
            "CCACHE_TEMPDIR": str(self.folder / "temporary"),
            "CCACHE_STATSLOG": str(self._events_log),
            # Always preprocess. The direct mode does not notice a new header that hides an old one.
            "CCACHE_NODIRECT": "1",
            # By default it is the compiler's time, which differs between machines.
            "CCACHE_COMPILERCHECK": f"string:{records.digest(identity_of(*compiler))}",
            "CCACHE_RESHARE": "1",
        }

    def _wrap(self, program: Sequence[str], folder: Path, env: Mapping[str, str]) -> Path | None:
        """Write a compiler's scripts. Return the front one, or None if it is absent or neither GCC nor Clang."""
        compiler = _without_ccache(program, env)
        if not compiler or not _takes_gcc_flags(*compiler):
            return None
        front = folder / os.path.basename(program[-1])
        # ccache tells GCC from Clang by the name, and `cc` is usually a link to one of them.
        back = self.folder / "back" / folder.name / front.name / os.path.basename(os.path.realpath(compiler[-1]))
        settings = [f"{name}={value}" for name, value in self._settings(compiler).items()]
        words: dict[str, Sequence[object]] = {
            "ccache": [shutil.which("ccache", path=env.get("PATH"))],
            "grep": [shutil.which("grep", path=env.get("PATH")) or "grep"],
            "sed": [shutil.which("sed", path=env.get("PATH")) or "sed"],
            "back": [back],
            "compiler": compiler,
            "fronts": [self._fronts],
            "namespace": [self.namespace],
            "objects_log": [self._objects_log],
            "settings": settings,
        }
        quoted = {name: shlex.join(map(str, value)) for name, value in words.items()}
        for script, template in ((front, _FRONT), (back, _BACK)):
            write_whole(script, os.fsencode(template.format(**quoted)))
            script.chmod(0o755)
        return front


def _is_setting(variable: str) -> bool:
    return variable.startswith("CCACHE_")


def _without_ccache(program: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """Return a compiler's command with its full path, or nothing if it is absent.

    The user may run it as `ccache gcc`, or by a link to ccache that is named `gcc`.
    """
    first, *rest = program[1:] if len(program) > 1 and os.path.basename(program[0]) == "ccache" else program
    name = os.path.basename(first)
    folders = os.get_exec_path(env)
    found = shutil.which(first, path=os.pathsep.join(folders))
    if found and _is_ccache(found):
        places = filter(None, (shutil.which(name, path=folder) for folder in folders))
        found = next((place for place in places if not _is_ccache(place)), None)
    return [os.path.abspath(found), *rest] if found else []


def _is_ccache(program: str) -> bool:
    return os.path.basename(os.path.realpath(program)) == "ccache"


@cache
def _takes_gcc_flags(*compiler: str) -> bool:
    try:
        ask_compiler(*compiler, "-fdebug-prefix-map=a=b", "-E", "-x", "c", os.devnull)
    except (SplitBuildError, OSError):
        return False
    return True


def _link_companions(compiler: str, folder: Path) -> None:
    """CMake looks beside the compiler for its archiver and linker, before it looks on PATH."""
    if os.path.isabs(compiler):
        for tool in Path(compiler).parent.iterdir():
            if _COMPANION_TOOL.search(tool.name) and not (folder / tool.name).exists():
                (folder / tool.name).symlink_to(tool)


def _lines_of(log: Path) -> list[str]:
    return log.read_text("utf-8", "replace").splitlines() if log.exists() else []
