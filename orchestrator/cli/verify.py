"""`verify`: check wheels, then install and run them."""

import os
import shlex
from argparse import ArgumentParser, Namespace
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.cli import flags
from orchestrator.cli.common import cache_dir, console, finish, wheel_recipe
from orchestrator.errors import InputError
from orchestrator.finish.proof import examine
from orchestrator.finish.standard import Standard
from orchestrator.system.files import scratch_folder
from orchestrator.toolchain.interpreters import find_interpreter
from orchestrator.verify.running import InstallTest
from orchestrator.wheels.model import StoredWheel
from orchestrator.wheels.read import read_wheels
from orchestrator.wheels.sets import WheelSet

SHARED_FLAGS = ("--recipe", "--python", "--cache-dir")


def add_flags(parser: ArgumentParser) -> None:
    flags.add_wheels(parser)
    flags.add_checking(parser)
    flags.add_runner(parser)
    about = "the project's source, for the recipe's commands (default: the recipe's folder)"
    parser.add_argument("--source", type=Path, metavar="DIR", help=about)


def run(args: Namespace) -> int:
    test = install_test(args)
    with scratch_folder() as scratch, test.progress.step("verify"):
        wheels = WheelSet(read_wheels(args.wheels, scratch))
        _require_both_halves(wheels)
        outcome = examine(wheels, wheel_recipe(args, wheels.project), Standard(test, args.for_pypi))
    return finish(args, outcome)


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


def _require_both_halves(wheels: WheelSet[StoredWheel]) -> None:
    given = {wheel.key for wheel in wheels}
    for wheel in wheels:
        manifest = wheel.manifest
        if manifest is None:
            continue
        if manifest.role == "thin" and canonicalize_name(manifest.native_name) not in given:
            raise InputError(f"{wheel.label} needs its native wheel, {manifest.native_name}.", "Give both wheels.")
        if manifest.pinned_name and canonicalize_name(manifest.pinned_name) not in given:
            raise InputError(f"{wheel.label} needs its bindings, {manifest.pinned_name}.", "Give both wheels.")
