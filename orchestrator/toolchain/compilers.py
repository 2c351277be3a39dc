"""Checking that the compilers exist, and telling one from another."""

import shlex
import shutil
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from orchestrator.errors import InputError
from orchestrator.recipe.model import Build
from orchestrator.system import process
from orchestrator.system.files import sha256_of

COMPILERS = {"c": ("CC", "cc"), "c++": ("CXX", "c++"), "cuda": ("CUDACXX", "nvcc"), "fortran": ("FC", "gfortran")}


def compiler_command(language: str, env: Mapping[str, str]) -> list[str]:
    variable, default = COMPILERS[language]
    value = env.get(variable) or default
    path = env.get("PATH")
    words = [value] if shutil.which(value, path=path) else shlex.split(value, posix=sys.platform != "win32")
    if not words or not shutil.which(words[0], path=path):
        hint = f"Install it, set {variable}, or take {language!r} out of `build.compilers` in the recipe."
        raise InputError(f"The {language.upper()} compiler `{value}` was not found.", hint)
    return [shutil.which(word, path=path) or word for word in words]


def compiler_identities(build: Build, env: Mapping[str, str]) -> dict[str, str]:
    if build.launcher and not shutil.which(build.launcher, path=env.get("PATH")):
        raise InputError(f"The launcher `{build.launcher}` was not found.", "Install it, or remove `build.launcher`.")
    # Build tools find MSVC by themselves, off the PATH.
    languages = [
        language
        for language, (variable, _) in COMPILERS.items()
        if env.get(variable) or (language in build.compilers and sys.platform != "win32")
    ]
    return {f"the {name.upper()} compiler": _identity(*compiler_command(name, env)) for name in languages}


@cache
def _identity(*command: str) -> str:
    """Its own bytes, and what it says that it is: a wrapper script can stay the same while its target changes."""
    try:
        version = process.capture([*command, "--version"]).partition("\n")[0]
    except process.CommandError as error:
        version = error.output.partition("\n")[0]
    return " ".join([ascii(version), *(sha256_of(Path(word))[:16] for word in command if Path(word).is_file())])
