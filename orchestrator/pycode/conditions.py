"""The conditions of `if` statements that a wheel's platform settles."""

import ast

from orchestrator.pycode.syntax import last_name
from orchestrator.wheels.platforms import MARKER_VALUES, System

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
