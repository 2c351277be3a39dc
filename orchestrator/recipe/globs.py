"""Globs over paths and names, and `{name}` placeholders."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import translate
from functools import cache

from pathspec import GitIgnoreSpec


def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    """Return a test for paths, by the rules of .gitignore."""
    return _matcher(tuple(globs))


@cache
def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    if not globs:
        return lambda path: False
    spec = GitIgnoreSpec.from_lines(globs)
    # Most paths of a large tree match no glob at all; one expression says so many times faster.
    expressions = [pattern.regex.pattern for pattern in spec.patterns if pattern.include and pattern.regex]
    alternatives = "|".join(f"(?:{expression})" for expression in expressions)
    # pathspec gives a group the same name in each of them, which one expression may not do.
    any_glob = re.compile(re.sub(r"\(\?P<\w+>", "(?:", alternatives)).search
    return lambda path: bool(any_glob(path)) and spec.match_file(path)


@cache
def any_of(globs: tuple[str, ...]) -> Callable[[str], object]:
    """Return a test for whole names in any letter case: for variables and libraries, not for paths."""
    return re.compile("|".join(map(translate, globs)), re.I).match


def expand(text: str, values: Mapping[str, str]) -> str:
    """Fill in known placeholders. Other braces stay, as in Python code and in `${prefix}`."""
    return re.sub(r"(?<!\$)\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)
