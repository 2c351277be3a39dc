"""`verify`: check wheels, then install and run them."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from packaging.utils import canonicalize_name

from orchestrator.base.errors import InputError
from orchestrator.base.files import scratch_folder
from orchestrator.cli import flags
from orchestrator.cli.common import finish, wheel_recipe
from orchestrator.cli.install_test import install_test
from orchestrator.formats.wheels.model import StoredWheel
from orchestrator.formats.wheels.native import NativeRef
from orchestrator.formats.wheels.pins import own_pins
from orchestrator.formats.wheels.read import read_wheels
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.split.finish.examining import examine
from orchestrator.split.finish.standard import Standard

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


def _require_both_halves(wheels: WheelSet[StoredWheel]) -> None:
    given = {wheel.key for wheel in wheels}
    for wheel in wheels:
        natives = [
            canonicalize_name(needed.name) for needed in NativeRef.all_needed_by(wheel) if not needed.is_optional
        ]
        for name in natives or [pin.name for pin in own_pins(wheel)]:
            if name not in given:
                what = "native wheel" if natives else "bindings"
                raise InputError(f"{wheel.label} needs its {what}, {name}.", "Give both wheels.")
