"""Making the wheels of a divided build from its finished native wheel and thin wheels."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from packaging.utils import canonicalize_name

from orchestrator.base import records
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.links import opens_libraries
from orchestrator.formats.wheels.manifest import PARTS_SCHEMA, Manifest, Part
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import is_header, module_name
from orchestrator.formats.wheels.pins import part_pin_lines
from orchestrator.formats.wheels.sbom import SBOM
from orchestrator.formats.wheels.write import deflating_ahead
from orchestrator.split.parts.grouping import LibraryGroups, optional_modules, without_stubs
from orchestrator.split.repair.apply import apply_edits
from orchestrator.split.repair.forwarders import alias_in, aliases, elf_libraries, forwarders
from orchestrator.split.repair.generated.launchers import package_variable
from orchestrator.split.repair.generated.loader import with_loader_files
from orchestrator.split.repair.generated.package import library_folders, with_package, with_version
from orchestrator.split.repair.job import RepairJob
from orchestrator.split.repair.relink import PartRelinker


class Divided(NamedTuple):
    natives: list[Wheel]
    """The first part, which keeps the native wheel's name, and then the others."""
    thins: list[Wheel]


class Divider:
    def __init__(
        self, native: NativeWheel[Wheel], groups: LibraryGroups, plan: Mapping[Part, Sequence[str]], job: RepairJob
    ) -> None:
        self._native, self._groups, self._plan, self._job = native, groups, plan, job
        self.moves = {path: self._path_in(part, path) for part, paths in plan.items() for path in paths}
        """Where each library that leaves the first part was, and where it goes."""
        manifest = native.manifest
        self._manifest = manifest.updated(
            schema=PARTS_SCHEMA,
            parts=list(plan),
            # Parts of two divisions must not pass for each other's.
            build_id=records.digest(manifest.build_id, self.moves)[:16],
            moved={old: self.moves.get(new, new) for old, new in manifest.moved.items()},
        )

    def divided(self, thins: Sequence[Wheel]) -> Divided:
        first = without_stubs(self._native.wheel).without(self.moves)
        # While they are relinked, the manifests say where each library was before this division.
        bare = [
            wheel.with_manifest(self._manifest.updated(moved=self.moves)) for wheel in (first, *self._further_parts())
        ]
        users = list(map(without_stubs, thins))
        linked = [self._relinked(wheel, [*bare, *users[:1]]) for wheel in bare]
        natives = [wheel.adding(aliases(wheel, elf_libraries(wheel), self._job.scratch)) for wheel in linked]
        everything = _joined(natives)
        further = [
            self._with_siblings(wheel, part, everything) for wheel, part in zip(natives[1:], self._plan, strict=True)
        ]
        natives = [self._with_old_places(natives[0], everything, thins), *further]
        manifests = [self._manifest, *map(self._manifest_of, self._plan)]
        natives = [self._packaged(wheel, manifest, users) for wheel, manifest in zip(natives, manifests, strict=True)]
        return Divided(natives, [self._thin(thin, natives, bare) for thin in thins])

    def _path_in(self, part: Part, path: str) -> str:
        """A library keeps its depth, and so its search paths into other distributions."""
        return part.package + path.removeprefix(self._native.manifest.package)

    def _further_parts(self) -> list[Wheel]:
        whole = self._native.wheel
        info = [*whole.licence_files, *(file for file in whole.info.values() if file.path == SBOM)]
        parts = []
        for part, libraries in self._plan.items():
            copies = self._groups.surroundings if self._groups.readers.intersection(libraries) else []
            files = [whole.files[path].moved_to(self._path_in(part, path)) for path in (*libraries, *copies)]
            parts.append(whole.with_files(files).with_info(info).with_field("Name", [part.name]))
        return parts

    def _manifest_of(self, part: Part) -> Manifest:
        return self._manifest.updated(package=part.package, moved={}, sources={}, origins={}, linker_scripts=[])

    def _relinked(self, wheel: Wheel, others: Sequence[Wheel]) -> Wheel:
        edits = PartRelinker(wheel, [other for other in others if other is not wheel], self._job).edits()
        return deflating_ahead(apply_edits(wheel, edits, self._job.scratch), self._job.scratch)

    def _with_old_places(self, first: Wheel, everything: Wheel, thins: Sequence[Wheel]) -> Wheel:
        """CMake files and patches lead other builds to the native package, so a forwarder stays there too."""
        has_headers = any(is_header(path) for wheel in (first, *thins) for path in wheel.files)
        if not has_headers and not self._job.recipe.patches and not self._may_open_siblings(first.binaries):
            return first
        elsewhere = everything.without(first.files)
        return first.adding(forwarders(_joined([first, *thins]), elsewhere, self.moves, self._job.scratch))

    def _may_open_siblings(self, libraries: Iterable[str]) -> bool:
        """Whether one of these, by their paths in the undivided wheel, may open another by a computed name."""
        has_opener = any(map(opens_libraries, self._native.wheel.binaries.values()))
        return has_opener and not self._groups.locators.isdisjoint(libraries)

    def _with_siblings(self, wheel: Wheel, part: Part, everything: Wheel) -> Wheel:
        """Give a further part a forwarder for each library that its own had around them."""
        if not self._may_open_siblings(self._plan[part]):
            return wheel
        homes = {self._path_in(part, path): self.moves.get(path, path) for path in elf_libraries(self._native.wheel)}
        return wheel.adding(
            forwarders(wheel, everything.without(wheel.files), homes, self._job.scratch, for_linkers=False)
        )

    def _packaged(self, wheel: Wheel, manifest: Manifest, thins: list[Wheel]) -> Wheel:
        folders = library_folders(without_stubs(wheel))
        if manifest.package == self._native.manifest.package:
            folders = list(dict.fromkeys([*self._native.manifest.library_folders[:1], *folders]))
        wheel = wheel.with_manifest(manifest.updated(library_folders=folders))
        # The first part has an __init__.py already, which would pass for the project's own.
        return (
            with_package(NativeWheel.of(wheel), thins)
            if wheel.key != self._native.wheel.key
            else with_version(wheel, wheel.version)
        )

    def _thin(self, thin: Wheel, natives: Sequence[Wheel], bare: Sequence[Wheel]) -> Wheel:
        everything = _joined(natives)
        wheel = self._relinked(without_stubs(thin), bare)
        wheel = wheel.adding(forwarders(wheel, everything, self._forwarded_from(thin), self._job.scratch))
        version = self._native.wheel.version
        pins = [line for part in self._plan for line in part_pin_lines(part, version)]
        wheel = wheel.with_field("Requires-Dist", [*thin.requirement_lines, *pins])
        declared = wheel.metadata.get_all("Provides-Extra")
        extras = {canonicalize_name(rule.extra) for rule in self._job.recipe.split.optional}
        wheel = wheel.with_field("Provides-Extra", [*declared, *sorted(extras - set(map(canonicalize_name, declared)))])
        wheel = self._with_launchers_renamed(wheel)
        own = thin.manifest or self._manifest
        manifest = own.updated(
            schema=PARTS_SCHEMA,
            parts=list(self._plan),
            build_id=self._manifest.build_id,
            optional_modules=self._optional_modules(thin),
        )
        folders = [folder for native in natives for folder in NativeWheel.of(native).manifest.library_folders]
        joined = NativeWheel(everything, self._manifest.updated(library_folders=folders))
        return with_loader_files(wheel.with_manifest(manifest), joined, self._job)

    def _with_launchers_renamed(self, thin: Wheel) -> Wheel:
        """A launcher reads a variable that is named after the build."""
        old = package_variable(self._native).encode()
        new = package_variable(NativeWheel(self._native.wheel, self._manifest)).encode()
        scripts = (file for file in thin.files.values() if file.mode & 0o100 and not file.binary and file.size < 4096)
        return thin.adding(file.rewritten(file.read().replace(old, new)) for file in scripts if old in file.read())

    def _forwarded_from(self, thin: Wheel) -> dict[str, str]:
        """Return the library behind each of the thin wheel's forwarders. Bundled names differ between Pythons."""
        whole = self._native.wheel
        by_alias = {base_name(alias_in(whole, path) or ""): path for path in elf_libraries(whole)}
        stubs = {path: binary for path, binary in thin.binaries.items() if binary.is_forwarder}
        libraries = {
            path: by_alias[need.name] for path, stub in stubs.items() for need in stub.needs if need.name in by_alias
        }
        return {path: self.moves.get(library, library) for path, library in libraries.items()}

    def _optional_modules(self, thin: Wheel) -> dict[str, str]:
        """Return the extra of each module that cannot be imported without a part."""
        rules = self._job.recipe.split.optional
        with_parts = {extra for part in self._plan for extra in part.extras}
        named = {name: canonicalize_name(rule.extra) for rule in rules for name in rule.modules}
        found = {module_name(path): extra for extra, paths in optional_modules(thin, rules).items() for path in paths}
        return {name: extra for name, extra in sorted((found | named).items()) if extra in with_parts}


def _joined(wheels: Sequence[Wheel]) -> Wheel:
    """Return the first wheel with the files of all, as they lie in one prefix."""
    return wheels[0].with_files(file for wheel in wheels for file in wheel.files.values())
