"""Putting our program in front of a build's compilers. It lies in `payload/compiler/`, which says what it does.

Each compiler gets a small script of its name, first on PATH or in CC. The scripts' paths are the same for every Python
and every clone, because a build may write its compiler's path into a library. A variable leads them to their settings.
"""

import os
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from orchestrator.base import process, records
from orchestrator.base.errors import SplitBuildError
from orchestrator.base.files import empty_folder, partial_name, remove
from orchestrator.build.backend.run import Shell
from orchestrator.build.planning.task import Task
from orchestrator.host.cache import scripts_folder, use_objects
from orchestrator.host.compilers import command_words
from orchestrator.host.interpreters import compiler_settings
from orchestrator.payload import compiler as payload
from orchestrator.payload.compiler.front import BACK_SCRIPT
from orchestrator.payload.compiler.settings import CallRecord, Settings, read_records, save

_OLDEST_CCACHE = (4, 7)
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
folder=$SPLIT_BUILD_COMPILERS SPLIT_BUILD_COMPILERS=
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
_GIT_LOG = "git-log"


class _Compiler(NamedTuple):
    script: str
    """Its path in the scripts' folder."""
    command: list[str]
    launcher: list[str]


def why_no_ccache(env: Mapping[str, str]) -> str | None:
    """Return why a build with these variables can keep no objects, or None if it can."""
    if sys.platform == "win32":
        return "objects are not shared on Windows"
    if "CCACHE_DISABLE" in env:
        return "CCACHE_DISABLE is set"
    program = shutil.which("ccache", path=env.get("PATH"))
    ways = "as with `apt install ccache`, `brew install ccache` or `conda install -c conda-forge ccache`"
    if program is None:
        return f"ccache is not installed. Install it, {ways}"
    if _version_of(program) < _OLDEST_CCACHE:
        return "{} is too old. Install ccache {}.{} or later, {}".format(program, *_OLDEST_CCACHE, ways)
    return None


def why_no_cache(task: Task) -> str | None:
    """Return why the task's objects are not kept in our cache, or None if they are."""
    if launcher := task.project.recipe.build.launcher:
        return f"`build.launcher` leaves that to {launcher}"
    # Two phases compile the library once anyway, and the user's own cache may well be warm.
    if not task.is_plain and _has_launcher(task.spec.env):
        return "the build has a compiler cache of its own"
    return why_no_ccache(task.spec.env)


def recorded_calls(task: Task) -> list[CallRecord]:
    """Return the compiler calls that succeeded since the task's tree was clean."""
    return read_records(str(folder_of_calls(task) / "calls"))


def git_log_of(task: Task) -> Path:
    return folder_of_calls(task) / _GIT_LOG


def folder_of_calls(task: Task) -> Path:
    return task.paths.beside(".cc")


def folder_of_links(task: Task) -> Path:
    """All Pythons of a run share it."""
    folder = task.project.scratch / f"links-{records.digest(task.spec.variant)[:8]}"
    folder.mkdir(exist_ok=True)
    return folder


@contextmanager
def in_front_of_compilers(task: Task, shell: Shell, records_reads: bool = False) -> Iterator[Shell]:
    """Yield the shell in which to build. With `records_reads`, the record has every call, and what each one read."""
    folder = folder_of_calls(task)
    # The record and the notes on precompiled headers last as long as the objects. All else is learnt anew.
    for old in folder.glob("*"):
        if not old.name.startswith(("calls", "precompiled-")):
            remove(old)
    folder.mkdir(parents=True, exist_ok=True)
    if sys.platform == "win32":
        yield shell
        return
    if records_reads:
        (folder / "every-call").touch()
    if task.extracts:
        (folder / "links").touch()
    scripts = _Scripts(shell.env, compiler_settings(task.interpreter.executable).names, logs_git=not task.is_plain)
    place = scripts.install(task.project.settings.cache_dir)
    settings = _settings(task, place, records_reads)
    for number, compiler in enumerate(scripts.compilers):
        own = {"compiler": compiler.command, "launchers": {**scripts.launchers, "": compiler.launcher}}
        save(str(folder / f"{number}.settings"), vars(settings) | own | {"is_nvcc": compiler.script.endswith("/nvcc")})
    try:
        yield replace(shell, env=scripts.routed(place))
    finally:
        # A remote storage's address may hold a password.
        for path in folder.glob("*.settings"):
            path.unlink()
    events = folder / "ccache-events"
    if events.exists() and re.search(rb"remote_storage_(error|timeout)", events.read_bytes()):
        task.project.progress.warn("ccache could not use its remote storage, so the build went on without it.")


