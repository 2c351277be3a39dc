"""Making every way into the bindings import the loader first."""

import io
import re
import tokenize
from collections.abc import Iterable, Iterator, Mapping

from orchestrator.binaries.names import base_name
from orchestrator.errors import BuildError
from orchestrator.recipe.model import LoaderPlace
from orchestrator.repair.generated import generate
from orchestrator.wheels.file import DATA, WheelFile
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import declares_namespace
from orchestrator.wheels.paths import folder_of, join

_SKIPPED_TOKENS = (tokenize.COMMENT, tokenize.NL)
_UNCHECKED, _CHECKED = b"\1\0\0\0", b"\3\0\0\0"


def add_hooks(wheel: Wheel, users: Iterable[str], main: str, loader: str, place: LoaderPlace | None) -> Wheel:
    """`users` are the binaries that need the native wheel."""
    files = dict(wheel.files)
    users = [path for path in users if not path.startswith(DATA)]
    entries = {path: _entry_point(wheel, path) for path in [*users, f"{main}/"]}
    modules = {entry for entry in entries.values() if entry}
    modules |= {
        path
        for path, entry in entries.items()
        if not entry and path in wheel.binaries and wheel.binaries[path].extension
    }
    if not modules:
        modules = {path for path in wheel.files if path.endswith(".py") and "/" not in path}
    if place:
        modules.discard(_entry_point(wheel, place.file) or place.file)
        files[place.file] = _hooked(wheel, place.file, loader, place.before)
    for path in sorted(modules):
        name = base_name(path)
        if path.endswith(".py"):
            files[path] = _hooked(wheel, path, loader, None)
        elif name.startswith("__init__."):
            # A compiled __init__ would win over ours.
            renamed = name.replace("__init__", "_compiled_init", 1)
            files[join(folder_of(path), renamed)] = files.pop(path).moved_to(join(folder_of(path), renamed))
            files[join(folder_of(path), "__init__.py")] = generate(
                join(folder_of(path), "__init__.py"), "shim", LOADER=loader, EXTENSION=renamed, IS_PACKAGE=True
            )
        else:
            # A package wins over a module of the same name, so the extension keeps its name and place.
            shim = join(folder_of(path), f"{name.partition('.')[0]}/__init__.py")
            if shim in wheel.files:
                files[shim] = _hooked(wheel, shim, loader, None)
            else:
                files[shim] = generate(shim, "shim", LOADER=loader, EXTENSION=f"../{name}", IS_PACKAGE=False)
    return wheel.with_files((files | _rechecked_bytecode(files)).values())


def _rechecked_bytecode(files: Mapping[str, WheelFile]) -> dict[str, WheelFile]:
    """Bytecode that is never held against its source (PEP 552) would hide an edit of that source."""
    changed = {}
    for path, member in files.items():
        if path.endswith(".pyc") and (found := re.fullmatch(r"(.*)__pycache__/([^./]+)\.[^/]+", path)):
            source = files.get(f"{found[1]}{found[2]}.py")
            if source and isinstance(source.content, bytes) and (data := member.read())[4:8] == _UNCHECKED:
                changed[path] = member.rewritten(data[:4] + _CHECKED + data[8:])
    return changed


def _entry_point(wheel: Wheel, path: str) -> str | None:
    """The `__init__` of the outermost package above `path` that this wheel alone owns."""
    folders = path.split("/")[:-1]
    for depth in range(1, len(folders) + 1):
        stem = "/".join([*folders[:depth], "__init__."])
        if compiled := next((other for other in wheel.binaries if other.startswith(stem)), None):
            return compiled
        if (member := wheel.files.get(stem + "py")) and not declares_namespace(member):
            return stem + "py"
    return None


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
    call = f"import {loader}; del {loader}"
    if row == len(lines):
        lines.append(newline * (bool(lines) and not lines[-1].endswith("\n")) + call + newline)
    elif (lead := lines[row][:column]).strip():
        lines[row] = f"{lead}{call}; {lines[row][column:]}"
    else:
        lines.insert(row, f"{lead}{call}  # makes the native wheel's libraries loadable{newline}")
    return wheel.files[path].rewritten("".join(lines).encode(encoding))


def _anchored(path: str, lines: list[str], anchor: str) -> tuple[int, int]:
    rows = [row for row, line in enumerate(lines) if anchor in line]
    if len(rows) != 1:
        message = f"`repair.loader` no longer applies: {len(rows)} lines of {path} hold {anchor!r}, not 1."
        raise BuildError(message, "Update the recipe for this release.")
    return rows[0], len(lines[rows[0]]) - len(lines[rows[0]].lstrip())


def _after_prologue(lines: list[str]) -> tuple[int, int]:
    """Where the first statement starts that is neither the docstring nor a `__future__` import.

    Tokens, not a syntax tree: the module may be written for a newer Python than ours.
    """
    for index, tokens in enumerate(_statements(lines)):
        words = [token for token in tokens if token.string not in "()"]
        is_docstring = index == 0 and all(token.type == tokenize.STRING for token in words)
        if not is_docstring and [token.string for token in tokens[:2]] != ["from", "__future__"]:
            return tokens[0].start[0] - 1, tokens[0].start[1]
    return len(lines), 0


def _statements(lines: list[str]) -> Iterator[list[tokenize.TokenInfo]]:
    tokens: list[tokenize.TokenInfo] = []
    for token in tokenize.generate_tokens(iter(lines).__next__):
        if token.type in (tokenize.NEWLINE, tokenize.ENDMARKER) or token.string == ";":
            if tokens:
                yield tokens
            tokens = []
        elif token.type not in _SKIPPED_TOKENS:
            tokens.append(token)
