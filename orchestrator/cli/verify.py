"""`verify`: check wheels, then install and run them."""

import os
import shlex
from argparse import ArgumentParser, Namespace

from orchestrator.cli import flags
from orchestrator.cli.common import cache_dir, console, finish, wheel_recipe
from orchestrator.errors import InputError
from orchestrator.finish.proof import Standard, examine
from orchestrator.system.files import scratch_folder
from orchestrator.toolchain.interpreters import find_interpreter
from orchestrator.verify.running import InstallTest
from orchestrator.wheels.native import NativeRef
from orchestrator.wheels.read import read_wheels
from orchestrator.wheels.sets import WheelSet

SHARED_FLAGS = ("--recipe", "--python", "--cache-dir")


def add_flags(parser: ArgumentParser) -> None:
    flags.add_wheels(parser)
    flags.add_checking(parser)
    flags.add_runner(parser)


def install_test(args: Namespace) -> InstallTest:
    try:
        runner = shlex.split(args.runner or "")
    except ValueError as error:
        raise InputError(f"--runner cannot be read: {error}.", "Quote it as for a shell.") from error
    # It starts in a temporary folder.
    runner = [os.path.abspath(word) if os.sep in word and os.path.exists(word) else word for word in runner]
    return InstallTest(
        cache_dir(args) / "logs", console(args), [find_interpreter(name) for name in args.python], runner
    )


def run(args: Namespace) -> int:
    test = install_test(args)
    with scratch_folder() as scratch, test.progress.step("verify"):
        wheels = WheelSet(read_wheels(args.wheels, scratch))
        for thin in wheels.thins:
            needed = NativeRef.needed_by(thin)
            if needed and not any(needed.names(other) for other in wheels):
                raise InputError(f"{thin.label} needs its native wheel, {needed.name}.", "Give both wheels.")
        outcome = examine(wheels, wheel_recipe(args, wheels.project), Standard(test, args.for_pypi))
    return finish(args, outcome)
