"""`verify`."""

import os
import shlex
from argparse import Namespace

from orchestrator.builders.interpreters import find_interpreter
from orchestrator.cli.common import cache_dir, console, finish, project_of, wheel_recipe
from orchestrator.errors import InputError
from orchestrator.files import scratch_folder
from orchestrator.pipeline.verifying import InstallTest, verify_wheels
from orchestrator.wheels.read import read_wheels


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
        wheels = read_wheels(args.wheels, scratch)
        for wheel in wheels:
            wanted = wheel.manifest
            if wanted and wanted.role == "thin" and not any(other.name == wanted.native_name for other in wheels):
                raise InputError(f"{wheel.label} needs its native wheel, {wanted.native_name}.", "Give both wheels.")
        outcome = verify_wheels(wheels, wheel_recipe(args, project_of(wheels)), test, args.for_pypi)
    return finish(args, outcome)
