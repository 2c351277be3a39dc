"""Putting our program in front of a build's compilers. It lies in `payload/compiler/`, which says what it does."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from orchestrator.base import process, records
from orchestrator.base.errors import SplitBuildError
from orchestrator.base.files import remove
from orchestrator.build.backend.run import Shell
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import Task
from orchestrator.host.cache import scripts_folder, use_objects
from orchestrator.host.interpreters import compiler_settings
from orchestrator.payload.compiler.scripts import GIT_LOG, Scripts, has_launcher
from orchestrator.payload.compiler.settings import CallRecord, Settings, marks_of, read_records

_OLDEST_CCACHE = (4, 7)
OBJECTS_VARIABLE = "SPLIT_BUILD_OBJECTS"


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


def ccache_in(env: Mapping[str, str]) -> str:
    return os.path.abspath(shutil.which("ccache", path=env.get("PATH")) or "ccache")


def why_no_cache(task: Task) -> str | None:
    """Return why the task's objects are not kept in our cache, or None if they are."""
    if launcher := task.project.recipe.build.launcher:
        return f"`build.launcher` leaves that to {launcher}"
    # Two phases compile the library once anyway, and the user's own cache may well be warm.
    if not task.is_plain and has_launcher(task.spec.env):
        return "the build has a compiler cache of its own"
    return why_no_ccache(task.spec.env)


def recorded_calls(task: Task) -> list[CallRecord]:
    """Return the compiler calls that succeeded since the task's tree was clean."""
    return read_records(str(folder_of_calls(task) / "calls"))


def git_log_of(task: Task) -> Path:
    return folder_of_calls(task) / GIT_LOG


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
    scripts = Scripts(shell.env, compiler_settings(task.interpreter.executable).names, logs_git=not task.is_plain)
    place = scripts.install(scripts_folder(task.project.settings.cache_dir))
    scripts.save(_settings(task, place, records_reads))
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
    settings.ccache = ccache_in(task.spec.env)
    settings.ccache_variables = ccache_variables(project, task.spec.env, folder)
    # --force believes no earlier run, and the Pythons of this one still share.
    settings.namespace = project.scratch.name if project.settings.force else ""
    settings.python_flags = python.cflags.split()
    # An editable's debug information must lead to real files. A compiler cannot be told to rename a path with "=".
    base = str(project.top if project.settings.in_place else task.paths.tree.parent)
    if not task.purpose and "=" not in base:
        settings.base, settings.python_marks = base, marks_of(task.interpreter.version[1])
    if task.is_plain and task.has_siblings:
        (project.scratch / "preprocessed").mkdir(exist_ok=True)
        settings.memo = str(project.scratch / "preprocessed")
    return settings


def ccache_variables(project: SourceProject, env: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Of the user's own settings, only those hold that say where else objects go, and how many stay."""
    users = _users_settings(ccache_in(env), tuple(env.items()))
    taken = {"CCACHE_REMOTE_STORAGE": users.get("remote_storage"), "CCACHE_MAXSIZE": users.get("max_size")}
    return {name: value for name, value in taken.items() if value} | {
        OBJECTS_VARIABLE: str(use_objects(project.settings.cache_dir, project.recipe.project.name)),
        "SPLIT_BUILD_CALLS": str(folder),
        # ccache expands variables in these, so a path with a $ cannot stand here itself.
        "CCACHE_DIR": f"${OBJECTS_VARIABLE}",
        "CCACHE_TEMPDIR": "$SPLIT_BUILD_CALLS/temporary",
        "CCACHE_STATSLOG": "$SPLIT_BUILD_CALLS/ccache-events",
        # With this, ccache reads neither the user's file of settings nor the system's.
        "CCACHE_CONFIGPATH": str(folder / "no-settings"),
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
