"""Every command and flag."""

import argparse
import re
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import NoReturn

from orchestrator.errors import InputError
from orchestrator.version import VERSION

Parser = argparse.ArgumentParser
Flags = Callable[[Parser], None]


class _Parser(Parser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}.", f"See `{self.prog} --help`.")


def _quantity(units: dict[str, int], example: str) -> Callable[[str], int]:
    def convert(text: str) -> int:
        found = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]*)", text.strip().lower())
        if not found or found[2] not in units:
            raise argparse.ArgumentTypeError(f"{text!r} is not like {example}")
        return int(float(found[1]) * units[found[2]])

    return convert


_BYTES = {"": 1, "b": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("ib", 1024))
}
_size = _quantity(_BYTES, "20GB")
_age = _quantity({"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400, "w": 604800}, "12h or 30d")


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 up")
    return int(text)


def _shared(parser: Parser) -> None:
    add = parser.add_argument_group("shared flags").add_argument
    add("--out", type=Path, default=Path("dist"), metavar="DIR", help="where wheels go (default: dist)")
    add("--cache-dir", metavar="DIR", help="build trees and the cache (or SPLIT_BUILD_CACHE_DIR)")
    add("--recipe", metavar="NAME|FILE", help="a recipe file, or a bundled recipe's name")
    add("--python", action="append", default=[], metavar="EXE|VERSION", help="an interpreter; repeatable")
    add("--variant", action="append", default=[], metavar="NAME", help="a variant's name or a glob; repeatable")
    add("--json", action="store_true", help="print one JSON document")
    add("-v", "--verbose", action="store_true", help="show commands' output, and lists in full")
    add("-q", "--quiet", action="store_true", help="show only errors and warnings")


def _source(parser: Parser) -> None:
    parser.add_argument("source", nargs="?", type=Path, default=Path(), metavar="SOURCE", help="default: this folder")


def _wheels(parser: Parser) -> None:
    parser.add_argument("wheels", nargs="+", type=Path, metavar="WHEEL")


def _plat(parser: Parser) -> None:
    parser.add_argument("--plat", metavar="TAG", help="fail if a wheel needs a newer system than this tag")


def _building(parser: Parser) -> None:
    _plat(parser)
    parser.add_argument("--cache-url", metavar="URL", help="a shared cache (or SPLIT_BUILD_CACHE_URL)")
    parser.add_argument("--force", action="store_true", help="ignore the cache, and build from clean trees")


def _one_build(parser: Parser) -> None:
    parser.add_argument("--in-place", action="store_true", help="build and clean in the checkout, not in a mirror")
    parser.add_argument("--set-version", metavar="VERSION", help="stamp the wheels with this version")


def _configure_only(parser: Parser) -> None:
    parser.add_argument("--configure-only", action="store_true", help="only configure, every variant by default")


def _develop(parser: Parser) -> None:
    parser.add_argument("--install", action="store_true", help="install the result into the active environment")


def _native_wheel(parser: Parser) -> None:
    parser.add_argument("--native-wheel", type=Path, metavar="FILE", help="use this native wheel, and make none")


def _python(parser: Parser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--verify", action="store_true", help="verify fully, not only by import")
    group.add_argument("--no-verify", action="store_true", help="do not verify")


def _checking(parser: Parser) -> None:
    parser.add_argument("--for-pypi", action="store_true", help="what PyPI would refuse is an error")
    parser.add_argument("--accept", action="append", default=[], metavar="CODE[:GLOB]", help="make a finding a note")


def _runner(parser: Parser) -> None:
    parser.add_argument("--runner", metavar="COMMAND", help="starts a foreign Python, as 'wine python.exe' does")


def _optional_verify(parser: Parser) -> None:
    _runner(parser)
    parser.add_argument("--verify", action="store_true", help="also install the result and run it")


def _split(parser: Parser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="show what goes where and why; write nothing")


def _repair(parser: Parser) -> None:
    add = parser.add_argument
    add("--against", action="extend", nargs="+", default=[], type=Path, metavar="WHEEL", help="load from and pin these")
    add("--exclude", action="append", default=[], metavar="GLOB", help="libraries that must not be bundled")
    add("--add-path", action="append", default=[], metavar="DIR", help="where to find libraries to bundle")


def _check(parser: Parser) -> None:
    parser.add_argument("--tree", action="store_true", help="draw where each library resolves")


def _match(parser: Parser) -> None:
    parser.add_argument("extension", type=Path, metavar="EXTENSION")
    parser.add_argument("candidates", nargs="+", type=Path, metavar="CANDIDATE")


def _headers(parser: Parser) -> None:
    add = parser.add_argument
    parser.epilog = "Anything after -- goes to the preprocessor as it is."
    add("files", nargs="+", type=Path, metavar="FILE")
    add("--against", action="extend", nargs="+", required=True, type=Path, metavar="WHEEL", help="who has the headers")
    add("--compile-commands", "-p", type=Path, metavar="PATH", help="a compile_commands.json, or its folder")
    for flag, value in (("-I", "DIR"), ("-D", "NAME[=VALUE]"), ("-U", "NAME"), ("-std=", "STANDARD")):
        add(flag.rstrip("="), dest="flags", action="append", default=[], type=flag.__add__, metavar=value)


def _dated(parser: Parser) -> None:
    parser.add_argument("--date", type=date.fromisoformat, metavar="YYYY-MM-DD", help="default: today, in UTC")
    parser.add_argument("--serial", type=_count, metavar="N", help="which of the date's nightlies this is")


def _plan(parser: Parser) -> None:
    add = parser.add_argument
    add("--option", metavar="NAME", help="show where this option is on, and why")
    add("--against", metavar="OLD_RECIPE", help="show the jobs that the edit since then reaches")
    add("--format", choices=["text", "json", "github"], default="text", help="github: job matrices for Actions")
    add("--nightly", action="store_true", help="give the jobs nightly versions")


def _index(parser: Parser) -> None:
    parser.add_argument("--index", metavar="DIR|URL", help="publish to this static index")
    parser.add_argument("--keep", type=_count, metavar="N", help="keep only the newest N versions there")


def _nightly(parser: Parser) -> None:
    parser.add_argument("--jobs", "-j", type=_count, metavar="N", help="builds at once (default: the cores, up to 4)")


def _init(parser: Parser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--print", action="store_true", help="print the recipe; write nothing")
    group.add_argument("--schema", action="store_true", help="print the recipe's JSON Schema, for editors")


def _cache(parser: Parser) -> None:
    parser.add_argument("action", nargs="?", choices=["list", "prune"], default="list")
    parser.add_argument("--max-size", type=_size, metavar="SIZE", help="prune until the rest fits, such as 20GB")
    parser.add_argument("--max-age", type=_age, metavar="AGE", help="prune what was last used longer ago, such as 30d")


_STEP = (_source, _building, _one_build)
_COMMANDS: dict[str, tuple[str, str, tuple[Flags, ...]]] = {
    "all": ("build", "native, clean, python, repair, verify", (*_STEP, _develop, _native_wheel, _configure_only)),
    "native": ("build", "build the native wheel", (*_STEP, _configure_only)),
    "clean": ("build", "clean the python phase's tree", _STEP),
    "python": ("build", "build thin wheels against the native wheel", (*_STEP, _develop, _native_wheel, _python)),
    "repair": (
        "repair",
        "make the phases' wheels, or an extension, load",
        (_wheels, _repair, _plat, _checking, _optional_verify),
    ),
    "verify": ("verify", "check wheels, then install and run them", (_wheels, _checking, _runner)),
    "plan": ("plan", "show every job; build nothing", (*_STEP, _plan, _dated, _configure_only)),
    "split": (
        "split",
        "cut finished wheels in two",
        (_wheels, _split, _native_wheel, _plat, _checking, _optional_verify),
    ),
    "check": ("check", "will this set of wheels load? Runs nothing", (_wheels, _check, _checking)),
    "match": ("match", "which library wheels can an extension load against?", (_match,)),
    "headers": ("headers", "find macros that sources define again", (_headers,)),
    "nightly": (
        "nightly",
        "build, verify and publish the matrix",
        (_source, _building, _nightly, _dated, _index, _configure_only),
    ),
    "publish": ("publish", "add finished wheels to a static index", (_wheels, _index)),
    "init": ("init", "write a first recipe for a source tree or a wheel", (_source, _init)),
    "cache": ("cache", "list or prune the cache", (_cache,)),
}
# What a command that lacks a flag sees for it.
_ABSENT = dict.fromkeys(
    (
        "plat",
        "set_version",
        "native_wheel",
        "runner",
        "cache_url",
        "index",
        "in_place",
        "force",
        "install",
        "configure_only",
    )
)


def build_parser() -> Parser:
    parser = _Parser(
        prog="split-build", description="Ship a large native library once, and a thin wheel for each Python."
    )
    parser.add_argument("--version", action="version", version=f"split-build {VERSION}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (module, summary, flags) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.set_defaults(module=module, accept=[], exclude=[], add_path=[], **_ABSENT)
        for add_flags in (*flags, _shared):
            add_flags(command)
    return parser


def parse(words: list[str]) -> argparse.Namespace:
    passed: list[str] = []
    if words[:1] == ["headers"] and "--" in words:
        words, passed = words[: words.index("--")], words[words.index("--") + 1 :]
    args = build_parser().parse_args(words)
    args.passed = passed
    return args
