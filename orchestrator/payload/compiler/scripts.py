"""The scripts that lead a build to the front.

Each compiler gets a small script of its name, first on PATH or in CC. The scripts' paths are the same for every Python
and every clone, because a build may write its compiler's path into a library. A variable leads them to their settings.
"""

from __future__ import annotations

import os
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from .front import BACK_SCRIPT
from .settings import Settings, save
from .tools import digest

_USUAL_NAMES = ("cc", "c++", "gcc", "g++", "clang", "clang++")
_DEBIANS_NAMES = (f"{platform.machine()}-linux-gnu-gcc", f"{platform.machine()}-linux-gnu-g++")
_LAUNCHERS = ("ccache", "sccache", "buildcache", "distcc", "icecc")
_LAUNCHER_VARIABLES = tuple(f"CMAKE_{language}_COMPILER_LAUNCHER" for language in ("C", "CXX", "CUDA"))
_COMPANION_TOOL = re.compile(r"(^|-)(ar|ranlib|nm|ld|lld|strip|objcopy|objdump|readelf|scan-deps)([-.]|$)")
_START = "import sys; sys.path.insert(0, sys.argv.pop(1)); from compiler.front import main; main()"
_HERE = "\0"
"""Stands for the scripts' folder, whose name is a hash of their texts."""

_COMPILER_SCRIPT = """#!/bin/sh
# The compiler may be a script that looks on PATH for the real one, or that runs another compiler.
scripts={here}
case $PATH in *"$scripts/bin:"*) PATH=${{PATH%%"$scripts/bin:"*}}${{PATH#*"$scripts/bin:"}} ;; esac
{if_another_comes_first}folder=$SPLIT_BUILD_COMPILERS SPLIT_BUILD_COMPILERS=
is_ours=
for word; do
  case $word in
    -c | -dc | --compile | --device-c | @*) is_ours=yes ;;
    -shared) [ -e "$folder/links" ] && is_ours=yes ;;
  esac
done
# What CMake, Meson and Autoconf compile to test the compiler is no object of the project.
case "$PWD $*" in
  */CMakeScratch/* | */CMakeTmp* | */CompilerId* | */meson-private/* | *" conftest.c"*) is_ours= ;;
esac
if [ -f "$folder/{number}.settings" ] && {{ [ "$is_ours" ] || [ -e "$folder/every-call" ]; }}; then
  exec {front} "$scripts" "$folder/{number}.settings" "$@"
fi
exec {compiler} "$@"
"""

_IF_ANOTHER_COMES_FIRST = """# The build may have installed a compiler of its own.
IFS=:
for folder in $PATH; do
  [ "$folder"/{name} -ef {found} ] && break
  case $folder in "$scripts"/*) continue ;; esac
  [ -f "$folder"/{name} ] && [ -x "$folder"/{name} ] && exec "$folder"/{name} "$@"
done
unset IFS
"""

_LAUNCHER_SCRIPT = """#!/bin/sh
# The launcher would take our script for the compiler. So the script runs it instead, in front of the real one.
case $(command -v -- "$1") in
  {here}/*) export SPLIT_BUILD_LAUNCHER={name}; exec "$@" ;;
esac
exec {launcher} "$@"
"""

_GIT_SCRIPT = """#!/bin/sh
# setuptools-scm takes git's own variables away.
[ -z "$SPLIT_BUILD_COMPILERS" ] || export GIT_TRACE2_EVENT="$SPLIT_BUILD_COMPILERS/{log}"
exec {git} "$@"
"""
GIT_LOG = "git-log"


class _Compiler(NamedTuple):
    script: str
    """Its path in the scripts' folder."""
    command: list[str]
    launcher: list[str]


