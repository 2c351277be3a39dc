"""What one module's syntax tree holds. Comments are not in the tree, and docstrings are passed over."""

import ast
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

# A tree takes a hundred times the memory of its source.
_LARGEST_PARSED = 16 << 20
IMPORTERS = ("__import__", "import_module")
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
                syntax.identifiers.add(f"{last_name(owner)}.{name}")
                if name in _TAKES_A_FOLDER:
                    in_folder_expressions.update(ast.walk(owner))
                elif name == "__file__" and node not in in_folder_expressions:
                    syntax.file_owners.add(last_name(owner))
            case ast.Constant(value=str(text) | bytes(text)) if node not in docstrings:
                syntax.strings.add(text if isinstance(text, str) else text.decode(errors="replace"))
            case ast.Call(func=function):
                syntax.identifiers.update(_names_called(node))
                if last_name(function) in _TAKES_A_FOLDER:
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


def last_name(node: ast.AST) -> str:
    """`a.b.c` gives `c`. What is no name gives the empty string."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _names_called(call: ast.Call) -> Iterator[str]:
    yield f"{last_name(call.func)}("
    match call:
        # This is how code reads a name that some systems lack, such as RTLD_GLOBAL.
        case ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value=str(name)), *_]):
            yield name
        case ast.Call(args=[ast.Constant(value=str(name)), *_]) if last_name(call.func) in IMPORTERS:
            yield from (f"import {part}" for part in name.split("."))
