"""Choosing the command. Each command's module has its flags in `add_flags`, beside its handler `run`."""

import argparse
from functools import cache
from importlib import import_module
from typing import NamedTuple, NoReturn

from orchestrator.cli.flags import add_shared_flags
from orchestrator.errors import InputError
from orchestrator.system.version import VERSION


class Subcommand(NamedTuple):
    module: str
    summary: str


COMMANDS = {
    "split": Subcommand("split", "cut finished wheels in two"),
    "check": Subcommand("check", "will this set of wheels load? Runs nothing"),
    "verify": Subcommand("verify", "check wheels, then install and run them"),
    "release": Subcommand("release", "make all the files of one version fit together, ready to upload"),
    "publish": Subcommand("publish", "add finished wheels to a static index"),
    "init": Subcommand("init", "write a first recipe for a source tree or a wheel"),
    "all": Subcommand("all", "build from source: native, clean, python, repair, verify"),
    "native": Subcommand("native", "build the native wheel"),
    "clean": Subcommand("clean", "clean the python phase's tree"),
    "python": Subcommand("python", "build thin wheels against the native wheel"),
    "develop": Subcommand("develop", "install the pair as an editable"),
    "plan": Subcommand("plan", "show every job; build nothing"),
    "nightly": Subcommand("nightly", "build, verify and publish the matrix"),
    "repair": Subcommand("repair", "fix library loading in a pair or an extension"),
    "match": Subcommand("match", "which library wheels can an extension load against?"),
    "headers": Subcommand("headers", "find macros that sources define again"),
    "cache": Subcommand("cache", "list or prune the cache"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}.", f"See `{self.prog} --help`.")


def parse(words: list[str]) -> argparse.Namespace:
    """Parse a command line. The result's `run` is the command's handler. Raise InputError for wrong usage."""
    description = "Ship a large native library once, and a thin wheel for each Python."
    parser = _Parser(prog="split-build", description=description)
    parser.add_argument("--version", action="version", version=f"split-build {VERSION}")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=command.summary, description=command.summary, allow_abbrev=False)
        # Only the chosen command is imported: start-up counts in a rebuild with nothing to do.
        if words[:1] == [name]:
            _add_command(subparser, command)
    # argparse cannot keep what follows `--` apart from a command's own positional arguments.
    passed: list[str] = []
    if words[:1] == ["headers"] and "--" in words:
        divider = words.index("--")
        words, passed = words[:divider], words[divider + 1 :]
    return parser.parse_args(words, argparse.Namespace(passed=passed))


@cache
def flags_of(name: str) -> frozenset[str]:
    """Return the long flags that a command's help lists."""
    parser = argparse.ArgumentParser()
    _add_command(parser, COMMANDS[name])
    listed = [action for action in parser._actions if action.help != argparse.SUPPRESS]
    return frozenset(flag for action in listed for flag in action.option_strings if flag.startswith("--"))


def _add_command(parser: argparse.ArgumentParser, command: Subcommand) -> None:
    module = import_module(f"{__package__}.{command.module}")
    module.add_flags(parser)
    add_shared_flags(parser, module.SHARED_FLAGS)
    parser.set_defaults(run=module.run)
