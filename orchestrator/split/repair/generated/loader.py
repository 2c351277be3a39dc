"""Binding a wheel to its native wheel: the pin, the loader and the manifest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.manifest import LOADER_SUFFIX, PRELOADER_SUFFIX, Manifest
from orchestrator.formats.wheels.metadata import parse_requirement
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import identifier, is_header, main_package, start_files, top_of
from orchestrator.formats.wheels.paths import is_vendored
from orchestrator.formats.wheels.pins import exact_requirement, pin_lines
from orchestrator.formats.wheels.sets import WheelSet
from orchestrator.split.repair.forwarders import alias_folders
from orchestrator.split.repair.generated.hooks import add_hooks, has_way_in
from orchestrator.split.repair.generated.launchers import package_variable
from orchestrator.split.repair.generated.nuitka import claims_for_nuitka
from orchestrator.split.repair.generated.preloading import preloading_for
from orchestrator.split.repair.generated.template import generate
from orchestrator.split.repair.job import RepairJob

# The first version of the metadata format that has Requires-Dist.
_FORMAT_WITH_REQUIREMENTS = "1.2"


@dataclass(frozen=True)
class Partner:
    """The half that holds the moved files: the native wheel, or the thin wheel if the bindings were relocated."""

    name: str
    version: str
    package: str
    build_id: str
    moved: Mapping[str, str]
    """Each moved file's new path, by its old one."""


def loader_name(wheel: Wheel) -> str:
    return f"_{identifier(wheel.key)}{LOADER_SUFFIX}"


def loader_file(
    wheel: Wheel,
    partner: Partner,
    preloader: str,
    *,
    bindings_module: str = "",
    outside_folders: Sequence[str] = (),
    library_folders: Sequence[str] = (),
    package_variable: str = "",
    alias_folders: Sequence[str] = (),
    for_nuitka: Sequence[str] = (),
) -> WheelFile:
    """Return the module of `wheel` that finds its partner at import."""
    parts = wheel.manifest.parts if wheel.manifest else []
    identities = [f"{package}._identity" for package in (partner.package, *(part.package for part in parts))]
    return generate(
        f"{loader_name(wheel)}.py",
        "loader",
        imports=[*identities, bindings_module, "" if _is_for_windows(wheel) else preloader],
        for_nuitka=for_nuitka,
        OWNER=f"{wheel.name} {wheel.version}",
        PARTNER_NAME=partner.name,
        PARTNER_VERSION=partner.version,
        PARTNER_PIN=exact_requirement(partner.name, partner.version),
        BUILD_ID=partner.build_id,
        PACKAGE=partner.package,
        PRELOADER=preloader,
        BINDINGS=bindings_module,
        OWN_FOLDERS=_binary_folders(wheel),
        LIBRARY_FOLDERS=list(library_folders),
        OUTSIDE_FOLDERS=list(outside_folders),
        MOVED=dict(sorted(partner.moved.items())),
        PACKAGE_VARIABLE=package_variable,
        ALIAS_FOLDERS=list(alias_folders),
        PARTS={part.package: (part.name, list(part.extras)) for part in parts},
        OPTIONAL_MODULES=wheel.manifest.optional_modules if wheel.manifest else {},
    )


def with_pin(wheel: Wheel, partner: Wheel) -> Wheel:
    """Require exactly `partner`, in place of any requirement on it, by this name or the one that its build gave it."""
    names = {partner.key}
    manifest = partner.manifest
    if manifest and manifest.phase_name and manifest.project == wheel.name:
        names.add(canonicalize_name(manifest.phase_name))
    names.discard(wheel.key)
    lines = pin_lines(partner.name, partner.version)
    for line in wheel.metadata.get_all("Requires-Dist"):
        requirement = parse_requirement(line)
        if requirement is None or canonicalize_name(requirement.name) not in names:
            lines.append(line)
    wheel = wheel.with_field("Requires-Dist", lines)
    if wheel.metadata.get("Metadata-Version") < _FORMAT_WITH_REQUIREMENTS:
        wheel = wheel.with_field("Metadata-Version", ["2.1"])
    return wheel


