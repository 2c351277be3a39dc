"""What an expression of a module is made from, once its variables are followed back."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from orchestrator.pycode.syntax import last_name


class Ingredients(NamedTuple):
    strings: frozenset[str] = frozenset()
    names: frozenset[str] = frozenset()
    """Those that the module does not assign, such as `__file__` and `RTLD_GLOBAL`."""


class Variables:
    """Every value that each name of a module is given, in whatever scope."""

    def __init__(self, tree: ast.Module) -> None:
        self._tree = tree

    def ingredients_of(self, expression: ast.expr, parameters: Mapping[str, Ingredients]) -> Ingredients:
        """`parameters` are those of the function that is running."""
        strings: set[str] = set()
        names: set[str] = set()
        followed: set[str] = set()
        waiting = [expression]
        while waiting:
            for node in ast.walk(waiting.pop()):
                match node:
                    case ast.Constant(value=str(text)):
                        strings.add(text)
                    case ast.Attribute(attr=name):
                        names.add(name)
                    case ast.Name(id=name) if name in parameters:
                        strings |= parameters[name].strings
                        names |= parameters[name].names
                    case ast.Name(id=name) if name not in self._values:
                        names.add(name)
                    case ast.Name(id=name) if name not in followed:
                        followed.add(name)
                        waiting += self._values[name]
        return Ingredients(frozenset(strings), frozenset(names))

    @cached_property
    def _values(self) -> dict[str, list[ast.expr]]:
        values = defaultdict(list)
        for node in ast.walk(self._tree):
            for name, value in _assignments(node):
                values[name].append(value)
        return dict(values)


def _assignments(node: ast.AST) -> Iterator[tuple[str, ast.expr]]:
    match node:
        case ast.Assign(targets=targets, value=value):
            yield from ((name, value) for target in targets for name in _names_in(target))
        case ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr() if node.value:
            yield from ((name, node.value) for name in _names_in(node.target))
        case ast.For(target=target, iter=items) | ast.comprehension(target=target, iter=items):
            yield from ((name, items) for name in _names_in(target))
        case ast.Call(func=ast.Attribute(value=ast.Name() as items, attr="append" | "extend"), args=[value]):
            yield last_name(items), value
        case ast.FunctionDef(name=name):
            results = (inner.value for inner in ast.walk(node) if isinstance(inner, ast.Return))
            yield from ((name, value) for value in results if value)


def _names_in(target: ast.expr) -> list[str]:
    return [node.id for node in ast.walk(target) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
