"""Choosing the command, and fitting hints to it. Each command's module has `add_flags`, beside its handler `run`."""

import argparse
import re
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import NamedTuple, NoReturn

from orchestrator.base.errors import InputError
from orchestrator.base.version import VERSION
from orchestrator.cli.flags import add_shared_flags


class Subcommand(NamedTuple):
    module: str
    summary: str


COMMANDS = {
    "split": Subcommand("split", "cut finished wheels in two"),
    "merge": Subcommand("merge", "make one wheel for all Pythons, with no second name"),
    "check": Subcommand("check", "will this set of wheels load? Runs nothing"),
    "verify": Subcommand("verify", "check wheels, then install and run them"),
    "release": Subcommand("release", "make all the files of one version fit together, ready to upload"),
    "publish": Subcommand("publish", "add finished wheels to a static index"),
    "init": Subcommand("init", "write a first recipe for a source tree or a wheel"),
    "all": Subcommand("all", "build from source, repair and verify"),
    "cibuildwheel": Subcommand("cibuildwheel", "build with the project's cibuildwheel set-up, and cut the result"),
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
    if words[:1] in (["headers"], ["cibuildwheel"]) and "--" in words:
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


# Fitting a hint to the running command.
#
# Code that several commands share writes one hint for all of them, and may name a flag that this command lacks. Such a
# flag is replaced by its recipe key. If it has none, the advice that needs it is left out.

RECIPE_KEYS = {
    "--accept": "check.accept",
    "--add-path": "repair.search",
    "--exclude": "repair.external",
    "--gpu-arch": "split.gpu-arch",
    "--plat": "repair.plat",
    "--relocate": "split.relocate",
    "--runner": "verify.runners",
}
_FLAG = re.compile(r"(?<![^\s`(])--[a-z][a-z-]*")
_QUOTED = re.compile(r"`[^`]*`")
# Only --accept and --relocate are followed by their values in hints.
_FLAG_WITH_VALUE = re.compile(
    r"`(?P<quoted>--[a-z-]+)(?: (?P<value>[^`]+))?`"
    r"|`[^`]*`"
    r"|(?<!\S)(?P<bare>--[a-z-]+)(?: (?:CODE\S*?(?=\.?(?:\s|$))|(?P<code>[a-z]+(?:-[a-z]+)+)))?"
)
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z`])")
_BEFORE_A_CLAUSE = re.compile(r"(?=, (?:or|and|with) |; )")
_CONJUNCTION = re.compile(r"^(, (or|and|with)|;) ")


@dataclass(frozen=True)
class CommandHints:
    command: str

    def fit(self, hint: str) -> str | None:
        """Return what the command's user can follow of `hint`, which may be nothing."""
        if not self._lacking(hint):
            return hint
        sentences = map(self._fit_sentence, _BETWEEN_SENTENCES.split(hint))
        return " ".join(filter(None, sentences)) or None

    def _fit_sentence(self, sentence: str) -> str:
        if not self._lacking(sentence):
            return sentence
        clauses = [self._with_keys(clause, sentence) for clause in _BEFORE_A_CLAUSE.split(sentence.removesuffix("."))]
        kept = _CONJUNCTION.sub("", "".join(clause for clause in clauses if not self._lacking(clause)))
        return f"{kept[0].upper()}{kept[1:]}." if kept else ""

    def _with_keys(self, clause: str, sentence: str) -> str:
        if "--recipe" not in flags_of(self.command):
            return clause
        lacking = self._lacking(clause)

        def key_for(found: re.Match[str]) -> str:
            flag = found["quoted"] or found["bare"]
            key = RECIPE_KEYS.get(flag)
            if flag not in lacking or not key or key in sentence:
                return found[0]
            if found["code"]:
                return f"`{found['code']}` under `{key}` in the recipe"
            setting = f'{key} = "{found["value"]}"' if found["value"] else key
            return f"`{setting}` in the recipe"

        return _FLAG_WITH_VALUE.sub(key_for, clause)

    def _lacking(self, text: str) -> set[str]:
        """Return the flags in `text` that are split-build's, and not this command's."""
        # A quoted command line, such as `verify --source DIR`, says whose its flags are.
        prose = _QUOTED.sub(lambda quoted: quoted[0] if quoted[0].startswith("`-") else "", text)
        named = set(_FLAG.findall(prose))
        if not named or named <= flags_of(self.command):
            return set()
        # Asking a command for its flags imports it, so the search stops at the first that has the flag.
        are_ours = all(any(flag in flags_of(command) for command in COMMANDS) for flag in named)
        return named - flags_of(self.command) if are_ours else set()
