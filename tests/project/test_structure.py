"""Boundaries of the source that import-linter cannot hold."""

import ast
import tomllib
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest
from kit import ROOT

pytestmark = pytest.mark.quick

PATHS = sorted((ROOT / "orchestrator").rglob("*.py"))
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text())
    for path in PATHS
}


def nodes(kind):
    return [(name, node) for name, tree in MODULES.items() for node in ast.walk(tree) if isinstance(node, kind)]


def test_only_the_proof_makes_a_passed():
    makers = {name for name, call in nodes(ast.Call) if isinstance(call.func, ast.Name) and call.func.id == "Passed"}
    assert makers == {"orchestrator.split.finish.proof"}


def test_no_imports_go_in_a_circle():
    """Late imports count, and those for the type checker too."""
    imports = defaultdict(set)
    for name, statement in nodes(ast.ImportFrom):
        for alias in statement.names:
            submodule = f"{statement.module}.{alias.name}"
            imports[name].add(submodule if submodule in MODULES else statement.module)
    assert imports["orchestrator.cli.split"] > {"orchestrator.cli.flags"}
    TopologicalSorter(imports).prepare()


def test_every_package_is_installed():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    assert {".".join(path.parent.relative_to(ROOT).parts) for path in PATHS} - set(listed) == set()
