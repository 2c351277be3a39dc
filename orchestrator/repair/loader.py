"""Binding a wheel to its native wheel: the pin, the loader and the manifest."""

from packaging.utils import canonicalize_name

from orchestrator.binaries.names import base_name
from orchestrator.linkage.reach import outside_needs, outward_folders
from orchestrator.repair.generated import generate
from orchestrator.repair.hooks import add_hooks
from orchestrator.repair.job import RepairJob
from orchestrator.wheels.links import LinkGraph
from orchestrator.wheels.manifest import LOADER_SUFFIX, Manifest
from orchestrator.wheels.metadata import parse_requirement
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import identifier, main_package, top_of


def loader_name(wheel: Wheel) -> str:
    return f"_{identifier(wheel.key)}{LOADER_SUFFIX}"


def with_pin(wheel: Wheel, library: Wheel) -> Wheel:
    """Require exactly `library`, in place of any requirement on it, by this name or its build's."""
    names = {library.key}
    if library.manifest and library.manifest.phase_name and library.manifest.project == wheel.name:
        names.add(canonicalize_name(library.manifest.phase_name))
    names.discard(wheel.key)
    lines = [
        line
        for line in wheel.metadata.get_all("Requires-Dist")
        if not ((parsed := parse_requirement(line)) and canonicalize_name(parsed.name) in names)
    ]
    metadata = wheel.metadata.with_field("Requires-Dist", [f"{library.name}=={library.version}", *lines])
    if metadata.get("Metadata-Version") < "1.2":
        metadata = metadata.with_field("Metadata-Version", ["2.1"])
    return wheel.with_metadata(metadata)


def with_loader(wheel: Wheel, native: Wheel, job: RepairJob) -> Wheel:
    theirs = native.manifest
    assert theirs
    binaries = {**native.binaries, **wheel.binaries}
    providers = LinkGraph(binaries)
    order = providers.reachable(path for path, binary in wheel.binaries.items() if not binary.executable)
    tops = {top_of(path) for path in (*binaries, *theirs.moved)}
    folders: list[str] = []
    outside: list[str] = []
    for path in order:
        served = providers.edges[path]
        names = outside_needs(binaries[path], served, native.platform)
        outside += map(base_name, names)
        folders += outward_folders(binaries[path], path, served, tops, native.platform)
        folders += [rule.folder for rule in map(job.external, names) if rule and rule.folder]
    loader = generate(
        f"{loader_name(wheel)}.py",
        "loader",
        THIN=f"{wheel.name} {wheel.version}",
        NATIVE_NAME=native.name,
        NATIVE_VERSION=native.version,
        BUILD_ID=theirs.build_id,
        PACKAGE=theirs.package,
        LIBRARY_FOLDERS=theirs.library_folders,
        PRELOAD=providers.reachable(path for path in order if path in native.binaries),
        OUTSIDE_FOLDERS=list(dict.fromkeys(folders)),
        OUTSIDE_LIBRARIES=list(dict.fromkeys(outside)) if folders else [],
        MOVED=dict(sorted(theirs.moved.items())),
    )
    name = loader_name(wheel)
    users = providers.depending_on(native.binaries) & wheel.binaries.keys()
    main = job.recipe.project.package or main_package(wheel, wheel.name)
    hooked = add_hooks(wheel, sorted(users), main, name, job.recipe.repair.loader)
    manifest = Manifest(
        role="thin",
        project=wheel.name,
        native_name=native.name,
        package=theirs.package,
        build_id=theirs.build_id,
        library_folders=theirs.library_folders,
    )
    return hooked.adding([loader]).with_manifest(manifest)
