"""From `--verify`, `--runner`, `--python` and `--source` to the test that installs wheels and runs them."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from orchestrator.audit.verify.running import InstallTest
from orchestrator.base.errors import InputError
from orchestrator.cli.common import cache_dir, console
from orchestrator.host.interpreters import find_interpreter
from orchestrator.split.finish.standard import Standard


def standard_of(args: Namespace) -> Standard:
    """Return how strictly to judge, for a command that runs its wheels only on request."""
    return Standard(install_test(args) if args.verify or args.runner else None, args.for_pypi)


def install_test(args: Namespace) -> InstallTest:
    """Return the test that the flags describe, for this command or for one that has --verify."""
    interpreters = [find_interpreter(name) for name in args.python]
    return InstallTest(cache_dir(args) / "logs", console(args), interpreters, _runner(args), source=_source(args))


def _runner(args: Namespace) -> list[str]:
    try:
        words = shlex.split(args.runner or "")
    except ValueError as error:
        raise InputError(f"--runner cannot be read: {error}.", "Quote it as for a shell.") from error
    # It starts in a temporary folder.
    return [os.path.abspath(word) if os.sep in word and os.path.exists(word) else word for word in words]


def _source(args: Namespace) -> Path | None:
    given: Path | None = vars(args).get("source")
    if given:
        if not given.expanduser().is_dir():
            raise InputError(f"--source {given} is not a folder.", "Give the project's source folder.")
        return given.expanduser()
    # A bundled recipe is given by name, and lies in our own package, far from its project.
    if not args.recipe or not Path(args.recipe).exists():
        return None
    recipe = Path(args.recipe)
    return recipe if recipe.is_dir() else recipe.parent
