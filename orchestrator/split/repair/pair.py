"""The one repair that built pairs, cut pairs and third-party extensions all go through."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

from orchestrator.base.errors import InputError
from orchestrator.formats.binaries.names import base_name
from orchestrator.formats.wheels.links import needed_names
from orchestrator.formats.wheels.model import ANY_PYTHON, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import is_header, is_import_library, top_of
from orchestrator.formats.wheels.pins import is_pinned
from orchestrator.formats.wheels.write import deflating_ahead
from orchestrator.split.repair.apply import apply_edits
from orchestrator.split.repair.bundle import bundle
from orchestrator.split.repair.copies import drop_copies, under_shortest_name, under_soname
from orchestrator.split.repair.downstream import cmake_forwarders, linker_scripts, placeholders, retarget_cmake
from orchestrator.split.repair.forwarders import aliases, elf_libraries, forwarders
from orchestrator.split.repair.generated.launchers import launchers_of_moved, with_launchers, with_scripts_in_site
from orchestrator.split.repair.generated.loader import loader_name, with_loader, with_pin
from orchestrator.split.repair.generated.package import build_id, library_folders, with_package
from orchestrator.split.repair.job import RepairJob
from orchestrator.split.repair.patches import apply_patches
from orchestrator.split.repair.relink import BuildRelinker, ReleaseRelinker, Relinker, rename_edits
from orchestrator.split.repair.tags import concrete_tags, has_only_musl_binaries, true_tags


class Repairer(ABC):
    """The steps of a repair, in order. How far the input can be trusted decides what some of them do."""

    relinker: type[Relinker]

    def __init__(self, job: RepairJob) -> None:
        self.job = job

    def native(self, half: NativeWheel[Wheel], thins: list[Wheel]) -> NativeWheel[Wheel]:
        """Finish a native wheel. `thins` has the other half of a cut; a built native wheel comes before that."""
        tidied = self._tidied_native(half)
        wheel = self._linked(tidied.wheel, thins)
        manifest = tidied.manifest.updated(
            build_id=build_id(wheel.files.values()), library_folders=library_folders(wheel)
        )
        wheel = wheel.with_tags([ANY_PYTHON], self.platform_tags(wheel, ()))
        wheel = wheel.adding(aliases(wheel, elf_libraries(wheel), self.job.scratch))
        for thin in thins:
            wheel = wheel.with_files([*cmake_forwarders(thin, manifest.package), *wheel.files.values()])
        return NativeWheel.of(with_package(NativeWheel.of(wheel.with_manifest(manifest)), thins))

    def thin(self, half: Wheel, native: NativeWheel[Wheel]) -> Wheel:
        """Finish a thin wheel, so that it loads from `native` and pins it."""
        wheel = self._loading_from(half, [native.wheel])
        wheel = self._with_old_places(wheel, native)
        patches = [patch for patch in self.job.recipe.patches if "libraries" in patch.layouts]
        wheel = apply_patches(wheel, patches, {"loader": loader_name(wheel), "package": native.manifest.package})
        return self._with_loader(wheel, native)

    def _loading_from(self, wheel: Wheel, libraries: Sequence[Wheel]) -> Wheel:
        partner_tags = libraries[0].platform_tags
        wheel = wheel.with_tags(wheel.interpreters, concrete_tags(wheel) if wheel.platform else partner_tags)
        wheel = self._linked(self._tidied_user(wheel, libraries), libraries)
        for library in libraries:
            wheel = with_pin(wheel, library)
        return wheel.with_tags(wheel.interpreters, self.platform_tags(wheel, partner_tags))

    def _linked(self, wheel: Wheel, beside: Sequence[Wheel]) -> Wheel:
        """Set search paths, and require the wheels that supply the recipe's external libraries."""
        wheel = apply_edits(wheel, self.relinker(wheel, beside, self.job).edits(), self.job.scratch)
        needed = {name for binary in wheel.binaries.values() for name in needed_names(binary)}
        rules = [self.job.external(name) for name in needed]
        requirements = sorted({rule.requirement for rule in rules if rule and rule.requirement})
        lines = dict.fromkeys([*wheel.metadata.get_all("Requires-Dist"), *requirements])
        return wheel.with_field("Requires-Dist", lines)

    def _with_old_places(self, thin: Wheel, native: NativeWheel[Wheel]) -> Wheel:
        """Leave something where each binary was, for linkers, CMake, loaders, shells and `os.add_dll_directory`."""
        moved = native.manifest.moved
        vacated = _vacated(native)
        system = native.wheel.platform.system if native.wheel.platform else None
        if system == "linux" and any(map(is_header, thin.files)):
            thin = thin.adding(linker_scripts(thin, vacated))
        import_libraries = {path: path for path in native.wheel.files if is_import_library(path)}
        thin = retarget_cmake(thin, import_libraries | moved)
        thin = thin.adding(launchers_of_moved(thin, native, vacated))
        thin = thin.adding(forwarders(thin, native.wheel, vacated, self.job.scratch))
        return thin.adding(placeholders(thin, vacated, native.wheel.name))

    @abstractmethod
    def platform_tags(self, wheel: Wheel, partner_tags: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def _tidied_native(self, half: NativeWheel[Wheel]) -> NativeWheel[Wheel]:
        """Return the native half with a concrete platform, and with each library that it needs once."""

    @abstractmethod
    def _tidied_user(self, wheel: Wheel, libraries: Sequence[Wheel]) -> Wheel:
        """Return `wheel` asking for the libraries by their present names, and with the others that it needs."""

    @abstractmethod
    def _with_loader(self, wheel: Wheel, native: NativeWheel[Wheel]) -> Wheel: ...


class ReleaseRepairer(Repairer):
    """For the halves of a released wheel. That loads and its tags are true, so only what the cut breaks is changed."""

    relinker = ReleaseRelinker

    def platform_tags(self, wheel: Wheel, partner_tags: Sequence[str]) -> list[str]:
        limit = self.job.recipe.repair.plat
        if limit or wheel.platform_tags == ["any"]:
            return true_tags(wheel, limit, partner_tags)
        if has_only_musl_binaries(wheel) and wheel.platform_tags[0].startswith("manylinux"):
            raise InputError(f"{wheel.name} is built for musl, and tagged manylinux.", "Retag it with `wheel tags`.")
        return wheel.platform_tags

    def _tidied_native(self, half: NativeWheel[Wheel]) -> NativeWheel[Wheel]:
        return half

    def _tidied_user(self, wheel: Wheel, libraries: Sequence[Wheel]) -> Wheel:
        return apply_edits(wheel, rename_edits(wheel, _present_names(libraries)), self.job.scratch)

    def _linked(self, wheel: Wheel, beside: Sequence[Wheel]) -> Wheel:
        return deflating_ahead(super()._linked(wheel, beside), self.job.scratch)

    def _with_loader(self, wheel: Wheel, native: NativeWheel[Wheel]) -> Wheel:
        return with_loader(wheel, native, self.job, launched={})


class BuildRepairer(Repairer):
    """For what a build has just made: with copies of libraries, the build machine's paths, and any tag."""

    relinker = BuildRelinker

    def extension(self, wheel: Wheel, libraries: Sequence[Wheel]) -> Wheel:
        """Make a third party's wheel load from `libraries`, and pin them."""
        wheel = self._loading_from(wheel, libraries)
        natives = [NativeWheel.given(library) for library in libraries if library.role == "native"]
        # Where the bindings were relocated, the libraries are where they always were, and need no loader of ours.
        relocated = [native for native in natives if is_pinned(native.wheel)]
        return self._with_loader(wheel, relocated[0]) if relocated else wheel

    def self_contained(self, wheel: Wheel) -> Wheel:
        """Bundle the outside libraries of an ordinary wheel, so that it can be cut."""
        wheel = wheel.with_tags(wheel.interpreters, concrete_tags(wheel))
        return bundle(with_scripts_in_site(wheel, []), [], _vendor_folder(wheel), self.job).wheel

    def released(self, wheel: Wheel) -> Wheel:
        """Make an ordinary wheel what it would be in a release: self-contained, loadable and truly tagged."""
        wheel = self._linked(self.self_contained(wheel), [])
        return wheel.with_tags(wheel.interpreters, self.platform_tags(wheel, ()))

    def platform_tags(self, wheel: Wheel, partner_tags: Sequence[str]) -> list[str]:
        return true_tags(wheel, self.job.recipe.repair.plat, partner_tags)

    def _tidied_native(self, half: NativeWheel[Wheel]) -> NativeWheel[Wheel]:
        wheel = half.wheel.with_tags([ANY_PYTHON], concrete_tags(half.wheel))
        wheel, survivors = drop_copies(wheel, under_soname)
        main_folder = next(iter(library_folders(wheel)), f"{half.manifest.package}/lib")
        wheel, renamed = bundle(wheel, [], main_folder, self.job)
        elf_survivors = {old: new for old, new in survivors.items() if wheel.binaries[new].format == "elf"}
        scripts = linker_scripts(wheel, elf_survivors)
        wheel = retarget_cmake(wheel.adding(scripts), survivors)
        wheel = apply_edits(wheel, rename_edits(wheel, _file_names(survivors)), self.job.scratch)
        manifest = half.manifest.updated(
            moved={old: survivors.get(new, new) for old, new in half.manifest.moved.items()},
            renamed=renamed,
            linker_scripts=sorted(script.path for script in scripts),
        )
        return NativeWheel.of(wheel.with_manifest(manifest))

    def _tidied_user(self, wheel: Wheel, libraries: Sequence[Wheel]) -> Wheel:
        wheel, survivors = drop_copies(wheel, under_shortest_name)
        renames = _present_names(libraries) | _file_names(survivors)
        wheel = apply_edits(wheel, rename_edits(wheel, renames), self.job.scratch)
        wheel = with_scripts_in_site(wheel, list(libraries))
        return bundle(wheel, libraries, _vendor_folder(wheel), self.job).wheel

    def _with_loader(self, wheel: Wheel, native: NativeWheel[Wheel]) -> Wheel:
        launched = with_launchers(wheel, native)
        return with_loader(launched.wheel, native, self.job, launched.programs)


def _vacated(native: NativeWheel[Wheel]) -> dict[str, str]:
    """Map each path that a binary has left, in the project's own folders, to where the binary is now."""
    moved = {old: new for old, new in native.manifest.moved.items() if top_of(old) != native.manifest.package}
    # Some builds leave stray copies of their libraries at the wheel's root.
    were_in_a_folder = {new for old, new in moved.items() if "/" in old}
    return {old: new for old, new in moved.items() if "/" in old or new not in were_in_a_folder}


def _vendor_folder(wheel: Wheel) -> str:
    return f"{wheel.stem.partition('-')[0]}.libs"


def _file_names(moved: Mapping[str, str]) -> dict[str, str]:
    return {base_name(old): base_name(new) for old, new in moved.items()}


def _present_names(libraries: Sequence[Wheel]) -> dict[str, str]:
    """Map the names that these wheels' libraries had before their repair to those that they have now."""
    names: dict[str, str] = {}
    for library in libraries:
        if library.manifest and library.role == "native":
            names |= _file_names(library.manifest.moved) | library.manifest.renamed
    return names
