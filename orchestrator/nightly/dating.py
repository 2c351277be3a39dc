"""Choosing tonight's versions from what has been built, published and tagged before."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from orchestrator.building.project import SourceProject
from orchestrator.findings import Finding
from orchestrator.index.index import index_name
from orchestrator.index.ledger import File, read_ledger
from orchestrator.index.storage import Storage
from orchestrator.nightly.model import NightlyRequest
from orchestrator.nightly.versions import free_serial, nightly_versions, order_findings
from orchestrator.source.git import git
from orchestrator.system import records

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
