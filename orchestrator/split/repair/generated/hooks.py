"""Making every way into the bindings import the loader first."""

import io
import re
import tokenize
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from orchestrator.base.errors import BuildError
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import declares_namespace
from orchestrator.formats.wheels.paths import folder_of, join
from orchestrator.recipe.model import LoaderPlace
from orchestrator.split.repair.generated.template import generate

_SKIPPED_TOKENS = (tokenize.COMMENT, tokenize.NL)
_CACHED_BYTECODE = re.compile(r"(?P<folder>.*)__pycache__/(?P<module>[^./]+)\.[^/]+")
# The flags of a .pyc file, which follow its magic number.
_UNCHECKED, _CHECKED = b"\1\0\0\0", b"\3\0\0\0"


def add_hooks(wheel: Wheel, users: Iterable[str], main: str, loader: str, place: LoaderPlace | None) -> Wheel:
    """Make the loader run before any of `users` is opened. Those are the binaries that need the native wheel."""
    inits = package_inits(wheel)
    modules = _ways_in(wheel, [path for path in users if not path.startswith(DATA)], main, inits)
    changed = []
    if place:
        modules.discard(outermost_init(place.file, inits) or place.file)
        changed.append(_hooked(wheel, place.file, loader, place.before))
    compiled_inits = []
    for path in sorted(modules):
        if path.endswith(".py"):
            changed.append(_hooked(wheel, path, loader, None))
        elif base_name(path).startswith("__init__."):
            compiled_inits.append(path)
            changed += _package_behind_shim(wheel.files[path], loader)
        else:
            changed.append(_module_shim(wheel, path, loader))
    wheel = wheel.without(compiled_inits).adding(changed)
    return with_rechecked_bytecode(wheel)


def has_way_in(wheel: Wheel, users: Iterable[str], main: str) -> bool:
    """Whether the wheel has any module that could import the loader."""
    return bool(_ways_in(wheel, list(users), main, package_inits(wheel)))


def _ways_in(wheel: Wheel, users: list[str], main: str, inits: Mapping[str, str]) -> set[str]:
    """Return the modules of which one is imported before any of `users`."""
    modules = set()
    # The main package is always hooked: its code may open a library by path.
    for path in [*users, f"{main}/"]:
        init = outermost_init(path, inits)
        if init:
            modules.add(init)
        elif path in wheel.binaries and wheel.binaries[path].extension:
            modules.add(path)
    return modules or {path for path in wheel.files if path.endswith(".py") and "/" not in path}


def package_inits(wheel: Wheel) -> dict[str, str]:
    """Map each package's folder to its `__init__`, for the packages that this wheel alone owns."""
    inits = {}
    for path, file in wheel.files.items():
        if f"/{path}".endswith("/__init__.py") and not declares_namespace(file):
            inits[folder_of(path)] = path
    # Python prefers a compiled __init__.
    return inits | {folder_of(path): path for path in wheel.binaries if base_name(path).startswith("__init__.")}


def outermost_init(path: str, inits: Mapping[str, str]) -> str | None:
    """Return the `__init__` that Python runs first on its way to `path`."""
    folders = path.split("/")[:-1]
    enclosing = ["/".join(folders[:depth]) for depth in range(1, len(folders) + 1)]
    return next((inits[folder] for folder in enclosing if folder in inits), None)


def _package_behind_shim(init: WheelFile, loader: str) -> list[WheelFile]:
    """A compiled `__init__` would win over ours, so it gets another name."""
    folder = folder_of(init.path)
    renamed = base_name(init.path).replace("__init__", "_compiled_init", 1)
    shim = generate(join(folder, "__init__.py"), "shim", [loader], LOADER=loader, EXTENSION=renamed, IS_PACKAGE=True)
    return [init.moved_to(join(folder, renamed)), shim]


