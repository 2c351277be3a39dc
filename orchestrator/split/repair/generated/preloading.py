"""What to open before each binary when search paths cannot cross from one wheel to the other."""

from dataclasses import dataclass, field

from orchestrator.audit.linkage.reach import outside_needs, outward_folders
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.binaries.stub import Stub
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.links import (
    LinkGraph,
    inherited_folders,
    openers_in,
    opens_libraries,
    unlinked_libraries,
)
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.paths import folder_of, search_folders
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.split.repair.forwarders import alias_in
from orchestrator.split.repair.generated.template import generate
from orchestrator.split.repair.job import RepairJob

_BLANK = "?" * 8192
"""Room in the carrier for a text that is known only at import."""


@dataclass
class Preloading:
    """The tables of `templates/preload.py`."""

    needs: dict[str, list[str]] = field(default_factory=dict)
    opened: set[str] = field(default_factory=set)
    outside_needs: dict[str, list[str]] = field(default_factory=dict)
    outside_folders: list[str] = field(default_factory=list)
    serving: dict[str, str] = field(default_factory=dict)
    inherited: dict[str, list[str]] = field(default_factory=dict)
    carrier: list[bytes] = field(default_factory=list)

    def module(self, path: str) -> WheelFile:
        needs = {binary: list(dict.fromkeys(paths)) for binary, paths in sorted(self.needs.items())}
        return generate(
            path,
            "preload",
            NEEDS=needs,
            OPENED=sorted(self.opened),
            OUTSIDE_NEEDS=dict(sorted(self.outside_needs.items())),
            SERVING=dict(sorted(self.serving.items())),
            INHERITED=dict(sorted(self.inherited.items())),
            CARRIER=self.carrier,
        )

    def add_alias(self, library: str, alias: str, name: str) -> None:
        """Open `library` through its alias, for whoever needs `name`."""
        self.needs[alias] = [library]
        self.opened.add(alias)
        self.serving[name] = alias


def named_needs(links: LinkGraph, path: str) -> list[str]:
    """Return the libraries that a loader would search for and find. A SONAME alone leads it to no file."""
    return [target for name, target in links.edges[path].items() if base_name(name) == base_name(target)]


def preloading_for(thin: Wheel, native: NativeWheel[Wheel], job: RepairJob) -> Preloading:
    """Work out the tables for a thin wheel whose libraries lie in `native`."""
    links = WheelSet([native.wheel, thin]).links
    tables = Preloading()
    handles = _handles(native, tables)
    for path, binary in links.binaries.items():
        if binary.executable or path in tables.needs:
            continue
        targets = named_needs(links, path)
        tables.needs[path] = [handles.get(target, target) for target in targets]
        if path in native.wheel.binaries:
            # A recipe may have kept in the thin wheel a library that a native one needs.
            tables.opened.update(target for target in targets if target in thin.binaries)
    _add_plugin_needs(thin, links, handles, tables)
    _add_outside_needs(native, links, tables, job)
    _add_inherited_folders(native, links, handles, tables)
    return tables


def _handles(native: NativeWheel[Wheel], tables: Preloading) -> dict[str, str]:
    """Return, for each native library, the file to open so that the loader knows it: its alias, or else itself."""
    handles = {}
    for path, binary in native.wheel.binaries.items():
        if binary.executable or binary.is_forwarder:
            continue
        if alias := alias_in(native.wheel, path):
            handles[path] = alias
            tables.add_alias(path, alias, base_name(path))
        else:
            handles[path] = tables.serving[base_name(path)] = path
            tables.opened.add(path)
    return handles


def _add_plugin_needs(thin: Wheel, links: LinkGraph, handles: dict[str, str], tables: Preloading) -> None:
    """Python does not see C code open a plug-in. So what plug-ins need is loaded with any module that could."""
    plugins = [path for path in unlinked_libraries(links) if path in thin.binaries]
    wanted = [handles[path] for path in links.reachable(plugins) if path in handles]
    if not wanted:
        return
    for path in openers_in(links):
        if links.binaries[path].extension:
            tables.needs[path] += wanted


def _add_outside_needs(native: NativeWheel[Wheel], links: LinkGraph, tables: Preloading, job: RepairJob) -> None:
    """A library's search path to another distribution, such as NVIDIA's, may lead into the wrong prefix too."""
    platform = native.wheel.platform
    own_folders = set(map(folder_of, (*links.binaries, *native.manifest.moved)))
    folders: list[str] = []
    names: dict[str, list[str]] = {}
    for path, binary in links.binaries.items():
        outside = outside_needs(binary, links.edges[path], platform)
        if outside and not binary.executable and not binary.is_forwarder:
            names[path] = [base_name(name) for name in outside]
            folders += outward_folders(binary, path, links.edges[path], own_folders, platform)
            folders += job.external_folders(outside)
    if folders:
        tables.outside_needs = names
        tables.outside_folders = list(dict.fromkeys(folders))


def _add_inherited_folders(
    native: NativeWheel[Wheel], links: LinkGraph, handles: dict[str, str], tables: Preloading
) -> None:
    """A library that opens others by name searches its users' RPATHs. When it is preloaded it has no user."""
    former_paths = {new: old for old, new in native.manifest.moved.items()}
    for path, handle in handles.items():
        binary = links.binaries[path]
        # musl's dlopen takes no notice of its caller.
        if (
            not (binary.elf_tables and binary.search_inherited and opens_libraries(binary))
            or binary.c_library == "musl"
        ):
            continue
        # Its own way to its old folders leads into the wrong prefix.
        old_folders = search_folders(binary, former_paths.get(path, path))
        if folders := list(
            dict.fromkeys([*search_folders(binary, path), *inherited_folders(links, path), *old_folders])
        ):
            tables.inherited[handle] = folders
            stub = Stub(model=binary.elf_tables, needs=[_BLANK], search=[_BLANK], search_inherited=True)
            tables.carrier = stub.to_bytes().split(_BLANK.encode())
