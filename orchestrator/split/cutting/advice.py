"""Whether a cut is worth making, whether the other layout would do better, and whether the recipe did as meant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import (
    BETTER_LAYOUT,
    COULD_EXTRACT,
    MODULE_MOVED,
    MOSTLY_DEBUG_INFO,
    SERVES_EVERY_PYTHON,
    SMALL_GAIN,
    UNUSED_GLOBS,
)
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folder_of, join
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Split
from orchestrator.split.cutting.relocation import Cut, Rule
from orchestrator.split.parts.grouping import savings_by_module
from orchestrator.split.repair.job import module_key

WORTHWHILE_SHARE = 0.1
"""A second name pays if each further Python costs this much less than a whole wheel."""
_LARGE_MODULE = 250_000


def is_small_gain(cut: Cut) -> bool:
    shared = cut.packed_size("native")
    return shared < (shared + cut.packed_size("thin")) * WORTHWHILE_SHARE


def advice_on(cut: Cut, sibling_count: int = 1) -> list[Finding]:
    """`sibling_count` is the number of wheels that share its native wheel, itself included."""
    wheel = cut.source
    if sibling_count == 1 and not any(tag.is_for_one_python for tag in wheel.interpreters):
        message = "it serves every Python already, so a split makes this release no smaller."
        return [SERVES_EVERY_PYTHON.finding(message, wheel=wheel.label)]
    shared, for_each_python = cut.packed_size("native"), cut.packed_size("thin")
    total = max(shared + for_each_python, 1)
    findings = []
    if is_small_gain(cut):
        message = f"only {shared / total:.0%} of it is shared between Pythons, too little to be worth a second package."
        findings.append(SMALL_GAIN.finding(message, "`--dry-run` shows what stays and why.", wheel=wheel.label))
    # Relocating the bindings never shares less, so the reverse needs no advice.
    if cut.layout == "libraries" and wheel.binaries:
        bindings = _size_of_bindings(cut)
        shared_more = for_each_python - bindings
        halves_thin_wheel = bindings * 2 <= for_each_python
        doubles_shared = shared_more >= shared
        if shared_more >= total * WORTHWHILE_SHARE and (halves_thin_wheel or doubles_shared):
            other_share = 1 - bindings / total
            message = f"relocating the bindings would share about {other_share:.0%} of it, not {shared / total:.0%}."
            findings.append(BETTER_LAYOUT.finding(message, "Try `--relocate bindings`.", wheel=wheel.label))
    return findings


def could_extract(wheels: Sequence[Wheel]) -> list[Finding]:
    """Note a release for Linux whose wheels are mostly large modules of nearly one size."""
    first = wheels[0]
    if len(wheels) < 2 or first.platform is None or first.platform.system != "linux":
        return []
    sizes = [
        {module_key(path): wheel.files[path].packed_size for path, binary in wheel.binaries.items() if binary.extension}
        for wheel in wheels
    ]
    large = {key: size for key, size in sizes[0].items() if size >= _LARGE_MODULE}
    alike = [key for key, size in large.items() if all(abs(own.get(key, 0) - size) < size * 0.05 for own in sizes)]
    total = sum(large[key] for key in alike)
    if not alike or total * 2 < sum(file.packed_size for file in first.files.values()):
        return []
    largest = max(alike, key=large.__getitem__)
    message = f"each Python's wheel has {total:,} bytes in modules of nearly one size, such as {largest}."
    hint = "If they link a C or C++ library statically, a build by `split-build all` could share that."
    return [COULD_EXTRACT.finding(message, hint, wheel=first.label)]


def mostly_debug_information(wheels: Sequence[Wheel], rules: Split) -> list[Finding]:
    """It is taken to pack as well as the rest of its file."""
    files = [file for wheel in wheels for file in wheel.files.values()]
    debug = sum(file.packed_size * file.binary.debug_size / file.size for file in files if file.binary)
    share = debug / max(1, sum(file.packed_size for file in files))
    if rules.debug_symbols or share < 0.5:
        return []
    message = f"about {share:.0%} of the wheels for {wheels[0].platform} is debug information."
    return [MOSTLY_DEBUG_INFO.finding(message, "`--debug-symbols DIR` takes it out, and keeps it for debuggers.")]


def _size_of_bindings(cut: Cut) -> int:
    """The other layout's thin wheel holds hardly more than these."""
    bindings = [item.path for item in cut.relocations.values() if item.reason.rule is Rule.DEPENDS_ON_PYTHON]
    return sum(cut.source.files[path].packed_size for path in bindings)


def recipe_mistakes(rules: Split, cut: Cut) -> list[Finding]:
    """Return likely mistakes in the `[split]` table, seen from what its globs did to one wheel."""
    if cut.layout != "libraries":
        return []
    return [*_unused_globs(rules, cut), *_moved_modules(cut)]


def _unused_globs(rules: Split, cut: Cut) -> Iterator[Finding]:
    """One glob of several may be meant for another platform, so only a whole list that matches nothing is named."""
    for key, globs in {"move": rules.move, "keep": rules.keep, "drop": rules.drop}.items():
        if globs and not any(map(matcher(globs), cut.source.files)):
            message = f"`split.{key}` matches no file: {', '.join(globs)}."
            yield UNUSED_GLOBS.finding(message, "`--dry-run -v` lists the files.", wheel=cut.source.label)


def _moved_modules(cut: Cut) -> Iterator[Finding]:
    for item in cut.relocations.values():
        if item.reason.rule is not Rule.RECIPE_MOVES or not item.path.endswith(".py"):
            continue
        init = cut.relocations.get(join(folder_of(item.path), "__init__.py"))
        if init and init.side == "thin":
            message = f"`split.move` takes {item.path} out of its package, so it cannot be imported."
            hint = "List it under `split.keep`."
            yield MODULE_MOVED.finding(message, hint, wheel=cut.source.label, file=item.path)


@dataclass(frozen=True)
class ModuleSaving:
    """What leaving out the libraries that only one module needs would save."""

    wheel: str
    module: str
    size: int
    packed_size: int


def module_savings(cut: Cut) -> list[ModuleSaving]:
    """Return the modules that `split.optional` could gain by, the most rewarding first."""
    source = cut.source
    moved = [source.files[path] for path in cut.moved_binaries] if cut.layout == "libraries" else []
    installed = savings_by_module(source.links, {file.path: file.size for file in moved})
    packed = savings_by_module(source.links, {file.path: file.packed_size for file in moved})
    return [ModuleSaving(source.label, module, size, packed[module]) for module, size in installed.items()]
