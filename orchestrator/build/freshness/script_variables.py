"""Which environment variables a project's build scripts read. Nothing here runs a script.

Reading cannot be exact. The answer leads to a warning, or to passing a variable that would else be withheld.
"""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from orchestrator.audit.pycode.text import parse

_IN_CMAKE = re.compile(r"(?<![(\w])ENV\{(\w+)\}|\$ENV\{(\w+)\}|\bENV\s+(\w+)")
_CMAKE_PACKAGE = re.compile(r"\bfind_package\s*\(\s*(\w+)", re.I)
# scikit-build-core's `{env = "X"}` and `if.env.X`, and Hatch's `{env:X}`.
_IN_TOML = re.compile(r"""\benv\s*=\s*["'](\w+)["']|\bif\.env\.(\w+)|\{env:(\w+)""")
_IN_SHELL = re.compile(r"\$[{(]?(\w+)|\bifn?def\s+(\w+)|^(?:export\s+)?(\w+)\s*[?+]=", re.M)
# Code inside another language's string, such as Meson's `run_command`, and Rust's `env::var`.
_IN_CALL = re.compile(r"""\b(?:environ(?:\.get)?|getenv|env::var(?:_os)?|printenv)\b[\s(\[,\\"']+(\w+)""")
_ABOUT_ENVIRONMENT = re.compile(r"environ\b|env\w*\(", re.I)
_PREFIX = re.compile(r"[A-Z][A-Z0-9_]+_")


def variables_read(scripts: Mapping[str, str]) -> dict[str, str]:
    """Map each variable that is read, or a glob such as `USE_*`, to the outermost script that reads it."""
    wrappers = {name for path in scripts for name in _wrappers_in(_tree_of(path, scripts[path], ()))}
    readers: dict[str, str] = {}
    for path in sorted(scripts, key=lambda path: (path.count("/"), path)):
        if path.endswith(".py"):
            names = set(_read_by_python(_tree_of(path, scripts[path], wrappers), wrappers))
        else:
            names = _read_by_other(path, scripts[path])
        readers |= dict.fromkeys(names - readers.keys(), path)
    return readers


def _tree_of(path: str, code: str, wrappers: Collection[str]) -> ast.AST:
    """Parsing is slow, so a script that cannot read a variable counts as empty. So does one that does not parse."""
    may_read = path.endswith(".py") and (_ABOUT_ENVIRONMENT.search(code) or any(name in code for name in wrappers))
    return (parse(code.encode()) if may_read else None) or ast.Module([], [])


def _read_by_other(path: str, code: str) -> set[str]:
    names = _found(_IN_CALL, code)
    if path.endswith(("CMakeLists.txt", ".cmake")):
        # find_package looks in these two of its own accord.
        packages = {spelling for name in _CMAKE_PACKAGE.findall(code) for spelling in (name, name.upper())}
        return names | _found(_IN_CMAKE, code) | {name + end for name in packages for end in ("_ROOT", "_DIR")}
    if path.endswith(".toml"):
        return _found(_IN_TOML, code)
    return names | _found(_IN_SHELL, code) - _set_before_use(code)


def _set_before_use(code: str) -> set[str]:
    """Return the variables that are a Makefile's or a shell script's own."""
    own, used = set(), set()
    for line in code.splitlines():
        used |= _found(_IN_SHELL, line)
        assignment = re.match(r"\s*(?:export\s+|local\s+)?(\w+)\s*:{0,2}=", line)
        if assignment and assignment[1] not in used:
            own.add(assignment[1])
    return own


def _read_by_python(tree: ast.AST, wrappers: Collection[str]) -> Iterator[str]:
    has_computed_names = any(not isinstance(key, ast.Constant) for key in _keys_looked_up(tree))
    yield from _strings(_keys_looked_up(tree))
    yield from filter(None, map(_glob_of, _keys_looked_up(tree)))
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and (_last_name(node.func) in wrappers or "env" in _last_name(node.func).lower()):
            yield from _strings(node.args[:1])
        elif has_computed_names and isinstance(node, ast.List | ast.Tuple | ast.Set):
            # As in `for name in ("A", "B"): os.getenv(name)`, and `name.startswith(("USE_", "BUILD_"))`.
            yield from (f"{text}*" if _PREFIX.fullmatch(text) else text for text in _strings(node.elts))
        elif has_computed_names and isinstance(node, ast.Call) and _last_name(node.func) == "startswith":
            yield from (f"{text}*" for text in _strings(node.args) if _PREFIX.fullmatch(text))


def _glob_of(key: ast.expr) -> str | None:
    """Return `*_DIR` for a name such as `f"{library}_DIR"` or `library + "_DIR"`."""
    if isinstance(key, ast.JoinedStr):
        parts = key.values
    elif isinstance(key, ast.BinOp) and isinstance(key.op, ast.Add):
        parts = [key.left, key.right]
    else:
        return None
    glob = "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in parts)
    return glob if glob.strip("*_") else None


def _keys_looked_up(tree: ast.AST) -> Iterator[ast.expr]:
    """Yield what gives the variable's name, wherever the environment is read."""
    for node in ast.walk(tree):
        match node:
            case ast.Subscript(value=owner, slice=key, ctx=ast.Load()) if _last_name(owner) == "environ":
                yield key
            case ast.Compare(left=key, comparators=[owner]) if _last_name(owner) == "environ":
                yield key
            case ast.Call(func=function, args=[key, *_]) if _last_name(function) == "getenv":
                yield key
            case ast.Call(func=ast.Attribute(value=owner), args=[key, *_]) if _last_name(owner) == "environ":
                yield key
            case ast.For(target=key, iter=items) | ast.comprehension(target=key, iter=items):
                if any(_last_name(part) == "environ" for part in ast.walk(items)):
                    yield key


def _wrappers_in(tree: ast.AST) -> Iterator[str]:
    """Yield the functions that look up a variable whose name they are given."""
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            parameters = {parameter.arg for parameter in node.args.args}
            if any(_last_name(key) in parameters for key in _keys_looked_up(node)):
                yield node.name


def _last_name(node: ast.AST) -> str:
    """Return `environ` for both `environ` and `os.environ`."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _strings(nodes: Iterable[ast.expr]) -> list[str]:
    texts = [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return [text for text in texts if text.isidentifier()]


def _found(pattern: re.Pattern[str], code: str) -> set[str]:
    return {name for match in pattern.finditer(code) for name in match.groups() if name}
