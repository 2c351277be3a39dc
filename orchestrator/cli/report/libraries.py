"""What is in a wheel set: where libraries resolve, which wheels match, and CUDA code."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from orchestrator.audit.check.match import Match, MatchRow
from orchestrator.audit.linkage.graph import How, Linked, Resolved
from orchestrator.cli.report.output import findings_text, size_text, table
from orchestrator.formats.binaries.names import base_name
from orchestrator.split.gpu.code import GpuCode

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


# The table of `match`.

_HEADINGS = ["candidate", "resolves", "declared range", "detail"]
_DECLARED = {True: "admitted", False: "excluded", None: "-"}


def match_text(match: Match, whole: bool) -> str:
    """Return the verdicts and the suggested pin. With `whole`, list what each candidate lacks too."""
    findings = []
    if whole:
        for candidate in match.candidates:
            findings += candidate.findings
    findings += match.findings
    conclusion = f"Suggested pin: {match.pin}" if match.pin else "No candidate resolves. -v lists what is missing."
    parts = [table([_HEADINGS, *map(_row, match.candidates)]), findings_text(findings, whole), conclusion, match.caveat]
    return "\n".join(part for part in parts if part)


def _row(candidate: MatchRow) -> list[str]:
    return [candidate.wheel, "yes" if candidate.resolves else "no", _DECLARED[candidate.declared], candidate.reason]


# CUDA code, by library and architecture.


def gpu_targets_text(code: Sequence[GpuCode]) -> str:
    """One line for each library, with the targets that it holds."""
    rows = [[library.file, " ".join(library.bytes_by_target)] for library in code]
    return f"CUDA code:\n{table(rows, '  ')}" if rows else ""


def gpu_sizes_text(code: Sequence[GpuCode]) -> str:
    """The bytes of each target in each library, and what pruning would leave."""
    blocks = []
    for wheel in dict.fromkeys(library.wheel for library in code):
        libraries = [library for library in code if library.wheel == wheel]
        blocks.append(f"CUDA code in {wheel}:\n{table(_size_rows(libraries), '  ')}")
    return "\n".join(blocks)


def _size_rows(libraries: Sequence[GpuCode]) -> list[list[str]]:
    rows = []
    by_target: Counter[str] = Counter()
    kept: Counter[str] = Counter()
    for library in libraries:
        rows += _rows_of(library.file, library.bytes_by_target, library.bytes_kept)
        by_target.update(library.bytes_by_target)
        kept.update(library.bytes_kept)
    if len(libraries) > 1:
        rows += _rows_of("all libraries", by_target, kept)
    return rows


def _rows_of(title: str, by_target: dict[str, int], kept: dict[str, int]) -> list[list[str]]:
    total = sum(by_target.values())
    rows = [[size_text(total).rjust(9), title]]
    rows += [[size_text(size).rjust(9), f"  {target}"] for target, size in by_target.items()]
    rows += [[size_text(size).rjust(9), f"  left when pruned for {gpu}"] for gpu, size in kept.items()]
    return rows
