"""What `split` says: the plan of a dry run, and what a real one gained."""

import shlex
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from orchestrator.base.findings.releases import PARTLY_SPLIT
from orchestrator.base.findings.splitting import SERVES_EVERY_PYTHON
from orchestrator.cli.report.outcome import release_next
from orchestrator.cli.report.output import size_text, table
from orchestrator.split.cutting.advice import ModuleSaving
from orchestrator.split.cutting.released import Option
from orchestrator.split.cutting.relocation import Cut, Reason, Relocation, Side
from orchestrator.split.finish.shipment import Outcome

_LISTED = 12
_SIDES: tuple[Side, ...] = ("native", "thin", "dropped")
# As many Python versions as CPython supports at one time.
_USUAL_PYTHONS = 5


def placement_fields(cut: Cut) -> list[dict[str, object]]:
    """Return the JSON of a dry run for one wheel."""
    wheel = cut.source
    return [
        {
            "wheel": wheel.label,
            "file": item.path,
            "side": item.side,
            "to": item.new_path,
            "reason": str(item.reason),
            "size": wheel.files[item.path].size,
            "packed_size": wheel.files[item.path].packed_size,
            "binary": item.path in wheel.binaries,
            "copied": item.is_copy,
        }
        for item in _largest_first(cut)
    ]


def cut_text(cut: Cut, whole: bool) -> str:
    rows = []
    for side in _SIDES:
        rows += _rows(cut, [item for item in _largest_first(cut) if item.side == side], whole)
    totals = [f"{side} {size_text(cut.packed_size(side))}" for side in _SIDES if cut.packed_size(side)]
    lines = [cut.source.label, table(rows, "  "), f"  Sizes above are unpacked. Compressed: {', '.join(totals)}"]
    if not cut.moved_binaries:
        lines.append("  No binary moves.")
    return "\n".join(lines)


def _largest_first(cut: Cut) -> list[Relocation]:
    return sorted(cut.relocations.values(), key=lambda item: -cut.source.files[item.path].size)


def _rows(cut: Cut, items: list[Relocation], whole: bool) -> list[list[str]]:
    """List the largest files of each reason, and sum up the rest."""
    files = cut.source.files
    rows = []
    shown: dict[Reason, int] = defaultdict(int)
    hidden: dict[Reason, list[Relocation]] = defaultdict(list)
    for item in items:
        is_notable = item.new_path != item.path or item.path in cut.source.binaries
        if whole or (is_notable and shown[item.reason] < _LISTED):
            shown[item.reason] += 1
            paths = f"{item.path} -> {item.new_path}" if item.moves else item.path
            rows.append([item.side, size_text(files[item.path].size), paths, str(item.reason)])
        else:
            hidden[item.reason].append(item)
    for reason, rest in hidden.items():
        size = sum(files[item.path].size for item in rest)
        rows.append([rest[0].side, size_text(size), f"({len(rest)} other files)", str(reason)])
    return rows


def module_savings_text(savings: Sequence[ModuleSaving], whole: bool) -> str:
    """Describe the first wheel's. Another Python's are the same."""
    own = [saving for saving in savings if saving.wheel == savings[0].wheel]
    rows = [
        [saving.module, f"{size_text(saving.size)} installed", f"{size_text(saving.packed_size)} to download"]
        for saving in own
    ]
    heading = "Listing a module under `[[split.optional]]` would save its own libraries:"
    return f"{heading}\n{table(rows if whole else rows[:_LISTED])}" if rows else ""


def options_text(options: Sequence[Option]) -> str:
    rows = [
        [option.way, size_text(option.upload), size_text(option.download), ", ".join(option.names)]
        for option in options
        if option.upload and option.download
    ]
    refusals = [f"{option.way}: refused. {option.refusal}" for option in options if option.refusal]
    return "\n".join([table([["", "Upload", "Largest download", "Names needed"], *rows]), *refusals]) if rows else ""


def gain_text(inputs: Sequence[Path], outcome: Outcome, out: Path) -> str:
    """Say how large the release is before and after, and what to do next."""
    delivered = outcome.wheels
    if any(wheel.gpu_arch and wheel.path.parent == out for wheel in delivered):
        return f"Next: split-build publish {shlex.quote(str(out))} --index INDEX"
    if any(wheel.gpu_arch for wheel in delivered):
        return "Next: publish each architecture's folder as an index of its own, with `split-build publish`."
    if all(wheel.origin == "given" for wheel in delivered):
        return "The wheels are unchanged. Publish them as they are."
    before = sum(path.stat().st_size for path in inputs)
    after = sum(wheel.size for wheel in delivered)
    lines = [f"This release was {size_text(before)} in {_wheels(len(inputs))}, and is now {size_text(after)}."]
    roles = [wheel.role for wheel in delivered]
    serves_every_python = any(finding.code == SERVES_EVERY_PYTHON.code for finding in outcome.findings)
    if roles == ["native", "thin"] and not serves_every_python:
        native, thin = delivered
        many_before, many_after = before * _USUAL_PYTHONS, native.size + thin.size * _USUAL_PYTHONS
        lines.append(
            f"Each further Python adds {size_text(thin.size)}, not {size_text(before)}. "
            f"With {_USUAL_PYTHONS} Pythons, a release is {size_text(many_after)}, not {size_text(many_before)}."
        )
    elif roles == [None] and "-py3-none-" in delivered[0].path.name and delivered[0].origin != "given":
        lines.append("Nothing in it depends on Python's ABI, so it needs no pair: this one wheel serves every Python.")
    if not outcome.verified:
        lines.append("The wheels were checked, and not run. `--verify` runs them, and compares them with the input.")
    is_partly_split = any(finding.code == PARTLY_SPLIT.code for finding in outcome.findings)
    others = " THE_OTHER_WHEELS" if is_partly_split and all(roles) else ""
    lines.append(release_next(out, others))
    return "\n".join(lines)


def _wheels(count: int) -> str:
    return "1 wheel" if count == 1 else f"{count} wheels"
