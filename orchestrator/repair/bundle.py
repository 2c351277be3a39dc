"""Bundling outside libraries. The platform's tool sees only the binaries that need some."""

import json
import re
from collections.abc import Mapping

from orchestrator.binaries.model import Binary
from orchestrator.binaries.names import base_name, unhashed
from orchestrator.errors import BuildError
from orchestrator.linkage.reach import outside_needs
from orchestrator.repair.apply import tools_for
from orchestrator.repair.job import RepairJob
from orchestrator.system.files import new_folder
from orchestrator.system.process import CommandError
from orchestrator.wheels.file import DATA, WheelFile
from orchestrator.wheels.links import LinkGraph, needed_names
from orchestrator.wheels.metadata import Metadata
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import top_of
from orchestrator.wheels.read import read_wheel
from orchestrator.wheels.write import write_wheel


def bundle(wheel: Wheel, beside: Mapping[str, Binary], folder: str, job: RepairJob) -> tuple[Wheel, dict[str, str]]:
    """Copy what neither `wheel` nor `beside` holds into `folder`. Also return the names that changed."""
    platform = wheel.platform
    if platform is None or platform.system == "macos":
        return wheel, {}
    providers = LinkGraph({**beside, **wheel.binaries})
    edges = providers.edges
    users = [
        path
        for path, binary in wheel.binaries.items()
        if not path.startswith(DATA) and not all(map(job.external, outside_needs(binary, edges[path], platform)))
    ]
    if not users:
        return wheel, {}
    # An outside library may itself need one of ours, and must not bring a copy of it.
    ours = (path for path, binary in providers.binaries.items() if not binary.executable and not binary.extension)
    exclude = sorted({*map(base_name, ours), *(name for path in users for name in edges[path])})
    exclude += [glob for rule in job.recipe.repair.external for glob in rule.libraries]
    result = _run_tool(wheel, users, folder, exclude, job)
    files = dict(wheel.files)
    present = {base_name(path) for path in beside}
    for path in result.binaries:
        # The tool stores its output, so that our writer can deflate it on all cores.
        copy = result.files[path].extract(new_folder(job.scratch) / base_name(path))
        member = result.files[path]._replace(content=copy, unpacked=None)
        if path in users:
            files[path] = member._replace(mode=wheel.files[path].mode)
        elif base_name(path) not in present:
            files[f"{folder}/{base_name(path)}"] = member.moved_to(f"{folder}/{base_name(path)}")
    added = [base_name(path) for path in result.binaries if path not in users]
    renamed = {unhashed(name): name for name in added}
    for path in users:
        before, after = needed_names(wheel.binaries[path]), needed_names(result.binaries[path])
        if len(before) == len(after):
            renamed |= {old: new for old, new in zip(before, after, strict=True) if new in added}
    sboms = {name: _about(wheel, member) for name, member in result.info.items() if name.startswith("sboms/")}
    renamed = {old: new for old, new in renamed.items() if old != new}
    return wheel.with_files(files.values()).with_info([*wheel.info.values(), *sboms.values()]), renamed


def _about(wheel: Wheel, sbom: WheelFile) -> WheelFile:
    """auditwheel's bill of materials, naming the wheel and not its carrier. No version: that may be restamped."""
    text = sbom.read().decode()
    carrier, url = json.loads(text)["metadata"]["component"]["purl"], f"pkg:pypi/{wheel.key}"
    document = json.loads(text.replace(carrier, url))
    for component in (document["metadata"]["component"], *document["components"]):
        if component.get("purl") == url:
            component["name"] = wheel.name
            component.pop("version", None)
    return sbom.rewritten(json.dumps(document))


def _run_tool(wheel: Wheel, users: list[str], folder: str, exclude: list[str], job: RepairJob) -> Wheel:
    assert wheel.platform
    work = new_folder(job.scratch)
    # auditwheel names its folder after the wheel, so the carrier is named after the folder.
    name = top_of(folder).removesuffix(".libs").strip("_")
    metadata = Metadata((("Metadata-Version", "2.1"), ("Name", name), ("Version", wheel.version)))
    tags = wheel.platform_tags if wheel.platform.system == "windows" else [f"linux_{wheel.platform.archs[0]}"]
    carrier = Wheel(metadata=metadata, tags=wheel.tags, files={path: wheel.files[path] for path in users})
    carrier = carrier.with_tags(wheel.interpreters, tags)
    path = work / carrier.filename
    write_wheel(carrier, path)
    try:
        tools_for(wheel).bundle(path, work / "out", wheel, folder, exclude, job.recipe.repair.search)
    except CommandError as error:
        absent = re.search(r'library "(\S+)" could not be located|Unable to find library: (\S+)', error.output)
        if not absent:
            raise BuildError(f"Bundling for {wheel.name} failed: {error.output.strip().splitlines()[-1]}") from error
        hint = "Add its folder to `repair.search`, or list it under [[repair.external]] if another wheel supplies it."
        raise BuildError(f"{wheel.name} needs {absent[1] or absent[2]}, which was not found.", hint) from error
    return read_wheel(next((work / "out").glob("*.whl")), job.scratch)
