"""What one module's syntax tree holds. Comments are not in the tree, and docstrings are passed over."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

from orchestrator.wheels.packages import lineage
from orchestrator.wheels.paths import folder_of

# A tree takes a hundred times the memory of its source.
_LARGEST_PARSED = 16 << 20
_TAKES_A_FOLDER = ("dirname", "parent", "parents")


@dataclass
class Syntax:
    identifiers: set[str] = field(default_factory=set)
    """`os.walk(top)` gives `os`, `os.walk`, `walk(` and `top`."""
    strings: set[str] = field(default_factory=set)
    """Its literals. An f-string gives its fixed pieces, and itself with `{}` for each field."""
    imported: set[str] = field(default_factory=set)
    """Each part of each name in an import statement."""
    file_owners: set[str] = field(default_factory=set)
    """`_core` for `CDLL(_core.__file__)`, but not for `dirname(_core.__file__)`."""


def parse(source: bytes) -> ast.Module | None:
    """Return None for code that is too large, or was written for another Python than ours."""
    if len(source) > _LARGEST_PARSED:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def syntax_of(tree: ast.Module) -> Syntax:
    syntax = Syntax()
    # The walk meets a node before its children, so these are known in time.
    docstrings: set[ast.AST] = set()
    in_folder_expressions: set[ast.AST] = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(id=name) | ast.FunctionDef(name=name):
                syntax.identifiers.add(name)
            case ast.Attribute(value=owner, attr=name):
                syntax.identifiers.add(f"{_last_name(owner)}.{name}")
                if name in _TAKES_A_FOLDER:
                    in_folder_expressions.update(ast.walk(owner))
                elif name == "__file__" and node not in in_folder_expressions:
                    syntax.file_owners.add(_last_name(owner))
            case ast.Constant(value=str(text) | bytes(text)) if node not in docstrings:
                syntax.strings.add(text if isinstance(text, str) else text.decode(errors="replace"))
            case ast.Call(func=function):
                syntax.identifiers.update(_names_called(node))
                if _last_name(function) in _TAKES_A_FOLDER:
                    in_folder_expressions.update(ast.walk(node))
            case ast.Expr(value=ast.Constant() as docstring):
                docstrings.add(docstring)
            case ast.JoinedStr(values=parts):
                syntax.strings.add("".join(str(p.value) if isinstance(p, ast.Constant) else "{}" for p in parts))
            case ast.alias(name=name, asname=other_name):
                syntax.imported.update([*name.split("."), other_name or name])
            case ast.ImportFrom(module=str(name)):
                syntax.imported.update(name.split("."))
    syntax.identifiers |= syntax.imported
    return syntax


def _last_name(node: ast.AST) -> str:
    """`a.b.c` gives `c`. What is no name gives the empty string."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _names_called(call: ast.Call) -> Iterator[str]:
    yield f"{_last_name(call.func)}("
    match call:
        # This is how code reads a name that some systems lack, such as RTLD_GLOBAL.
        case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(name)), *_]):
            yield name
        case ast.Call(func=ast.Name(id="__import__"), args=[ast.Constant(value=str(name)), *_]):
            yield name


def modules_imported(tree: ast.Module, path: str) -> Iterator[str]:
    """Yield the modules that importing the file at `path` imports, in order."""
    # A package often calls its own set-up functions. Another module's functions run later, if ever.
    statements = ast.walk(tree) if path.endswith("__init__.py") else _outside_functions(tree)
    imports = [node for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
    for statement in sorted(imports, key=lambda node: (node.lineno, node.col_offset)):
        prefix = _source_of(statement, path) if isinstance(statement, ast.ImportFrom) else []
        for alias in statement.names:
            yield from lineage(".".join([*prefix, alias.name]))


def _source_of(statement: ast.ImportFrom, path: str) -> list[str]:
    """Return the parts of the name after `from`. One dot is the file's own package, and each further dot goes up."""
    named = [statement.module] if statement.module else []
    if not statement.level:
        return named
    package = folder_of(path).split("/")
    return package[: len(package) - statement.level + 1] + named


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr):
            yield child
            yield from _outside_functions(child)
