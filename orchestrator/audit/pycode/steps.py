"""What importing one module does that bears on loading libraries, in the order in which it does it.

It follows calls of the module's own functions. A step under a condition that only running would settle is not certain.
"""

import ast
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from orchestrator.audit.pycode.answer import NO, Answer
from orchestrator.audit.pycode.text import IMPORTERS, last_name
from orchestrator.formats.wheels.links import OPENERS_IN_PYTHON
from orchestrator.formats.wheels.packages import lineage
from orchestrator.formats.wheels.paths import folder_of
from orchestrator.formats.wheels.platforms import MARKER_VALUES, System

# The conditions of `if` statements that a wheel's platform settles.

_MARKER_NAMES = {"sys.platform": "sys_platform", "os.name": "os_name", "platform.system()": "platform_system"}
# Code asks these about the wheel's own files and folders, which are there.
_TESTS_OF_EXISTENCE = ("exists", "isdir", "isfile", "is_dir", "is_file")


def truth_of(condition: ast.expr, system: System) -> bool | None:
    """Return whether the condition holds when a module is imported on `system`, or None if only running tells."""
    match condition:
        case ast.Constant(value=value):
            return bool(value)
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            inner = truth_of(operand, system)
            return None if inner is None else not inner
        case ast.BoolOp(op=operator, values=values):
            truths = [truth_of(value, system) for value in values]
            decisive = isinstance(operator, ast.Or)
            return decisive if decisive in truths else None if None in truths else not decisive
        case ast.Compare(left=left, ops=[operator], comparators=[right]):
            return _comparison(_text_of(left, system), operator, right)
        case ast.Call():
            return _truth_of_call(condition, system)
    return False if last_name(condition) == "TYPE_CHECKING" else None


def _truth_of_call(call: ast.Call, system: System) -> bool | None:
    match call:
        case ast.Call(func=ast.Attribute(value=owner, attr="startswith"), args=[ast.Constant(value=str(start))]):
            text = _text_of(owner, system)
            return None if text is None else text.startswith(start)
        case ast.Call(func=ast.Name(id="hasattr"), args=[_, ast.Constant(value="add_dll_directory")]):
            return system == "windows"
    return True if last_name(call.func) in _TESTS_OF_EXISTENCE else None


def _comparison(text: str | None, operator: ast.cmpop, right: ast.expr) -> bool | None:
    if text is None:
        return None
    match operator, right:
        case ast.Eq() | ast.NotEq(), ast.Constant(value=value):
            return (text == value) == isinstance(operator, ast.Eq)
        case ast.In() | ast.NotIn(), ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
            values = [item.value for item in items if isinstance(item, ast.Constant)]
            return (text in values) == isinstance(operator, ast.In) if len(values) == len(items) else None
    return None


def _text_of(expression: ast.expr, system: System) -> str | None:
    """Return the value of `sys.platform` and its like."""
    match expression:
        case ast.Name(id="__name__"):
            return "not __main__"
        case ast.Attribute(value=ast.Name(id=module), attr=name):
            spelled = f"{module}.{name}"
        case ast.Call(func=ast.Attribute(value=ast.Name(id=module), attr=name)):
            spelled = f"{module}.{name}()"
        case _:
            return None
    return MARKER_VALUES[system].get(_MARKER_NAMES.get(spelled, ""))


# What an expression of a module is made from, once its variables are followed back.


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


# What importing one module does that bears on loading libraries, in the order in which it does it.

ADDS_DLL_FOLDER = ("add_dll_directory", "AddDllDirectory", "SetDllDirectory")
# Functions that call one another can make the work grow without end.
_MOST_CALLS_FOLLOWED = 500
_DEEPEST_CALL = 12


class Action(Enum):
    IMPORT = auto()
    OPEN = auto()
    ADD_DLL_FOLDER = auto()
    SET_FLAGS = auto()
    """`sys.setdlopenflags`, which decides how later extension modules are opened."""


