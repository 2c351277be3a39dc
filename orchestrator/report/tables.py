"""Tables for `split --dry-run` and `match`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from orchestrator.report.findings import findings_text
from orchestrator.report.output import size_text, table

if TYPE_CHECKING:
    from orchestrator.check.match import Match
    from orchestrator.cutting.splitting import Placement

_LISTED = 12


def placements_text(placements: Sequence["Placement"], whole: bool) -> str:
    sections = []
    for wheel in dict.fromkeys(item.wheel for item in placements):
        groups: dict[tuple[str, str], list[Placement]] = defaultdict(list)
        for item in sorted(
            (item for item in placements if item.wheel == wheel), key=lambda item: (item.side, -item.size)
        ):
            groups[item.side, item.reason].append(item)
        rows = []
        totals: dict[str, int] = defaultdict(int)
        for (side, reason), group in groups.items():
            listed = len(group) if whole else _LISTED * (side != "thin" or group[0].binary)
            for item in group[:listed]:
                rows.append(
                    [side, size_text(item.size), item.file + (f" -> {item.to}" if side == "native" else ""), reason]
                )
            if rest := group[listed:]:
                rows.append([side, size_text(sum(item.size for item in rest)), f"({len(rest)} other files)", reason])
            totals[side] += sum(item.packed_size for item in group)
        total = ", ".join(f"{side} {size_text(size)}" for side, size in totals.items())
        sections.append(f"{wheel}\n{table(rows, '  ')}\n  Compressed: {total}")
    return "\n".join(sections)


def match_text(match: "Match", whole: bool) -> str:
    declared = {True: "admitted", False: "excluded", None: "-"}
    rows = [["candidate", "resolves", "declared range", "detail"]]
    rows += [[c.wheel, "yes" if c.resolves else "no", declared[c.declared], c.reason] for c in match.candidates]
    details = [finding for candidate in match.candidates for finding in candidate.findings] if whole else []
    pin = f"Suggested pin: {match.pin}" if match.pin else "No candidate resolves. -v lists what is missing."
    return "\n".join(filter(None, [table(rows), findings_text([*details, *match.findings], whole), pin, match.caveat]))
