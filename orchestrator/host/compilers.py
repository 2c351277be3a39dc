"""Checking that the compilers exist, and telling one from another."""

import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar

from orchestrator.base import process, records
from orchestrator.base.errors import InputError
from orchestrator.base.files import sha256_of
from orchestrator.payload.compiler.scripts import command_words
from orchestrator.recipe.model import Build

Language = TypeVar("Language", bound=str)


class _Compiler(NamedTuple):
    variable: str
    default: str


COMPILERS = {
    "c": _Compiler("CC", "cc"),
    "c++": _Compiler("CXX", "c++"),
    "cuda": _Compiler("CUDACXX", "nvcc"),
    "fortran": _Compiler("FC", "gfortran"),
}


def compiler_command(language: str, env: Mapping[str, str]) -> list[str]:
    """Return the compiler's command, with full paths. Raise InputError if there is no such program."""
    compiler = COMPILERS[language]
    value = env.get(compiler.variable) or compiler.default
    path = env.get("PATH")
    words = command_words(value, env)
    if not words or not shutil.which(words[0], path=path):
        hint = f"Install it, set {compiler.variable}, or take {language!r} out of `build.compilers` in the recipe."
        raise InputError(f"The {language.upper()} compiler `{value}` was not found.", hint)
    return [os.path.abspath(found) if (found := shutil.which(word, path=path)) else word for word in words]


def installed_languages(languages: Iterable[Language], env: Mapping[str, str]) -> tuple[Language, ...]:
    """Return those whose default compiler is on PATH."""
    return tuple(name for name in languages if shutil.which(COMPILERS[name].default, path=env.get("PATH")))


def compiler_identities(build: Build, env: Mapping[str, str]) -> dict[str, str]:
    """Return what tells each compiler from any other. Raise InputError if one, or `build.launcher`, is missing."""
    if build.launcher and not shutil.which(build.launcher, path=env.get("PATH")):
        raise InputError(f"The launcher `{build.launcher}` was not found.", "Install it, or remove `build.launcher`.")
    # Build tools find MSVC by themselves, off the PATH.
    required = () if sys.platform == "win32" else build.compilers
    identities = {}
    for language, compiler in COMPILERS.items():
        if env.get(compiler.variable) or language in required:
            identities[f"the {language.upper()} compiler"] = identity_of(*compiler_command(language, env))
    return identities


def ask_compiler(*command: str) -> str:
    """Return a compiler's answer. Raise CommandError if it fails."""
    return process.capture(command, env=_quiet_variables())


@cache
def identity_of(*command: str) -> str:
    """Its own bytes, and what it would run. A script can stay the same while the flags that it adds change."""
    answer = ""
    for question in (["-###", "-pipe", "-c", "-x", "c", os.devnull, "-o", os.devnull], ["--version"]):
        with suppress(process.CommandError):
            answer = process.capture([*command, *question], Path("/"), _quiet_variables(), errors_too=True)
            break
    # Other lines name the folders of LIBRARY_PATH, which counts by itself.
    lines = [
        line for at, line in enumerate(answer.splitlines()) if at == 0 or line.startswith(" ") or " version " in line
    ]
    return records.digest(lines, [sha256_of(Path(word)) for word in command if Path(word).is_file()])


def _quiet_variables() -> dict[str, str]:
    """A question leaves no trace in the user's ccache, if that wraps the compiler."""
    return {**os.environ, "CCACHE_DISABLE": "1", "LC_ALL": "C"}