@dataclass
class Scripts:
    """The scripts for the compilers that a build with these variables can find."""

    env: Mapping[str, str]
    pythons_compilers: Sequence[str]
    logs_git: bool

    def __post_init__(self) -> None:
        self.compilers: list[_Compiler] = []
        self.launchers: dict[str, list[str]] = {}
        self._variables: dict[str, list[str]] = {}
        """The new values, whose first word is a path in the scripts' folder."""
        self._links: dict[str, str] = {}
        self._nvcc_folder = ""
        names = {*_USUAL_NAMES, *_DEBIANS_NAMES, *self.pythons_compilers}
        for variable in ("CC", "CXX"):
            program, flags = _program_and_flags(self.env.get(variable, ""), self.env)
            if len(program) == 1 and os.sep not in program[0]:
                names.add(program[0])
            elif program and self._add(f"{variable}/{os.path.basename(program[-1])}", program):
                self._variables[variable] = [self.compilers[-1].script, *flags]
                self._link_companions(self.compilers[-1])
        for name in sorted(names):
            self._add(f"bin/{name}", [name])
        self._add_nvcc()
        self._add_launchers()

    def _add(self, script: str, program: Sequence[str]) -> bool:
        launcher, command = _launcher_and_compiler(program, self.env)
        if command:
            self.compilers.append(_Compiler(script, command, launcher))
        return bool(command)

    def _link_companions(self, compiler: _Compiler) -> None:
        """CMake looks beside the compiler for its archiver and linker, before it looks on PATH."""
        for tool in Path(compiler.command[0]).parent.iterdir():
            if _COMPANION_TOOL.search(tool.name):
                self._links[f"{os.path.dirname(compiler.script)}/{tool.name}"] = str(tool)

    def _add_nvcc(self) -> None:
        """Builds find the CUDA toolkit by going up from nvcc. So its script lies among links to all of that."""
        program, flags = _program_and_flags(self.env.get("CUDACXX") or "nvcc", self.env)
        if len(program) != 1 or os.path.basename(program[0]) != "nvcc" or not self._add("cuda/bin/nvcc", program):
            return
        programs = Path(self.compilers[-1].command[0]).parent
        self._links |= {f"cuda/{path.name}": str(path) for path in programs.parent.iterdir() if path != programs}
        self._links |= {f"cuda/bin/{path.name}": str(path) for path in programs.iterdir()}
        self._nvcc_folder = str(programs)
        if self.env.get("CUDACXX"):
            self._variables["CUDACXX"] = ["cuda/bin/nvcc", *flags]

    def _add_launchers(self) -> None:
        for variable in _LAUNCHER_VARIABLES:
            first, *rest = self.env.get(variable, "").split(";")
            if found := _found(first, self.env):
                self.launchers[variable] = [found, *rest]
                self._variables[variable] = [f"launchers/{variable}"]
        # Meson and many CMake projects run ccache unasked. Ours takes its place, unless the user has set one up.
        if found := _found("ccache", self.env):
            self.launchers["ccache"] = [found] if any(name.startswith("CCACHE_") for name in self.env) else []

    def install(self, parent: Path) -> Path:
        """Write the scripts into a folder under `parent`, unless they are there, and return that folder."""
        texts = self._texts()
        package = Path(__file__).parent
        modules = {
            str(path.relative_to(package.parent)): path.read_text("utf-8") for path in sorted(package.rglob("*.py"))
        }
        place = parent / f"compilers-{digest(texts, modules, sorted(self._links.items()))[:12]}"
        if place.exists():
            return place
        partial = parent / f"partial-{os.urandom(6).hex()}"
        for name, text in (texts | modules).items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(os.fsencode(text.replace(_HERE, shlex.quote(str(place)))))
            (partial / name).chmod(0o755)
        for name, target in self._links.items():
            if name not in texts:
                (partial / name).symlink_to(target)
        try:
            partial.rename(place)
        except OSError:
            shutil.rmtree(partial)  # another build has written the same meanwhile
        return place

    def save(self, settings: Settings) -> None:
        """Put each compiler's settings where its script looks for them."""
        for flag, is_set in (("every-call", settings.records_reads), ("links", settings.links)):
            if is_set:
                Path(settings.folder, flag).touch()
        for number, compiler in enumerate(self.compilers):
            own = {"compiler": compiler.command, "launchers": {**self.launchers, "": compiler.launcher}}
            is_nvcc = compiler.script.endswith("/nvcc")
            save(f"{settings.folder}/{number}.settings", {**vars(settings), **own, "is_nvcc": is_nvcc})

    def _texts(self) -> dict[str, str]:
        front = shlex.join([sys.executable, "-IS", "-c", _START])
        texts = {"back": BACK_SCRIPT}
        for number, compiler in enumerate(self.compilers):
            command = shlex.join(compiler.command)
            name = compiler.script.removeprefix("bin/")
            yielding = _IF_ANOTHER_COMES_FIRST.format(name=shlex.quote(name), found=shlex.quote(_found(name, self.env)))
            texts[compiler.script] = _COMPILER_SCRIPT.format(
                here=_HERE,
                number=number,
                front=front,
                compiler=command,
                if_another_comes_first="" if "/" in name else yielding,
            )
        for name, words in self.launchers.items():
            script = "bin/ccache" if name == "ccache" else f"launchers/{name}"
            launcher = shlex.join(words or [_found("ccache", self.env)])
            texts[script] = _LAUNCHER_SCRIPT.format(here=_HERE, name=name, launcher=launcher)
        if self.logs_git and (git := _found("git", self.env)):
            texts["bin/git"] = _GIT_SCRIPT.format(log=GIT_LOG, git=shlex.quote(git))
        return texts

    def routed(self, place: Path) -> dict[str, str]:
        """Return the variables as they lead to the scripts."""
        env = dict(self.env)
        for name, (script, *flags) in self._variables.items():
            words = [str(place / script), *flags]
            env[name] = words[0] if name in _LAUNCHER_VARIABLES else shlex.join(words)
        folders = os.get_exec_path(env)
        if self._nvcc_folder in folders:
            # Not first, because the toolkit's folder may be the system's, with all its programs.
            folders.insert(folders.index(self._nvcc_folder), str(place / "cuda/bin"))
        return env | {"PATH": os.pathsep.join([str(place / "bin"), *folders])}