def _module_shim(wheel: Wheel, path: str, loader: str) -> WheelFile:
    """A package wins over a module of the same name, so the extension keeps its name and place."""
    name = base_name(path)
    shim = join(folder_of(path), f"{name.partition('.')[0]}/__init__.py")
    if shim in wheel.files:
        return _hooked(wheel, shim, loader, None)
    return generate(shim, "shim", [loader], LOADER=loader, EXTENSION=f"../{name}", IS_PACKAGE=False)


def with_rechecked_bytecode(wheel: Wheel) -> Wheel:
    """Bytecode that is never held against its source (PEP 552) would hide an edit of that source."""
    changed = []
    for file in wheel.files.values():
        cached = file.path.endswith(".pyc") and _CACHED_BYTECODE.fullmatch(file.path)
        source = cached and wheel.files.get(f"{cached['folder']}{cached['module']}.py")
        # Only the files that we have written are held in memory.
        if source and isinstance(source.content, bytes):
            data = file.read()
            if data[4:8] == _UNCHECKED:
                changed.append(file.rewritten(data[:4] + _CHECKED + data[8:]))
    return wheel.adding(changed)


class _Position(NamedTuple):
    row: int
    column: int


def _hooked(wheel: Wheel, path: str, loader: str, anchor: str | None) -> WheelFile:
    if path not in wheel.files:
        raise BuildError(f"`repair.loader` names {path}, which {wheel.label} does not hold.", "Correct the recipe.")
    data = wheel.files[path].read()
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        lines = io.StringIO(data.decode(encoding), newline="").readlines()
        row, column = _anchored(path, lines, anchor) if anchor else _after_prologue(lines)
    except (SyntaxError, UnicodeDecodeError, tokenize.TokenError) as error:
        raise BuildError(f"{path} is not valid Python, so the loader cannot be added: {error}") from error
    newline = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    # Freezers follow only import statements. A lazy one (PEP 810) does nothing until its module is used.
    call = f"import {loader}; {loader}.enter(globals()); del {loader}"
    if row == len(lines):
        if lines and not lines[-1].endswith("\n"):
            lines[-1] += newline
        lines.append(call + newline)
    elif lines[row][:column].strip():
        # The statement follows a semicolon.
        lines[row] = f"{lines[row][:column]}{call}; {lines[row][column:]}"
    else:
        indent = lines[row][:column]
        lines.insert(row, f"{indent}{call}  # finds the project's other wheel{newline}")
    return wheel.files[path].rewritten("".join(lines).encode(encoding))


def _anchored(path: str, lines: list[str], anchor: str) -> _Position:
    rows = [row for row, line in enumerate(lines) if anchor in line]
    if len(rows) != 1:
        message = f"`repair.loader` no longer applies: {len(rows)} lines of {path} hold {anchor!r}, not 1."
        raise BuildError(message, "Update the recipe for this release.")
    line = lines[rows[0]]
    return _Position(rows[0], len(line) - len(line.lstrip()))


def _after_prologue(lines: list[str]) -> _Position:
    """Where the first statement starts that is neither the docstring nor a `__future__` import.

    Tokens, not a syntax tree: the module may be written for a newer Python than ours.
    """
    for index, tokens in enumerate(_statements(lines)):
        words = [token for token in tokens if token.string not in "()"]
        is_docstring = index == 0 and all(token.type == tokenize.STRING for token in words)
        if not is_docstring and [token.string for token in tokens[:2]] != ["from", "__future__"]:
            line_number, column = tokens[0].start
            return _Position(line_number - 1, column)
    return _Position(len(lines), 0)


def _statements(lines: list[str]) -> Iterator[list[tokenize.TokenInfo]]:
    tokens: list[tokenize.TokenInfo] = []
    for token in tokenize.generate_tokens(iter(lines).__next__):
        if token.type in (tokenize.NEWLINE, tokenize.ENDMARKER) or token.string == ";":
            if tokens:
                yield tokens
            tokens = []
        elif token.type not in _SKIPPED_TOKENS:
            tokens.append(token)