def _is_for_windows(wheel: Wheel) -> bool:
    return wheel.platform is not None and wheel.platform.system == "windows"


def _binary_folders(wheel: Wheel) -> list[str]:
    """Return the top-level folders that hold its binaries."""
    return sorted({top_of(path) for path in wheel.binaries if "/" in path and not path.startswith(DATA)})


def startup_files(wheel: Wheel, preloader: str, package: str) -> list[WheelFile]:
    """Return the files that run the loader for a project which nothing imports, because others only link it."""
    name = f"_{identifier(wheel.key)}_split_startup"
    parts = [part.package for part in wheel.manifest.parts if not part.extras] if wheel.manifest else []
    module = generate(
        f"{name}.py", "startup", LOADER=loader_name(wheel), PRELOADER=preloader, PACKAGES=[package, *parts]
    )
    return [module, *start_files(name)]


def _is_linked_by_others(wheel: Wheel) -> bool:
    """Whether other code is expected to link the libraries at their old places. Headers invite that."""
    forwarders = [path for path, binary in wheel.binaries.items() if binary.is_forwarder and not is_vendored(path)]
    return bool(forwarders) and any(map(is_header, wheel.files))


def with_loader(wheel: Wheel, native: NativeWheel[Wheel], job: RepairJob, launched: dict[str, str]) -> Wheel:
    """Add the loader, its calls and the manifest. `launched` maps each launcher to the program behind it."""
    ref = native.ref
    manifest = Manifest(
        role="thin",
        project=wheel.name,
        native_name=ref.name,
        package=ref.package,
        build_id=ref.build_id,
        library_folders=native.manifest.library_folders,
        moved=launched,
    )
    wheel = wheel.with_manifest(manifest)
    users, main = _users_of(native, wheel), _main_package(wheel, job)
    hooked = add_hooks(wheel, sorted(users), main, loader_name(wheel), job.recipe.repair.loader)
    return hooked.adding(_loader_files(wheel, native, users, job))


def with_loader_files(thin: Wheel, native: NativeWheel[Wheel], job: RepairJob) -> Wheel:
    """Write a finished thin wheel's loader anew. `native` has the files of all the parts."""
    return thin.adding(_loader_files(thin, native, _users_of(native, thin), job))


def _users_of(native: NativeWheel[Wheel], wheel: Wheel) -> set[str]:
    return WheelSet([native.wheel, wheel]).links.depending_on(native.wheel.binaries) & wheel.binaries.keys()


def _main_package(wheel: Wheel, job: RepairJob) -> str:
    return job.recipe.project.package or main_package(wheel, wheel.name)


def _loader_files(wheel: Wheel, native: NativeWheel[Wheel], users: set[str], job: RepairJob) -> list[WheelFile]:
    preloader = f"_{identifier(wheel.key)}{PRELOADER_SUFFIX}"
    preloading = preloading_for(wheel, native, job)
    ref = native.ref
    has_launched = bool(wheel.manifest and wheel.manifest.moved)
    has_launchers = has_launched or any(binary.executable for binary in native.wheel.binaries.values())
    claims = claims_for_nuitka(wheel, native.wheel, job.scratch)
    loader = loader_file(
        wheel,
        Partner(ref.name, ref.version, ref.package, ref.build_id, native.manifest.moved),
        preloader,
        outside_folders=preloading.outside_folders,
        library_folders=native.manifest.library_folders,
        package_variable=package_variable(native) if has_launchers else "",
        alias_folders=alias_folders(native.wheel) if _is_linked_by_others(wheel) else (),
        for_nuitka=claims.modules,
    )
    generated = [loader, *claims.files]
    if not _is_for_windows(wheel):
        generated.append(preloading.module(f"{preloader}.py"))
        others_may_come_first = _is_linked_by_others(wheel) and not job.recipe.repair.imported_first
        had_startup = any(path.endswith("_split_startup.py") for path in wheel.files)
        if had_startup or others_may_come_first or not has_way_in(wheel, users, _main_package(wheel, job)):
            generated += startup_files(wheel, preloader, ref.package)
    return generated
