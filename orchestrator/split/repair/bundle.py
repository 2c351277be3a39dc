"""Bundling outside libraries. The platform's tool sees only the binaries that need some."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.audit.linkage.reach import outside_needs
from orchestrator.base.errors import BuildError
from orchestrator.base.files import new_folder
from orchestrator.base.process import CommandError
from orchestrator.formats.binaries.names import base_name, unhashed
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.links import LinkGraph, needed_names
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.model import Wheel, by_path
from orchestrator.formats.wheels.packages import top_of
from orchestrator.formats.wheels.platforms import Platform
from orchestrator.formats.wheels.read import read_wheel
from orchestrator.formats.wheels.sbom import SBOM
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.formats.wheels.write import stage
from orchestrator.split.repair import linux, windows
from orchestrator.split.repair.apply import with_trailer_kept
from orchestrator.split.repair.job import Bundling, RepairJob

# How auditwheel and delvewheel say it. Neither has an exit status of its own for this.
_NOT_FOUND = re.compile(r'library "(\S+)" could not be located|Unable to find library: (\S+)')


class Bundled(NamedTuple):
    wheel: Wheel
    renamed: dict[str, str]
    """The names by which the bundled libraries were needed, and the hashed names that they have now."""


def bundle(wheel: Wheel, beside: Sequence[Wheel], folder: str, job: RepairJob) -> Bundled:
    """Copy into `folder` the libraries that neither `wheel` nor the wheels `beside` it hold.

    Raise BuildError if one cannot be found.
    """
    platform = wheel.platform
    if platform is None or platform.system == "macos":
        return Bundled(wheel, {})
    links = WheelSet([*beside, wheel]).links
    users = [path for path in wheel.binaries if _needs_bundling(path, links, platform, job)]
    if not users:
        return Bundled(wheel, {})
    repaired = _run_tool(wheel, platform, users, folder, _excluded(users, links, job), job)
    added = [path for path in repaired.binaries if path not in users]
    present = {base_name(path) for other in beside for path in other.binaries}
    edited = [with_trailer_kept(wheel.files[path], repaired.files[path]) for path in users]
    files = [_unpacked(file, job)._replace(mode=wheel.files[file.path].mode) for file in edited]
    for path in added:
        if base_name(path) not in present:
            files.append(_unpacked(repaired.files[path], job).moved_to(f"{folder}/{base_name(path)}"))
    sboms = [file.rewritten(file.read()) for file in repaired.info.values() if file.path == SBOM]
    result = wheel.adding(files).with_info([*wheel.info.values(), *sboms])
    return Bundled(result, _new_names(wheel, repaired, users, added))


def _needs_bundling(path: str, links: LinkGraph, platform: Platform, job: RepairJob) -> bool:
    if path.startswith(DATA):
        return False
    outside = outside_needs(links.binaries[path], links.edges[path], platform)
    return any(job.external(name) is None for name in outside)


def _excluded(users: list[str], links: LinkGraph, job: RepairJob) -> list[str]:
    # An outside library may itself need one of ours, and must not bring a copy of it.
    ours = {base_name(path) for path, binary in links.binaries.items() if not (binary.executable or binary.extension)}
    served = {name for path in users for name in links.edges[path]}
    external = [glob for rule in job.recipe.repair.external for glob in rule.libraries]
    return [*sorted(ours | served), *external]


def _unpacked(file: WheelFile, job: RepairJob) -> WheelFile:
    """The tool stores its output uncompressed. From a plain file, our writer deflates it on all cores."""
    copy = file.extract(new_folder(job.scratch) / base_name(file.path))
    return file._replace(content=copy, unpacked=None)


def _new_names(before: Wheel, after: Wheel, users: list[str], added: list[str]) -> dict[str, str]:
    hashed_names = [base_name(path) for path in added]
    renamed = {unhashed(name): name for name in hashed_names}
    # A library is needed by its SONAME, and bundled under its file's name, which may have a longer version.
    for path in users:
        old_needs, new_needs = needed_names(before.binaries[path]), needed_names(after.binaries[path])
        if len(old_needs) == len(new_needs):
            renamed |= {old: new for old, new in zip(old_needs, new_needs, strict=True) if new in hashed_names}
    return {old: new for old, new in renamed.items() if old != new}


def _run_tool(
    wheel: Wheel, platform: Platform, users: list[str], folder: str, exclude: list[str], job: RepairJob
) -> Wheel:
    request = Bundling(
        wheel=wheel,
        platform=platform,
        carrier=stage(_carrier(wheel, platform, users, folder), job.scratch).path,
        out=new_folder(job.scratch),
        folder=folder,
        exclude=exclude,
        search=job.recipe.repair.search,
    )
    tool = windows.bundle if platform.system == "windows" else linux.bundle
    try:
        tool(request)
    except CommandError as error:
        absent = _NOT_FOUND.search(error.output)
        if not absent:
            raise BuildError(f"Bundling for {wheel.name} failed: {error.output.strip().splitlines()[-1]}") from error
        hint = "Add its folder to `repair.search`, or list it under [[repair.external]] if another wheel supplies it."
        raise BuildError(f"{wheel.name} needs {absent[1] or absent[2]}, which was not found.", hint) from error
    return read_wheel(next(request.out.glob("*.whl")), job.scratch)


def _carrier(wheel: Wheel, platform: Platform, users: list[str], folder: str) -> Wheel:
    # auditwheel names its folder after the wheel, so the carrier is named after the folder.
    name = top_of(folder).removesuffix(".libs").strip("_")
    metadata = Metadata((("Metadata-Version", "2.1"), ("Name", name), ("Version", wheel.version)))
    carrier = Wheel(metadata=metadata, tags=wheel.tags, files=by_path(wheel.files[path] for path in users))
    tags = wheel.platform_tags if platform.system == "windows" else [f"linux_{platform.archs[0]}"]
    return carrier.with_tags(wheel.interpreters, tags)