class Step(NamedTuple):
    action: Action
    module: str
    """The file that takes the step."""
    is_certain: bool
    imported: str = ""
    """Empty for an import whose name is computed."""
    argument: Ingredients = Ingredients()
    is_global: Answer = NO
    """Whether it asks that a library's symbols serve the whole process."""
    is_guarded: bool = False
    """It is inside `try`, so the module goes on if it fails."""


class _Ending(Enum):
    """How some statements end."""

    GOES_ON = auto()
    MAY_LEAVE = auto()
    LEAVES = auto()
    """By `return`, `break` or `continue`."""


def steps_of(tree: ast.Module, path: str, system: System) -> list[Step]:
    run = _PaperRun(tree, path, system)
    run.block(tree.body, is_certain=True)
    return run.steps


class _PaperRun:
    def __init__(self, tree: ast.Module, path: str, system: System) -> None:
        self.steps: list[Step] = []
        self._path, self._system = path, system
        self._tree = tree
        self._functions: dict[str, ast.FunctionDef] = {}
        self._running: list[ast.FunctionDef] = []
        self._parameters: dict[str, Ingredients] = {}
        self._calls_followed = 0

    def block(self, statements: Sequence[ast.stmt], is_certain: bool) -> _Ending:
        ending = _Ending.GOES_ON
        for statement in statements:
            last = self._statement(statement, is_certain and ending is _Ending.GOES_ON)
            if last is _Ending.LEAVES:
                return last
            ending = last if last is _Ending.MAY_LEAVE else ending
        return ending

    def _statement(self, statement: ast.stmt, is_certain: bool) -> _Ending:
        for call, is_reached in _calls_in(statement):
            self._call(call, is_certain and is_reached)
        match statement:
            case ast.Import() | ast.ImportFrom():
                is_eager = not getattr(statement, "is_lazy", False)
                for name in _names_imported(statement, self._path):
                    self._import(name, is_certain and is_eager)
            case ast.FunctionDef(name=name):
                self._functions[name] = statement
            case ast.Return() | ast.Break() | ast.Continue():
                return _Ending.LEAVES
            case ast.If():
                return self._branches(statement, is_certain)
            case ast.With(body=body):
                return self.block(body, is_certain)
            case ast.ClassDef(body=body):
                self.block([inner for inner in body if not isinstance(inner, ast.FunctionDef)], is_certain)
            case ast.For(body=body) | ast.While(body=body):
                self.block(body, is_certain and isinstance(statement, ast.For))
                return (
                    _Ending.MAY_LEAVE
                    if any(isinstance(n, ast.Return) for n in ast.walk(statement))
                    else _Ending.GOES_ON
                )
            case ast.Try(body=body, handlers=handlers, orelse=otherwise, finalbody=last):
                first = len(self.steps)
                endings = [self.block([*body, *otherwise], is_certain)]
                self.steps[first:] = [
                    step._replace(is_guarded=step.is_guarded or bool(handlers)) for step in self.steps[first:]
                ]
                endings += [self.block(handler.body, is_certain=False) for handler in handlers]
                self.block(last, is_certain)
                return _either(endings)
            case ast.Match(cases=cases):
                return _either([_Ending.GOES_ON, *(self.block(case.body, is_certain=False) for case in cases)])
        return _Ending.GOES_ON

    def _branches(self, statement: ast.If, is_certain: bool) -> _Ending:
        truth = truth_of(statement.test, self._system)
        if truth is not None:
            return self.block(statement.body if truth else statement.orelse, is_certain)
        return _either([self.block(branch, is_certain=False) for branch in (statement.body, statement.orelse)])

    def _import(self, name: str, is_certain: bool) -> None:
        self.steps += [Step(Action.IMPORT, self._path, is_certain, part) for part in lineage(name)]

    def _call(self, call: ast.Call, is_certain: bool) -> None:
        name = last_name(call.func)
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        if isinstance(call.func, ast.Name) and name in self._functions:
            self._follow(self._functions[name], call, is_certain)
        elif not arguments:
            return
        elif name in IMPORTERS:
            self._import(_name_given(call, self._path), is_certain)
        elif name == "setdlopenflags":
            self.steps.append(Step(Action.SET_FLAGS, self._path, is_certain, is_global=self._is_global(arguments)))
        elif name.startswith(ADDS_DLL_FOLDER):
            self.steps.append(Step(Action.ADD_DLL_FOLDER, self._path, is_certain, "", self._made_of(arguments[0])))
        elif any(opener in f"{name}(" for opener in OPENERS_IN_PYTHON):
            is_global = self._is_global(arguments[1:])
            self.steps.append(Step(Action.OPEN, self._path, is_certain, "", self._made_of(arguments[0]), is_global))

    def _follow(self, function: ast.FunctionDef, call: ast.Call, is_certain: bool) -> None:
        is_too_far = self._calls_followed > _MOST_CALLS_FOLLOWED or len(self._running) > _DEEPEST_CALL
        if is_too_far or function in self._running:
            return
        self._calls_followed += 1
        outer = self._parameters
        given = dict(zip((parameter.arg for parameter in function.args.args), call.args, strict=False))
        given |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
        self._parameters = outer | {name: self._made_of(value) for name, value in given.items()}
        self._running.append(function)
        # A decorator may do anything with the function, and a generator does not start when it is called.
        is_plain = not function.decorator_list and not any(isinstance(node, ast.Yield) for node in ast.walk(function))
        self.block(function.body, is_certain and is_plain)
        self._running.pop()
        self._parameters = outer

    def _is_global(self, flags: Sequence[ast.expr]) -> Answer:
        if not flags:
            return NO
        parts = [self._made_of(flag) for flag in flags]
        names = {name for part in parts for name in (*part.names, *part.strings)}
        if "RTLD_GLOBAL" in names and "RTLD_LOCAL" not in names:
            return Answer("yes", self._path)
        is_spelled_local = "RTLD_GLOBAL" not in names and any(name.startswith("RTLD_") for name in names)
        return NO if is_spelled_local else Answer("unknown", self._path)

    def _made_of(self, expression: ast.expr) -> Ingredients:
        return self._variables.ingredients_of(expression, self._parameters)

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self._tree)