def _settings(task: Task, scripts: Path, records_reads: bool) -> Settings:
    project, folder, python = task.project, folder_of_calls(task), compiler_settings(task.interpreter.executable)
    settings = Settings(folder=str(folder), scripts=str(scripts), record=str(folder / "calls"))
    settings.records_reads, settings.python_prefix = records_reads, python.prefix
    settings.links = str(folder_of_links(task)) if task.extracts else ""
    if why_no_cache(task):
        return settings
    settings.ccache = os.path.abspath(shutil.which("ccache", path=task.spec.env.get("PATH")) or "ccache")
    settings.ccache_variables = _ccache_variables(task, settings.ccache)
    # --force believes no earlier run, and the Pythons of this one still share.
    settings.namespace = project.scratch.name if project.settings.force else ""
    settings.python_flags = python.cflags.split()
    # An editable's debug information must lead to real files. A compiler cannot be told to rename a path with "=".
    base = str(project.top if project.settings.in_place else task.paths.tree.parent)
    if not task.purpose and "=" not in base:
        minor = task.interpreter.version[1]
        settings.base = base
        settings.python_marks = [f"cpython-3{minor}", f"cp3{minor}", f"py3{minor}", f"python3.{minor}", f"-3.{minor}"]
    if task.is_plain and task.has_siblings:
        (project.scratch / "preprocessed").mkdir(exist_ok=True)
        settings.memo = str(project.scratch / "preprocessed")
    return settings


def _ccache_variables(task: Task, ccache: str) -> dict[str, str]:
    """Of the user's own settings, only those hold that say where else objects go, and how many stay."""
    folder = folder_of_calls(task)
    users = _users_settings(ccache, tuple(task.spec.env.items()))
    taken = {"CCACHE_REMOTE_STORAGE": users.get("remote_storage"), "CCACHE_MAXSIZE": users.get("max_size")}
    return {name: value for name, value in taken.items() if value} | {
        "CCACHE_DIR": str(use_objects(task.project.settings.cache_dir, task.project.recipe.project.name)),
        # With this, ccache reads neither the user's file of settings nor the system's.
        "CCACHE_CONFIGPATH": str(folder / "no-settings"),
        "CCACHE_TEMPDIR": str(folder / "temporary"),
        "CCACHE_STATSLOG": str(folder / "ccache-events"),
        "CCACHE_RESHARE": "1",
        # The key that it is given has all that matters.
        "CCACHE_COMPILERCHECK": "none",
        "CCACHE_NODIRECT": "1",
        "CCACHE_NOHASHDIR": "1",
        "CCACHE_SLOPPINESS": "locale",
    }


@cache
def _users_settings(ccache: str, variables: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """Its lines are like `(default) max_size = 5.0G`."""
    try:
        return dict(re.findall(r"\) (\w+) = (.*)", process.capture([ccache, "--show-config"], env=dict(variables))))
    except SplitBuildError:
        return {}


@cache
def _version_of(ccache: str) -> tuple[int, ...]:
    try:
        found = re.search(r"(\d+)\.(\d+)", process.capture([ccache, "--version"], env={}))
    except (SplitBuildError, OSError):
        return ()
    return tuple(map(int, found.groups())) if found else ()


@dataclass
class _Scripts:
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

    def install(self, cache_dir: Path) -> Path:
        """Write the scripts unless they are there, and return their folder."""
        texts = self._texts()
        package = Path(payload.__file__).parent
        modules = {str(path.relative_to(package.parent)): path.read_text("utf-8") for path in package.rglob("*.py")}
        place = scripts_folder(cache_dir, f"compilers-{records.digest(texts, modules, self._links)[:12]}")
        if place.exists():
            return place
        partial = empty_folder(partial_name(place))
        for name, text in (texts | modules).items():
            (partial / name).parent.mkdir(parents=True, exist_ok=True)
            (partial / name).write_bytes(os.fsencode(text.replace(_HERE, shlex.quote(str(place)))))
            (partial / name).chmod(0o755)
        for name, target in self._links.items():
            if name not in texts:
                (partial / name).symlink_to(target)
        # Another build may have written the same meanwhile.
        with suppress(OSError):
            partial.rename(place)
        remove(partial)
        return place

    def _texts(self) -> dict[str, str]:
        front = shlex.join([sys.executable, "-IS", "-c", _START])
        texts = {"back": BACK_SCRIPT}
        for number, compiler in enumerate(self.compilers):
            command = shlex.join(compiler.command)
            texts[compiler.script] = _COMPILER_SCRIPT.format(here=_HERE, number=number, front=front, compiler=command)
        for name, words in self.launchers.items():
            script = "bin/ccache" if name == "ccache" else f"launchers/{name}"
            launcher = shlex.join(words or [_found("ccache", self.env)])
            texts[script] = _LAUNCHER_SCRIPT.format(here=_HERE, name=name, launcher=launcher)
        if self.logs_git and (git := _found("git", self.env)):
            texts["bin/git"] = _GIT_SCRIPT.format(log=_GIT_LOG, git=shlex.quote(git))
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


def _has_launcher(env: Mapping[str, str]) -> bool:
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
    has_launcher = len(program) > 1 and os.path.basename(program[0]) in _LAUNCHERS
    launcher = _found(program[0], env) if has_launcher else ""
    first, *rest = program[has_launcher:] or [""]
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
