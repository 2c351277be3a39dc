"""Globs over paths and names, and `{name}` placeholders."""

import re
from collections.abc import Callable, Mapping, Sequence
from fnmatch import translate
from functools import cache

from pathspec import GitIgnoreSpec


def matcher(globs: Sequence[str]) -> Callable[[str], bool]:
    return _matcher(tuple(globs))


@cache
def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    if not globs:
        return lambda path: False
    spec = GitIgnoreSpec.from_lines(globs)
    # Most paths of a large tree match no glob at all; one expression says so many times faster.
    sources = [re.sub(r"\(\?P<\w+>", "(?:", p.regex.pattern) for p in spec.patterns if p.include and p.regex]
    any_glob = re.compile("|".join(f"(?:{source})" for source in sources)).search
    return lambda path: bool(any_glob(path)) and spec.match_file(path)


@cache
def any_of(globs: tuple[str, ...]) -> Callable[[str], object]:
    """Matches a whole name, in any letter case: for variables and libraries, not for paths."""
    return re.compile("|".join(map(translate, globs)), re.I).match


def expand(text: str, values: Mapping[str, str]) -> str:
    """Fill in known placeholders. Other braces, as in Python code, stay."""
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)
