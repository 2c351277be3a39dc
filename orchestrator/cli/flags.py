"""Flags that several commands have."""

import argparse
import os
import re
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from collections.abc import Collection
from datetime import date
from pathlib import Path
from typing import Any, get_args

from orchestrator.formats.wheels.names import wheel_paths
from orchestrator.recipe.model import PYTHON_TAG, Relocate
from orchestrator.recipe.sizes import bytes_of


def user_path(text: str) -> Path:
    """A shell does not expand the `~` in `--out=~/dist`."""
    return Path(os.path.expanduser(text))


_SHARED: dict[str, dict[str, Any]] = {
    "--out": {"type": user_path, "default": Path("dist"), "metavar": "DIR", "help": "where wheels go (default: dist)"},
    "--cache-dir": {"metavar": "DIR", "help": "build trees, logs and the cache (or SPLIT_BUILD_CACHE_DIR)"},
    "--recipe": {"metavar": "NAME|FILE", "help": "a recipe file, or a bundled recipe's name"},
    "--python": {"action": "append", "default": [], "metavar": "EXE|VERSION", "help": "an interpreter; repeatable"},
    "--variant": {
        "action": "append",
        "default": [],
        "metavar": "NAME",
        "help": "a variant; builds take several, and globs",
    },
}
ALL_SHARED_FLAGS = tuple(_SHARED)


def add_shared_flags(parser: ArgumentParser, used: Collection[str]) -> None:
    """Every command accepts all of these, so that one script can pass them to any. Help lists only those `used`."""
    add = parser.add_argument_group("shared flags").add_argument
    for flag, options in _SHARED.items():
        action = add(flag, **options)
        if flag not in used:
            action.help = argparse.SUPPRESS
    add("--json", action="store_true", help="print one JSON document")
    add("-v", "--verbose", action="store_true", help="show commands' output, and lists in full")
    add("-q", "--quiet", action="store_true", help="show no progress and no summary; errors still show")


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def size(text: str) -> int:
    number = bytes_of(text)
    if number is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not like 100MiB or 20GB")
    return number


class Wheels(argparse.Action):
    """Collects wheel files. Each argument may be a file, a folder or a pattern."""

    def __call__(self, parser: ArgumentParser, args: Namespace, values: Any, flag: str | None = None) -> None:
        arguments = [values] if isinstance(values, str | Path) else values
        setattr(args, self.dest, [*(getattr(args, self.dest) or ()), *wheel_paths(arguments)])


def add_wheels(parser: ArgumentParser) -> None:
    parser.add_argument("wheels", nargs="+", action=Wheels, metavar="WHEEL", help="wheel files, or folders of them")


def add_source(parser: ArgumentParser) -> None:
    parser.add_argument(
        "source", nargs="?", type=user_path, default=Path(), metavar="SOURCE", help="default: this folder"
    )


def add_plat(parser: ArgumentParser) -> None:
    parser.add_argument("--plat", metavar="TAG", help="fail if a wheel needs a newer system than this tag")


def add_checking(parser: ArgumentParser) -> None:
    parser.add_argument("--for-pypi", action="store_true", help="what PyPI would refuse is an error")
    parser.add_argument("--accept", action="append", default=[], metavar="CODE[:GLOB]", help="make a finding a note")


def add_runner(parser: ArgumentParser) -> None:
    parser.add_argument("--runner", metavar="COMMAND", help="starts a foreign Python, as 'wine python.exe' does")


def add_optional_verify(parser: ArgumentParser) -> None:
    add_runner(parser)
    parser.add_argument("--verify", action="store_true", help="also install the result and run it")


class _Supplier(argparse.Action):
    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, flag: str | None = None) -> None:
        if re.fullmatch(PYTHON_TAG, value):
            args.shared_from = value
        elif args.supplying_wheels is None:
            parser.error(f"--shared-from takes a Python's tag here, such as cp312, and not {value!r}")
        else:
            args.supplying_wheels = [*args.supplying_wheels, *wheel_paths([value])]


def add_relocate(parser: ArgumentParser, takes_wheels: bool = False) -> None:
    sides = "which files get new paths; auto takes the smallest release, which may be the whole wheels"
    parser.add_argument("--relocate", choices=get_args(Relocate), help=sides)
    if not takes_wheels:
        parser.add_argument("--merge", action="store_true", help="make one wheel for all Pythons, not a pair")
        extracting = "take static libraries out of their modules; default: with auto and several Pythons"
        parser.add_argument("--extract", action=BooleanOptionalAction, help=extracting)
    add_shared_from(parser, takes_wheels)


def add_shared_from(parser: ArgumentParser, takes_wheels: bool) -> None:
    supplier = "where builds differ, all get the files of this Python, such as cp312"
    if takes_wheels:
        supplier += "; or of this wheel, one for each platform"
    parser.set_defaults(supplying_wheels=[] if takes_wheels else None)
    parser.add_argument(
        "--shared-from", action=_Supplier, metavar="PYTHON|WHEEL" if takes_wheels else "PYTHON", help=supplier
    )


def add_native_wheel(parser: ArgumentParser) -> None:
    parser.add_argument("--native-wheel", type=user_path, metavar="FILE", help="use this native wheel, and make none")


def add_reusable_natives(parser: ArgumentParser) -> None:
    """`args.native_wheel` becomes a list."""
    add = parser.add_argument
    given = "use this native wheel and make none; with --reuse-native, one for each platform and variant"
    add("--native-wheel", action=Wheels, default=[], metavar="FILE", help=given)
    add("--reuse-native", action="store_true", help="pin the --native-wheel if its contents are unchanged")


def add_gpu_arch(parser: ArgumentParser) -> None:
    each = "a native wheel for this GPU architecture, in --out/ARCH; repeatable, or `all`"
    parser.add_argument("--gpu-arch", action="append", default=[], metavar="ARCH", help=each)
    together = "write pruned wheel variants, in --out itself, beside the unpruned wheel; uv then chooses"
    parser.add_argument("--gpu-variants", action="store_true", help=together)


def add_shrinking(parser: ArgumentParser) -> None:
    limit = "the limit for each wheel; a native one is divided, any other refused. PyPI takes 100MiB"
    parser.add_argument("--max-size", type=size, metavar="SIZE", help=limit)
    apart = "take debug information out of the wheels, into this folder"
    parser.add_argument("--debug-symbols", type=user_path, metavar="DIR", help=apart)


def add_date(parser: ArgumentParser) -> None:
    parser.add_argument("--date", type=date.fromisoformat, metavar="YYYY-MM-DD", help="default: today, in UTC")
    parser.add_argument("--serial", type=count, metavar="N", help="which of the date's nightlies this is")


def add_index(parser: ArgumentParser) -> None:
    parser.add_argument("--index", metavar="DIR|URL", help="publish to this static index")
    parser.add_argument("--keep", type=count, metavar="N", help="keep only the newest N versions there")