def has_launcher(env: Mapping[str, str]) -> bool:
    programs = (
        _program_and_flags(env.get(variable) or name, env)[0] for variable, name in (("CC", "cc"), ("CXX", "c++"))
    )
    return any(map(env.get, _LAUNCHER_VARIABLES)) or any(_launcher_and_compiler(words, env)[0] for words in programs)


def _program_and_flags(value: str, env: Mapping[str, str]) -> tuple[list[str], list[str]]:
    words = command_words(value, env)
    program = list(takewhile(lambda word: not word.startswith("-"), words))
    return program, words[len(program) :]


def _launcher_and_compiler(program: Sequence[str], env: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Return both with full paths. The compiler is empty if it is absent.

    The user may run it as `ccache gcc`, or by a link to ccache that is named `gcc`.
    """
    is_launched = len(program) > 1 and os.path.basename(program[0]) in _LAUNCHERS
    launcher = _found(program[0], env) if is_launched else ""
    first, *rest = program[is_launched:] or [""]
    found = _found(first, env)
    if _is_launcher(found):
        launcher = os.path.realpath(found)
        places = (shutil.which(os.path.basename(first), path=folder) for folder in os.get_exec_path(env))
        found = next((place for place in places if place and not _is_launcher(place)), "")
    return [launcher] if launcher else [], [found, *rest] if found else []


def _is_launcher(program: str) -> bool:
    return bool(program) and os.path.basename(os.path.realpath(program)) in _LAUNCHERS


def _found(program: str, env: Mapping[str, str]) -> str:
    found = shutil.which(program, path=env.get("PATH")) if program else None
    return os.path.abspath(found) if found else ""


def command_words(value: str, env: Mapping[str, str]) -> list[str]:
    """Split the value of CC. It is one path, perhaps with spaces, or a command such as `ccache gcc -m32`."""
    return [value] if shutil.which(value, path=env.get("PATH")) else shlex.split(value, posix=sys.platform != "win32")
