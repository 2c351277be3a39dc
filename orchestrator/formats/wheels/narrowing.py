"""Tagging the wheel that relocated bindings share for just the machines that have bindings.

That wheel has the project's name. As `py3-none` it would hide the source package from every other Python, where pip and
uv then find no bindings, and go back to an older release without a word.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import product

from packaging.tags import Tag

from orchestrator.formats.wheels.machines import Machine, Tags, installs_wherever, machines_around, share_a_machine
from orchestrator.formats.wheels.model import ANY_PYTHON, Wheel
from orchestrator.formats.wheels.native import NativeRef
from orchestrator.formats.wheels.pins import is_pinned


def is_shared_wheel(wheel: Wheel) -> bool:
    """Whether it has the project's name, and needs a bindings wheel."""
    return wheel.role == "native" and not is_pinned(wheel)


def is_wide(wheel: Wheel) -> bool:
    """Whether it is a shared wheel that is still tagged for every Python, as `split` writes it."""
    return is_shared_wheel(wheel) and ANY_PYTHON in wheel.interpreters


def narrowed(wheels: Sequence[Wheel], published: Collection[Wheel] = ()) -> list[Wheel]:
    """Return `wheels` with shared wheels that install exactly where the bindings among them do.

    A wide wheel gives way to narrow copies, unless it is `published`. A narrow one stays, and bindings that were added
    later get a copy of it.
    """
    sources = sorted(filter(is_shared_wheel, wheels), key=lambda wheel: (wheel not in published, is_wide(wheel)))
    settled = [wheel for wheel in sources if wheel in published or not is_wide(wheel)]
    machines = machines_around(wheel.tags for wheel in wheels) if sources else []
    wanted: dict[Wheel, list[Tags]] = defaultdict(list)
    replaced: set[Wheel] = set()
    for bindings in (wheel for wheel in wheels if wheel.role == "thin"):
        for alike in _by_kind(source for source in sources if _is_shared_by(source, bindings)):
            offered = _takers([wheel.tags for wheel in alike if wheel in settled], machines)
            fitting = [wheel for wheel in alike if installs_wherever(wheel.platform_tags, bindings.platform_tags)]
            if fitting and not _takers([bindings.tags], machines) <= offered:
                wanted[fitting[0]].append(bindings.tags)
            replaced.update(wheel for wheel in fitting if wheel not in settled)
    copies = [source.with_tag_set(tags) for source, sets in wanted.items() for tags in fewest_tag_sets(sets)]
    return [*(wheel for wheel in wheels if wheel not in replaced), *copies]


def _is_shared_by(shared: Wheel, bindings: Wheel) -> bool:
    is_its_build = any(needed.is_met_by(shared) for needed in NativeRef.all_needed_by(bindings))
    return is_its_build and share_a_machine(shared.platform_tags, bindings.platform_tags)


def _by_kind(wheels: Iterable[Wheel]) -> list[list[Wheel]]:
    """Group the copies of each wheel. One that was pruned for a GPU is no copy of the unpruned one."""
    groups: dict[tuple[str, str], list[Wheel]] = defaultdict(list)
    for wheel in wheels:
        groups[wheel.build, wheel.variant].append(wheel)
    return list(groups.values())


def fewest_tag_sets(tag_sets: Sequence[Tags]) -> list[Tags]:
    """Merge wheels' tags as far as that admits no further machine.

    A file's name means every combination of its parts. So cp39 for an old glibc and cp313 for a new one need two.
    """
    machines = machines_around(tag_sets)
    merged: list[Tags] = []
    for tags in sorted(set(tag_sets), key=lambda tags: sorted(map(str, tags))):
        for place, earlier in enumerate(merged):
            union = _combinations(earlier | tags)
            if _takers([union], machines) == _takers([earlier, tags], machines):
                merged[place] = union
                break
        else:
            merged.append(tags)
    return merged


def _combinations(tags: Tags) -> Tags:
    parts = {tag.interpreter for tag in tags}, {tag.abi for tag in tags}, {tag.platform for tag in tags}
    return frozenset(Tag(*names) for names in product(*parts))


def _takers(tag_sets: Sequence[Tags], machines: Sequence[Machine]) -> set[Machine]:
    return {machine for machine in machines if any(map(machine.takes_tags, tag_sets))}
