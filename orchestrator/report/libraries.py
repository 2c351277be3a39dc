"""Where libraries resolve: as a tree, as `ldd` would say it, and as a graph."""

from collections.abc import Iterator, Sequence

from orchestrator.binaries.names import base_name
from orchestrator.check.static import Linked, Resolved

_MOST_BINDINGS = 4


def _where(need: Resolved) -> str:
    if need.path is None:
        return "the system" if need.how == "system" else "not found"
    return f"site-packages/{need.path}" + " (already loaded)" * (need.how == "already loaded")


def tree_text(binaries: Sequence[Linked]) -> str:
    by_path = {binary.path: binary for binary in binaries}
    drawn: set[str] = set()

    def draw(binary: Linked, indent: str) -> Iterator[str]:
        for index, need in enumerate(binary.needs, 1):
            last = index == len(binary.needs)
            repeated = need.path in drawn and any(inner.path for inner in by_path[need.path].needs)
            yield f"{indent}{'`-- ' if last else '|-- '}{need.name} => {_where(need)}{' (above)' * repeated}"
            if need.path in by_path and need.path not in drawn:
                drawn.add(need.path)
                yield from draw(by_path[need.path], indent + ("    " if last else "|   "))

    return "\n".join(line for b in binaries if b.root for line in (f"{b.path} ({b.wheel})", *draw(b, "")))


def bindings_text(binaries: Sequence[Linked], whole: bool) -> str:
    """The bindings that take most from the wheels come first."""
    bindings = {
        binary.path: binary for binary in binaries if binary.bindings and any(need.path for need in binary.needs)
    }
    ordered = sorted(bindings.values(), key=lambda binary: -sum(bool(need.path) for need in binary.needs))
    shown = ordered if whole else ordered[:_MOST_BINDINGS]
    lines = []
    for binary in shown:
        lines.append(f"  {binary.path}")
        lines += [f"    {need.name} => {_where(need)}" for need in binary.needs if need.how != "system"]
        if system := [base_name(need.name) for need in binary.needs if need.how == "system"]:
            lines.append(f"    from the system: {', '.join(system)}")
    if len(shown) < len(ordered):
        lines.append(f"  ... and {len(ordered) - len(shown)} more (-v lists all)")
    return "\n".join(["Libraries:", *lines]) if lines else ""


def mermaid(binaries: Sequence[Linked]) -> str:
    """Extension modules lose their interpreter's suffix, so that every Python shares one node."""

    def label(path: str) -> str:
        folder, _, name = path.rpartition("/")
        short = name.partition(".")[0] if ".cp" in name else name
        return "".join(char if char.isalnum() or char in "/._-+" else f"#{ord(char)};" for char in f"{folder}/{short}")

    edges = dict.fromkeys((label(b.path), label(need.path)) for b in binaries for need in b.needs if need.path)
    ids = {name: f"n{index}" for index, name in enumerate(dict.fromkeys(name for edge in edges for name in edge))}
    lines = [f'  {node}["{name}"]' for name, node in ids.items()] + [f"  {ids[a]} --> {ids[b]}" for a, b in edges]
    return "\n".join(["```mermaid", "graph LR", *lines, "```"])
