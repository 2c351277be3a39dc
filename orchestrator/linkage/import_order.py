"""Which modules Python has imported by the time that it reaches one of a package's own."""

import ast
from collections.abc import Iterator, Sequence

from orchestrator.linkage.sources import parse_module
from orchestrator.wheels.file import WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of

_PACKAGE_FILE = "__init__.py"


def module_name(path: str) -> str:
    """`demo/_C.cpython-312-darwin.so` gives `demo._C`, and `demo/__init__.py` gives `demo`."""
    *folders, file_name = path.split("/")
    stem = file_name.partition(".")[0]
    return ".".join(folders if stem == "__init__" else [*folders, stem])


class ImportOrder:
    """Follows import statements through the Python code of one project."""

    def __init__(self, wheels: Sequence[Wheel]) -> None:
        sources = [file for wheel in wheels for file in wheel.files.values() if file.path.endswith(".py")]
        self._modules = {module_name(file.path): file for file in sources}
        self._imports: dict[str, list[str]] = {}

    def of(self, package: str) -> dict[str, int]:
        """Return the modules that importing `package` in a fresh process imports, each with its place in the order."""
        places: dict[str, int] = {}
        # A stack, not recursion: a chain of imports can be longer than our own limit.
        stack = [_with_packages(package)]
        while stack:
            name = next(stack[-1], None)
            if name is None:
                stack.pop()
            elif name not in places:
                places[name] = len(places)
                stack.append(iter(self._imported_by(name)))
        return places

    def _imported_by(self, module: str) -> list[str]:
        if module not in self._imports:
            file = self._modules.get(module)
            self._imports[module] = list(_imports_in(file)) if file else []
        return self._imports[module]


def _with_packages(module: str) -> Iterator[str]:
    """Python imports `a` and `a.b` on its way to `a.b.c`."""
    parts = module.split(".")
    return (".".join(parts[: end + 1]) for end in range(len(parts)))


def _imports_in(file: WheelFile) -> Iterator[str]:
    tree = parse_module(file.read())
    if tree is None:
        return
    # A package often calls its own set-up functions. Another module's functions run later, if ever.
    is_package = file.path.endswith(_PACKAGE_FILE)
    statements = ast.walk(tree) if is_package else _outside_functions(tree)
    imports = [node for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
    for statement in sorted(imports, key=lambda node: (node.lineno, node.col_offset)):
        prefix = _source_of(statement, file.path) if isinstance(statement, ast.ImportFrom) else []
        for alias in statement.names:
            yield from _with_packages(".".join([*prefix, alias.name]))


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
