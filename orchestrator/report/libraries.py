"""Where libraries resolve: as a tree, as `ldd` would say it, and as a graph."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.binaries.names import base_name
from orchestrator.linkage.resolved import How, Linked, Resolved

_MOST_BINDINGS = 4
_DEEPEST_INDENT = 40 * len("|   ")


def _where(need: Resolved) -> str:
    if need.how is How.SYSTEM:
        return "the system"
    if need.how is How.MISSING:
        return "not found"
    if need.how is How.ALREADY_LOADED:
        return f"site-packages/{need.path} (already loaded)"
    return f"site-packages/{need.path}"


def _from_wheels(binary: Linked) -> int:
    """Count the binary's needs that a wheel meets."""
    return sum(need.path is not None for need in binary.needs)


class _Branch(NamedTuple):
    """A line of the tree that is still to be drawn."""

    need: Resolved
    indent: str
    is_last: bool


def tree_text(binaries: Sequence[Linked]) -> str:
    """Draw a tree for each binary that Python or the user opens. A library's own needs are drawn once."""
    by_path = {binary.path: binary for binary in binaries}
    drawn: set[str] = set()
    lines = []
    for binary in binaries:
        if binary.root:
            lines.append(f"{binary.path} ({binary.wheel})")
            lines += _tree_lines(binary, by_path, drawn)
    return "\n".join(lines)


def _tree_lines(root: Linked, by_path: Mapping[str, Linked], drawn: set[str]) -> Iterator[str]:
    # A stack, not recursion: a chain of libraries can be longer than Python's limit.
    stack = _branches(root, "")
    while stack:
        need, indent, is_last = stack.pop()
        fork, below = ("`-- ", "    ") if is_last else ("|-- ", "|   ")
        line = f"{indent}{fork}{need.name} => {_where(need)}"
        library = by_path.get(need.path or "")
        if library and library.path not in drawn:
            drawn.add(library.path)
            stack += _branches(library, (indent + below)[:_DEEPEST_INDENT])
        elif library and _from_wheels(library):
            line += " (above)"
        yield line


def _branches(binary: Linked, indent: str) -> list[_Branch]:
    """Return the binary's needs with the last one first, as a stack wants them."""
    return [_Branch(need, indent, is_last=index == 0) for index, need in enumerate(reversed(binary.needs))]


def bindings_text(binaries: Sequence[Linked], whole: bool) -> str:
    """List what the bindings link. Those that take most from the wheels come first."""
    bindings = {binary.path: binary for binary in binaries if binary.bindings and _from_wheels(binary)}
    if not bindings:
        return ""
    ordered = sorted(bindings.values(), key=_from_wheels, reverse=True)
    shown = ordered if whole else ordered[:_MOST_BINDINGS]
    lines = ["Libraries:"]
    for binary in shown:
        lines.append(f"  {binary.path}")
        lines += [f"    {need.name} => {_where(need)}" for need in binary.needs if need.how is not How.SYSTEM]
        from_system = [base_name(need.name) for need in binary.needs if need.how is How.SYSTEM]
        if from_system:
            lines.append(f"    from the system: {', '.join(from_system)}")
    if len(shown) < len(ordered):
        lines.append(f"  ... and {len(ordered) - len(shown)} more (-v lists all)")
    return "\n".join(lines)


def mermaid(binaries: Sequence[Linked]) -> str:
    """Return a Mermaid diagram of which binary needs which."""
    ids: dict[str, str] = {}

    def id_of(path: str) -> str:
        return ids.setdefault(_mermaid_label(path), f"n{len(ids)}")

    arrows: dict[str, None] = {}
    for binary in binaries:
        for need in binary.needs:
            if need.path:
                arrows[f"  {id_of(binary.path)} --> {id_of(need.path)}"] = None
    boxes = [f'  {node}["{label}"]' for label, node in ids.items()]
    return "\n".join(["```mermaid", "graph LR", *boxes, *arrows, "```"])


def _mermaid_label(path: str) -> str:
    folder, _, name = path.rpartition("/")
    # An extension module loses its interpreter's suffix, so that every Python shares one box.
    if ".cp" in name:
        name = name.partition(".")[0]
    return "".join(map(_mermaid_character, f"{folder}/{name}"))


def _mermaid_character(character: str) -> str:
    """Anything that Mermaid could take for syntax is written as a character code."""
    return character if character.isalnum() or character in "/._-+" else f"#{ord(character)};"
