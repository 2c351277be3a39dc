"""Shell variables that the project's build scripts read: passing them on, or warning that builds do not get them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from orchestrator.base import records
from orchestrator.base.progress import Progress
from orchestrator.build.freshness.build_scripts import build_scripts
from orchestrator.build.freshness.script_variables import variables_read
from orchestrator.build.planning.plan import JobSpec
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.source.snapshot import walk_files
from orchestrator.formats.wheels.packages import identifier
from orchestrator.recipe.globs import any_of
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.variables import inherited

# A shell or a desktop sets these by itself, so their values say nothing of what the user wants built.
_ORDINARY = (
    *("_", "PWD", "OLDPWD", "SHLVL", "IFS", "PS?", "BASH*", "HOSTNAME", "HOSTTYPE", "OSTYPE", "OS", "COLUMNS", "LINES"),
    *("DISPLAY", "EDITOR", "PAGER", "COLORTERM", "LANGUAGE", "MAKELEVEL", "MFLAGS", "VIRTUAL_ENV", "SPLIT_BUILD_*"),
)


class _ScriptReads(msgspec.Struct, frozen=True):
    commands: str
    scripts: dict[str, str]
    """The fingerprint of each script."""
    readers: dict[str, str]
    """A script that reads it, by variable."""


def passing_what_is_read(recipe: Recipe, source: Path) -> Recipe:
    """Return the recipe of a project that has none of its own, with the shell's variables that its scripts read.

    `pip wheel` would pass them. Those in `pass-env` are in the cache key.
    """
    readers = _read_scripts(source, recipe, dict.fromkeys(walk_files(source), ""), "").readers
    read = _read_among(os.environ.keys() - inherited(recipe, os.environ).keys(), readers)
    return msgspec.structs.replace(recipe, build=msgspec.structs.replace(recipe.build, pass_env=tuple(read)))


def warn_before_building(project: SourceProject, jobs: Sequence[JobSpec]) -> None:
    """Warn of each withheld variable. The scripts are read again only when one of them has changed."""
    path, commands = project.folder / "script-variables.json", _commands_of(jobs)
    reads = records.load(path, _ScriptReads)
    if reads is None or reads.commands != commands or not reads.scripts.items() <= project.fingerprints.items():
        reads = _read_scripts(project.source, project.recipe, project.fingerprints, commands)
        # Without a script, nothing would show that one has been added.
        if reads.scripts:
            records.save(path, reads)
    _warn(reads.readers, jobs, project.progress)


def warn_in_plan(source: Path, recipe: Recipe, jobs: Sequence[JobSpec], progress: Progress) -> None:
    """Warn of each withheld variable, without hashing the source or writing to the cache."""
    reads = _read_scripts(source, recipe, dict.fromkeys(walk_files(source), ""), _commands_of(jobs))
    _warn(reads.readers, jobs, progress)


def _commands_of(jobs: Sequence[JobSpec]) -> str:
    return "\n".join(sorted({" ".join(command) for job in jobs for command in job.commands}))


def _read_scripts(source: Path, recipe: Recipe, fingerprints: Mapping[str, str], commands: str) -> _ScriptReads:
    scripts = build_scripts(source, fingerprints, commands, recipe.project.package or identifier(recipe.project.name))
    readers = variables_read({**scripts, "a command of the recipe": commands})
    return _ScriptReads(commands, {path: fingerprints[path] for path in scripts}, readers)


def _warn(readers: Mapping[str, str], jobs: Sequence[JobSpec], progress: Progress) -> None:
    passed = {name for job in jobs for name in (*job.settings, *job.defaults, *job.search_paths)}
    for name, script in _read_among(os.environ.keys() - passed, readers).items():
        progress.warn(
            f"{name} is set in your shell and {script} reads it, but builds do not get it. "
            f'To pass it, add "{name}" to `pass-env` under [build] in the recipe.'
        )


def _read_among(names: Iterable[str], readers: Mapping[str, str]) -> dict[str, str]:
    """Map those of the variables that are read, and that the user may have meant for the build, to a script each."""
    globs = {glob: script for glob, script in readers.items() if "*" in glob}
    read = {}
    for name in sorted(names):
        by_glob = (script for glob, script in globs.items() if fnmatchcase(name, glob))
        script = readers.get(name) or next(by_glob, None)
        if script and not any_of(_ORDINARY)(name):
            read[name] = script
    return read
