"""Variables in two phases: those of the shell that scripts read and do not get, and our flags that no script reads."""

import os
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec
from msgspec.structs import replace

from orchestrator.base import records
from orchestrator.base.errors import BuildError
from orchestrator.base.progress import Progress
from orchestrator.build.freshness.build_scripts import build_scripts
from orchestrator.build.freshness.script_variables import variables_read
from orchestrator.build.planning.plan import JobSpec
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.source.snapshot import walk_files
from orchestrator.formats.wheels.packages import identifier
from orchestrator.recipe.globs import any_of
from orchestrator.recipe.model import Native, Python, Recipe

# A shell or a desktop sets these by itself, so their values say nothing of what the user wants built.
_ORDINARY = (
    *("_", "PWD", "OLDPWD", "SHLVL", "IFS", "PS?", "BASH*", "HOSTNAME", "HOSTTYPE", "OSTYPE", "OS", "COLUMNS", "LINES"),
    *("DISPLAY", "EDITOR", "PAGER", "COLORTERM", "LANGUAGE", "MAKELEVEL", "MFLAGS", "VIRTUAL_ENV", "SPLIT_BUILD_*"),
)
_LARGEST_SCRIPT = 1 << 20


class _ScriptReads(msgspec.Struct, frozen=True):
    commands: str
    scripts: dict[str, str]
    """The fingerprint of each script."""
    readers: dict[str, str]
    """A script that reads it, by variable."""


def warn_before_building(project: SourceProject, jobs: Sequence[JobSpec]) -> None:
    """Warn of each withheld variable. The scripts are read again only when one of them has changed."""
    if project.is_whole:
        return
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
    if recipe.build.mode == "phases":
        reads = _read_scripts(source, recipe, dict.fromkeys(walk_files(source), ""), _commands_of(jobs))
        _warn(reads.readers, jobs, progress)


def refuse_unread_flags(project: SourceProject) -> None:
    """Raise BuildError if the recipe asks for two phases only by default, and nothing could tell them apart."""
    recipe, build = project.recipe, project.recipe.build
    same = [replace(recipe.native, name=None, package=None, isolated=True), replace(recipe.python, isolated=True)]
    if same != [Native(), Python()] or recipe.overrides:
        return
    # A script may put a flag's name together from its words.
    words = [
        word.encode() for flag in (build.native_flag, build.python_flag) for word in (flag, flag.partition("_")[2])
    ]
    for path in sorted(project.snapshot, key=lambda path: path.count("/")):
        text = (project.source / path).read_bytes() if 0 < project.size_of(path) < _LARGEST_SCRIPT else b""
        if any(word in text for word in words if word):
            return
    flags = f"{build.native_flag} and {build.python_flag}"
    message = f"The project ignores {flags}: the recipe asks for two phases, and no source file names them."
    raise BuildError(
        message, 'Set `mode = "whole"` under [build] to run the ordinary build, or make it honour the flags.'
    )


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
