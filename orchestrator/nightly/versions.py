"""Nightly versions: `BASE.devYYYYMMDD+LOCAL`, with `.SERIAL` after the label for a date's later sources."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date

from packaging.version import Version

from orchestrator.recipe.model import Recipe


def nightly_version(recipe: Recipe, variant: str, base: str, day: date, serial: int) -> str:
    """The serial is part of the local label: inside the date, it would sort after the next day's build."""
    labels = [recipe.variants[variant].local or variant] if recipe.variants else []
    labels += [str(serial)] if serial > 1 else []
    local = re.sub(r"[-_]", ".", ".".join(labels))
    parsed = Version(base)
    release = parsed.base_version + "".join(map(str, parsed.pre or ()))
    return str(Version(f"{release}.dev{day:%Y%m%d}{'+' * bool(local)}{local}"))


def nightly_versions(recipe: Recipe, variants: Iterable[str], base: str, day: date, serial: int) -> dict[str, str]:
    return {variant: nightly_version(recipe, variant, base, day, serial) for variant in variants}


def free_serial(
    recipe: Recipe, variants: Sequence[str], base: str, day: date, source: str, taken: Mapping[str, str | None]
) -> int:
    """The first serial whose versions are unused, or were used for this same source."""
    serial = 1
    while any(taken.get(v, source) != source for v in nightly_versions(recipe, variants, base, day, serial).values()):
        serial += 1
    return serial
