"""Nightly versions: `BASE.devYYYYMMDD+VARIANT`, with `.SERIAL` after the label for a date's later sources."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from itertools import count

from packaging.version import Version

from orchestrator.findings import Finding
from orchestrator.findings.releases import NIGHTLY_SORTS_LOW
from orchestrator.recipe.model import Recipe

_PARTS = ("major", "minor", "micro")


def nightly_version(recipe: Recipe, variant: str, base: str, day: date, serial: int) -> str:
    labels = []
    if recipe.variants:
        labels.append(re.sub(r"[-_]", ".", recipe.variants[variant].local or variant))
    # The serial is part of the local label: inside the date, it would sort after the next day's build.
    if serial > 1:
        labels.append(str(serial))
    version = f"{_coming_release(Version(base), recipe.project.nightly_bump)}.dev{day:%Y%m%d}"
    if labels:
        version += "+" + ".".join(labels)
    return str(Version(version))


def _coming_release(declared: Version, bump: str) -> str:
    """Return the release that the nightly leads up to."""
    if bump == "none":
        phase, number = declared.pre or ("", "")
        return f"{declared.base_version}{phase}{number}"
    raised = _PARTS.index(bump)
    numbers = [declared.major, declared.minor, declared.micro]
    numbers[raised] += 1
    numbers[raised + 1 :] = [0] * (len(numbers) - raised - 1)
    return f"{declared.epoch}!" + ".".join(map(str, numbers))


def nightly_versions(recipe: Recipe, variants: Iterable[str], base: str, day: date, serial: int) -> dict[str, str]:
    return {variant: nightly_version(recipe, variant, base, day, serial) for variant in variants}


def free_serial(
    recipe: Recipe, variants: Sequence[str], base: str, day: date, source: str, taken: Mapping[str, str | None]
) -> int:
    """Return the first serial whose versions are unused, or were used for this same source."""

    def is_free(serial: int) -> bool:
        versions = nightly_versions(recipe, variants, base, day, serial).values()
        return all(taken.get(version, source) == source for version in versions)

    return next(filter(is_free, count(1)))


def order_findings(nightly: str, declared: str, released: Iterable[Version]) -> list[Finding]:
    """Warn if `pip install --pre --upgrade` would pass over the nightly for a release."""
    releases = [version for version in released if not version.is_devrelease]
    if releases:
        last = max(releases)
        which = f"the last release, {last.public}"
    elif not Version(declared).is_prerelease:
        # With no tag and no index to ask, the source's version may well have been released.
        last = Version(declared)
        which = f"{last.public}, the version of its source"
    else:
        return []
    if Version(nightly) > last:
        return []
    message = f"The nightly {nightly} sorts below {which}, so installers prefer that even with --pre."
    hint = 'Set `nightly-bump = "micro"` under [project], or raise the version after each release.'
    return [NIGHTLY_SORTS_LOW.finding(message, hint)]
