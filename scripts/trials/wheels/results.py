"""What try-wheels found: a file and a line for each project, and the totals."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field

LAYOUTS = ("libraries", "bindings")
WHOLE, WITH_SUPPLIER = "whole", "auto with --shared-from"
SAME, REFUSED, STOPPED, DIFFERS = "same", "refused", "stopped by verify", "DIFFERS with status 0"
NOT_RUN = "does not import here, whole or split"
WORTH_CUTTING = 0.2
"""A release counts if this much of a wheel does not depend on Python."""


@dataclass
class Result:
    project: str
    version: str
    wheels: int
    independent_share: float
    before: int
    after: int
    outcomes: dict = field(default_factory=dict)
    auto: str = WHOLE
    with_supplier: int = 0
    """The bytes after, with `--shared-from` where that is offered."""
    did_work: bool = False
    cpu_seconds: float = 0
    own_mb: int = 0
    tools_mb: int = 0
    """The peak memory of `split` itself, and of the largest program that it started."""
    notes: list = field(default_factory=list)

    def note_memory(self, own_mb, tools_mb):
        self.own_mb, self.tools_mb = max(self.own_mb, own_mb), max(self.tools_mb, tools_mb)

    @property
    def is_cut(self):
        return self.auto != WHOLE and self.outcomes[self.auto] != STOPPED

    def line(self):
        facts = [f"{layout} {outcome}" for layout, outcome in self.outcomes.items()]
        facts.append(f"auto: {self.auto}")
        facts.append(f"{self.independent_share:.0%} independent of Python")
        facts.append(f"{self.before:,} bytes in {self.wheels} -> {self.after:,}")
        facts += [f"{self.with_supplier:,} with --shared-from"] * (self.with_supplier != self.after)
        facts += ["real work"] * (self.did_work and bool({SAME, DIFFERS} & set(self.outcomes.values())))
        return f"{self.project} {self.version}: {'; '.join(facts)}; {self.cpu_seconds:.0f} CPU s"


class Results:
    def __init__(self, folder):
        self.folder, self.all, self.not_tried = folder, [], []
        folder.mkdir(parents=True, exist_ok=True)

    def stored(self, project):
        file = self.folder / f"{project}.json"
        return Result(**json.loads(file.read_text())) if file.exists() else None

    def add(self, result):
        self.all.append(result)
        draft = self.folder / f"{result.project}.draft"
        draft.write_text(json.dumps(asdict(result), indent=1))
        draft.replace(draft.with_suffix(".json"))

    def having(self, outcome):
        return [
            f"{item.project} ({name})" for item in self.all for name, had in item.outcomes.items() if had == outcome
        ]

    def totals(self):
        yield f"\n{len(self.all)} releases, {sum(item.cpu_seconds for item in self.all) / 60:.1f} CPU minutes"
        for layout in LAYOUTS:
            yield f"{layout}: {_counts(item.outcomes[layout] for item in self.all)}"
        yield f"auto: {_counts(item.auto for item in self.all)}"
        gaining = [item.project for item in self.all if item.with_supplier < item.after]
        yield f"  smaller with --shared-from: {_names(gaining)}"
        # A release of one wheel, such as an abi3 one, has no second copy to save.
        several = [item for item in self.all if item.wheels > 1]
        worthy = [item for item in several if item.independent_share >= WORTH_CUTTING]
        single = [item for item in self.all if item.wheels == 1 and item.independent_share >= WORTH_CUTTING]
        for title, items in (("all releases", self.all), ("with a wheel for each Python", several)):
            yield f"{title}: {_sizes(items)}"
        yield f"  and a fifth or more independent of Python: {_sizes(worthy)}"
        left = [item.project for item in worthy if not item.is_cut]
        yield f"  left whole: {len(left)} of {len(worthy)}: {_names(left)}"
        yield f"A fifth or more independent, but one wheel serves both Pythons already: {len(single)}"
        for title, name in (("split itself", "own_mb"), ("a program that it starts", "tools_mb")):
            peaks = sorted(((getattr(item, name), item.project) for item in self.all), reverse=True)
            yield f"Most memory, {title}: {_names(f'{project} {size} MB' for size, project in peaks[:6])}"
        yield f"Not tried: {_names(self.not_tried)}"
        yield f"Stopped by verify: {_names(self.having(STOPPED))}"
        yield f"Differing with status 0: {_names(self.having(DIFFERS))}"


def _counts(words):
    return ", ".join(f"{count} {word}" for word, count in Counter(words).most_common())


def _names(names):
    return ", ".join(names) or "none"


def _sizes(results):
    before, after = sum(item.before for item in results), sum(item.after for item in results)
    shared = sum(item.with_supplier for item in results)
    return f"{len(results)}, {before:,} bytes before and {after:,} after; {shared:,} with --shared-from"
