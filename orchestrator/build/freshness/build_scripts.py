"""Finding a project's build scripts, and reading them as text. Nothing here runs one."""

import ast
import posixpath
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from orchestrator.audit.pycode.text import parse

_AT_THE_TOP = ("pyproject.toml", "setup.py", "setup.cfg", "Cargo.toml", "meson.build", "CMakeLists.txt")
# Build tools find these by themselves. A Python or shell script counts only if another script names it.
_TOOL_SCRIPT = re.compile(
    r"(^|/)(CMakeLists\.txt|meson\.build|(GNU)?[Mm]akefile(\.am|\.in)?|configure(\.ac)?|build\.rs)$|\.(cmake|mk)$"
    r"|^(setup\.py|pyproject\.toml|hatch_build\.py|pdm_build\.py)$"
)
_NOT_BUILT = re.compile(r"(^|/)(\.[^/]+|docs?|tests?|examples?|benchmarks?)/")
_IMPORT = re.compile(r"^[ \t]*((?:from [\w.]+ )?import (?:\([^)]*\)|.*))", re.M)
_NAMED_SCRIPT = re.compile(r"(?<![\w./-])[\w./-]+\.(?:py|sh|bash)\b")
# A string is matched first, so that a # inside it stays.
_STRING_OR_COMMENT = re.compile(r"""("(?:[^"\\\n]|\\.)*"|'[^'\n]*')|(?s:#\[\[.*?\]\])|(?<!\S)#.*""")


def top_level_text(source: Path) -> str:
    """Return the text of the scripts from which a build starts."""
    scripts = [source / name for name in _AT_THE_TOP]
    return "\n".join(script.read_text("utf-8", "replace") for script in scripts if script.is_file())


def build_scripts(source: Path, paths: Collection[str], commands: str, package: str) -> dict[str, str]:
    """Return the code of each build script among `paths`. `commands` are the recipe's, which may name some.

    Python scripts are not followed into `package`, the project's own: that leads to its run-time code.
    """
    waiting = [path for path in paths if _TOOL_SCRIPT.search(path)]
    waiting += [path for path in _scripts_named("", commands, package) if path in paths]
    scripts: dict[str, str] = {}
    while waiting:
        path = waiting.pop()
        if path in scripts or _NOT_BUILT.search(path) or not (source / path).is_file():
            continue
        code = (source / path).read_text("utf-8-sig", "replace")
        scripts[path] = code if path.endswith(".py") else _STRING_OR_COMMENT.sub(lambda found: found[1] or "", code)
        waiting += [named for named in _scripts_named(path, scripts[path], package) if named in paths]
    return scripts


def _scripts_named(path: str, code: str, package: str) -> Iterator[str]:
    """Yield the places of the scripts that one may run or import: beside it, or from the top of the source."""
    names = [name.lstrip("/") for name in _NAMED_SCRIPT.findall(code)]
    if path.endswith(".py"):
        names = [name for name in (*names, *_imported_files(code)) if package not in f"{path}/{name}".split("/")]
    for name in names:
        yield posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
        yield posixpath.normpath(name)


def _imported_files(code: str) -> Iterator[str]:
    """Parsing only the import statements is many times faster than parsing the script."""
    tree = parse("\n".join(_IMPORT.findall(code)).encode()) or parse(code.encode())
    for node in ast.walk(tree) if tree else ():
        if isinstance(node, ast.Import):
            modules = [alias.name.replace(".", "/") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folder = "../" * (node.level - 1) + (node.module or "").replace(".", "/")
            modules = [folder, *(posixpath.join(folder, alias.name) for alias in node.names)]
        else:
            continue
        yield from (module + ending for module in modules for ending in (".py", "/__init__.py"))
