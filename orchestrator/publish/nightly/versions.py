"""Nightly versions: `BASE.devYYYYMMDD+VARIANT`, with `.SERIAL` after the label for a date's later sources."""

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import count

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.base import records
from orchestrator.base.findings import Finding
from orchestrator.base.findings.releases import NIGHTLY_SORTS_LOW
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.source.git import git
from orchestrator.publish.index.index import index_name
from orchestrator.publish.index.ledger import File, read_ledger
from orchestrator.publish.index.storage import Storage
from orchestrator.publish.nightly.results import NightlyRequest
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


# Choosing tonight's versions from what has been built, published and tagged before.

_MEMORY = "nightlies.json"


@dataclass(frozen=True)
class Dated:
    versions: dict[str, str]
    """By variant."""
    findings: list[Finding]


def choose_versions(project: SourceProject, request: NightlyRequest, name: str, base: str, source: str) -> Dated:
    """Date `base`, with a serial that no other source has used. `source` identifies what is being built."""
    published = published_files(project, request, name, request.variants)
    taken = _delivered_here(project) | {file.version: file.source for file in published}
    serial = request.serial or free_serial(project.recipe, request.variants, base, request.day, source, taken)
    versions = nightly_versions(project.recipe, request.variants, base, request.day, serial)
    released = [*_tagged_versions(project, name), *(Version(file.version) for file in published)]
    return Dated(versions, order_findings(versions[request.variants[0]], base, released))


def remember_version(project: SourceProject, version: str, source: str) -> None:
    """Keep other sources from this version. Only a night that delivers wheels uses one up."""
    records.save(project.folder / _MEMORY, _delivered_here(project) | {version: source})


def _delivered_here(project: SourceProject) -> dict[str, str]:
    return records.load(project.folder / _MEMORY, dict[str, str]) or {}


def published_files(project: SourceProject, request: NightlyRequest, name: str, variants: Sequence[str]) -> list[File]:
    """Return the files of the project `name` in the index, with the retired ones, whose names stay taken."""
    if request.index is None:
        return []
    files: list[File] = []
    with request.index.session():
        folders = _with_gpu_indexes(request.index, variants) if project.recipe.split.gpu_arch else variants
        for folder in folders:
            ledger = read_ledger(request.index, folder)
            files += [*ledger.files, *ledger.retiring, *ledger.retired]
    # Other projects may share the index.
    ours = canonicalize_name(name)
    return [file for file in files if ours in (file.project, file.owner)]


def _with_gpu_indexes(index: Storage, variants: Sequence[str]) -> list[str]:
    """Return the variants' indexes, with those of their GPU architectures, which only a build could list."""
    gpu_starts = tuple(index_name(variant, "sm_") for variant in variants)
    return [*variants, *(name for name in index.folders() if name.startswith(gpu_starts))]


def _tagged_versions(project: SourceProject, name: str) -> list[Version]:
    versions = []
    for tag in (git(project.source, "tag", "--merged", "HEAD") or "").split():
        # Tags are spelled v1.2, 1.2, release-1.2 or NAME-1.2.
        with suppress(InvalidVersion):
            versions.append(Version(re.sub(rf"^(release|{re.escape(name)})[-_/]", "", tag)))
    return versions