def _either(endings: Sequence[_Ending]) -> _Ending:
    return endings[0] if len(set(endings)) == 1 else _Ending.MAY_LEAVE


def _calls_in(node: ast.AST, is_reached: bool = True) -> Iterator[tuple[ast.Call, bool]]:
    """Yield the calls of a statement's own expressions, inner ones first, each with whether it is sure to be made."""
    for place, child in enumerate(ast.iter_child_nodes(node)):
        if not isinstance(child, ast.stmt | ast.Lambda | ast.ExceptHandler | ast.match_case):
            # `a and b` has its operator as its first child.
            is_optional = place > (1 if isinstance(node, ast.BoolOp) else 0) and isinstance(
                node, ast.BoolOp | ast.IfExp
            )
            yield from _calls_in(child, is_reached and not is_optional)
    if isinstance(node, ast.Call):
        yield node, is_reached


def _names_imported(statement: ast.Import | ast.ImportFrom, path: str) -> list[str]:
    if isinstance(statement, ast.Import):
        return [alias.name for alias in statement.names]
    source = _absolute("." * statement.level + (statement.module or ""), path)
    return [f"{source}.{alias.name}" for alias in statement.names]


def _name_given(call: ast.Call, path: str) -> str:
    """Return the name that `import_module` gets, or "" if it is computed."""
    match call.args:
        case [ast.Constant(value=str(name)), *_]:
            return _absolute(name, path)
    return ""


def _absolute(name: str, path: str) -> str:
    """One dot is the file's own package, and each further dot goes up."""
    rest = name.lstrip(".")
    dots = len(name) - len(rest)
    if not dots:
        return name
    package = folder_of(path.rpartition("site-packages/")[2]).split("/")
    return ".".join(filter(None, [*package[: len(package) - dots + 1], rest]))
