"""Whether a cut is worth making, and whether the other layout would do better."""

from orchestrator.cutting.relocation import Cut, Rule
from orchestrator.findings import Finding
from orchestrator.findings.splitting import BETTER_LAYOUT, SMALL_GAIN

_WORTHWHILE_SHARE = 0.1


def is_small_gain(cut: Cut) -> bool:
    shared = cut.packed_size("native")
    return shared < (shared + cut.packed_size("thin")) * _WORTHWHILE_SHARE


def advice_on(cut: Cut) -> list[Finding]:
    wheel = cut.source
    shared, for_each_python = cut.packed_size("native"), cut.packed_size("thin")
    total = max(shared + for_each_python, 1)
    findings = []
    if is_small_gain(cut):
        message = f"only {shared / total:.0%} of it is shared between Pythons, too little to be worth a second package."
        findings.append(SMALL_GAIN.finding(message, "`--dry-run` shows what stays and why.", wheel=wheel.label))
    if cut.layout == "libraries" and wheel.binaries:
        # Relocating the bindings moves hardly more than these. It never shares less, so the reverse needs no advice.
        bindings = [item.path for item in cut.relocations.values() if item.reason.rule is Rule.DEPENDS_ON_PYTHON]
        least = sum(wheel.files[path].packed_size for path in bindings)
        gain = for_each_python - least
        if gain >= total * _WORTHWHILE_SHARE and (least * 2 <= for_each_python or gain >= shared):
            message = (
                f"relocating the bindings would share about {1 - least / total:.0%} of it, not {shared / total:.0%}."
            )
            findings.append(BETTER_LAYOUT.finding(message, "Try `--relocate bindings`.", wheel=wheel.label))
    return findings
