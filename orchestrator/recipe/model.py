"""The recipe's keys. This one model gives the parser, the JSON Schema and the reference page."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from orchestrator.formats.wheels.manifest import Layout, new_name
from orchestrator.formats.wheels.platforms import System
from orchestrator.recipe.sizes import bytes_of

RECIPE_SCHEMA = 1

Phase = Literal["native", "python"]
PHASES: tuple[Phase, ...] = ("native", "python")
Relocate = Literal["libraries", "bindings", "auto"]
"""A layout, or `auto` for the one that gives the smallest release."""
Value = str | bool | int
Env = dict[str, Value]
Words = tuple[str, ...]
Command = Annotated[Words, Meta(min_length=1)]
_NAME = r"^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$"
_IDENTIFIER = r"^[A-Za-z_][A-Za-z0-9_]*$"
Name = Annotated[str, Meta(pattern=_NAME)]
Identifier = Annotated[str, Meta(pattern=_IDENTIFIER)]


def doc(text: str) -> Meta:
    return Meta(description=text)


class Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="kebab"):
    """A table of the recipe. Its keys are spelled with hyphens, and an unknown one is an error."""


class Project(Table, frozen=True, kw_only=True):
    name: Annotated[Name, doc("The distribution's name, which users install.")]
    package: Annotated[Identifier | None, doc("Its main import package. Default: found in the wheel.")] = None
    python_only: Annotated[Words, doc("Source globs that the native build should not need.")] = ()
    shared_sources: Annotated[Words, doc("The same, but their names count, because a glob may find them.")] = ()
    verbatim: Annotated[Words, doc("Globs of files that the build at most lists, or copies into the thin wheel.")] = ()
    exclude: Annotated[Words, doc("Source globs that are not inputs, and that builds do not see.")] = ()
    include: Annotated[Words, doc("Globs of files that are left out, and that builds need all the same.")] = ()
    version_file: Annotated[str | None, doc("The file that holds the version. Default: `pyproject.toml`.")] = None
    version_env: Annotated[Env, doc("Variables that pass a stamped `{version}` to the build.")] = {}
    version_in_libraries: Annotated[bool, doc("If false, a new version restamps the cached native wheel.")] = True
    commit_in_libraries: Annotated[
        bool, doc("If false, a new commit keeps the cached native wheel, even if its build asked git.")
    ] = True
    nightly_bump: Annotated[
        Literal["none", "micro", "minor", "major"],
        doc("The part of the version that a nightly raises, so that it sorts above the last release."),
    ] = "none"
    default_variant: Annotated[str | None, doc("The variant to build when none is named. Default: all.")] = None


class Build(Table, frozen=True, kw_only=True):
    mode: Annotated[
        Literal["phases", "whole"], doc("`whole` builds an ordinary wheel for each Python, then cuts them.")
    ] = "phases"
    env: Annotated[Env, doc("Variables for both phases.")] = {}
    pass_env: Annotated[Words, doc("Globs of further variables that two phases inherit from the shell.")] = ()
    compilers: Annotated[
        tuple[Literal["c", "c++", "cuda", "fortran"], ...], doc("The compilers that must exist before a build starts.")
    ] = ("c", "c++")
    launcher: Annotated[str | None, doc("A program that runs each compiler: `ccache`, `sccache` or `distcc`.")] = None
    configure: Annotated[Command | None, doc("What `--configure-only` runs in each phase's tree.")] = None
    native_flag: Annotated[Identifier, doc("Set to 1 in the native phase, else 0.")] = "BUILD_LIBTORCH_WHL"
    python_flag: Annotated[Identifier, doc("Set to 1 in the python phase, else 0.")] = "BUILD_PYTHON_ONLY"
    library_variable: Annotated[Identifier, doc("Names the native libraries' folder.")] = "LIBTORCH_LIB_PATH"


class Builder(Table, frozen=True, kw_only=True):
    env: Annotated[Env, doc("Variables for this phase.")] = {}
    command: Annotated[
        Command | None, doc("Builds a wheel into `{out}` or `dist/`. Default: the project's PEP 517 backend.")
    ] = None
    isolated: Annotated[bool, doc("If false, build with the packages that the interpreter has.")] = True
    requires: Annotated[Words, doc("Further requirements of the build environment.")] = ()
    config_settings: Annotated[dict[str, str | Words], doc("Passed to the PEP 517 backend.")] = {}


class CMake(Table, frozen=True, kw_only=True):
    source: Annotated[str, doc("The folder of the library's `CMakeLists.txt`.")] = "."
    defines: Annotated[Env, doc("Cache variables, passed with `-D`.")] = {}
    args: Annotated[Words, doc("Further arguments for configuring.")] = ()


class Meson(Table, frozen=True, kw_only=True):
    source: Annotated[str, doc("The folder of the library's `meson.build`.")] = "."
    options: Annotated[Env, doc("Build options, passed with `-D`.")] = {}
    args: Annotated[Words, doc("Further arguments for `meson setup`.")] = ()


class Native(Builder, frozen=True, kw_only=True):
    name: Annotated[Name | None, doc("Its name. Default: the phase's own, or `<name>-native`.")] = None
    package: Annotated[Identifier | None, doc("Its import package. Default: `<package>_native`.")] = None
    cmake: Annotated[CMake | None, doc("Build and install a CMake project instead of a wheel.")] = None
    meson: Annotated[Meson | None, doc("Build and install a Meson project instead of a wheel.")] = None
    install: Annotated[tuple[Command, ...], doc("Commands that install into `{prefix}` instead.")] = ()

    @property
    def library_source(self) -> str:
        """The folder of the library's own sources, as far as the recipe tells."""
        described = self.cmake or self.meson
        return described.source if described else "."

    def name_for(self, project: str) -> str:
        return self.name or new_name(project, "libraries")

    def package_for(self, main_package: str) -> str:
        return self.package or f"{main_package}_native"


class Python(Builder, frozen=True, kw_only=True):
    copy_libraries: Annotated[str | None, doc("A folder of the tree that gets the native libraries.")] = None


class Clean(Table, frozen=True, kw_only=True):
    command: Annotated[Command | None, doc("Runs in the python phase's tree. Default: remove what builds added.")] = (
        None
    )


class OptionalModules(Table, frozen=True, kw_only=True):
    extra: Annotated[Name, doc("The extra that installs the libraries which only these modules need.")]
    modules: Annotated[Command, doc("Names of modules, or of packages that hold them.")]


PYTHON_TAG = r"(cp|pp)3\d+t?"


class Split(Table, frozen=True, kw_only=True):
    relocate: Annotated[
        Relocate, doc("Which files get new paths, like `--relocate`. `auto` takes the smallest release.")
    ] = "libraries"
    merge: Annotated[bool, doc("Make one wheel for all Pythons instead of a pair, like `--merge`.")] = False
    bindings_name: Annotated[Name | None, doc("The name of relocated bindings. Default: `<name>-bindings`.")] = None
    extract: Annotated[
        bool | None,
        doc("Take static libraries out of the modules of a whole build. Default: with `auto` and several Pythons."),
    ] = None
    shared_from: Annotated[
        Annotated[str, Meta(pattern=f"^{PYTHON_TAG}$")] | None,
        doc("The Python, such as `cp312`, whose build serves all where builds differ, like `--shared-from`."),
    ] = None
    gpu_arch: Annotated[Words, doc("A native wheel for each of these GPU architectures, like `--gpu-arch`.")] = ()
    gpu_variants: Annotated[
        bool, doc("Write those as wheel variants beside the unpruned wheel, like `--gpu-variants`.")
    ] = False
    move: Annotated[Words, doc("Wheel globs that go to the native wheel, unless they depend on Python.")] = ()
    keep: Annotated[Words, doc("Wheel globs that stay in the thin wheel. Wins over `move`.")] = ()
    drop: Annotated[Words, doc("Wheel globs that go to neither. Wins over both.")] = ()
    layout: Annotated[
        Literal["auto", "flat", "nested"],
        doc("Folders: `flat` turns `pkg/lib` into `native/lib`, `nested` into `native/pkg/lib`; `auto` edits least."),
    ] = "auto"
    max_size: Annotated[str | int | None, doc("No wheel is larger than this, like `--max-size`.")] = None
    optional: Annotated[tuple[OptionalModules, ...], doc("Modules whose libraries come with an extra.")] = ()
    debug_symbols: Annotated[str | None, doc("A folder for debug information, like `--debug-symbols`.")] = None

    @property
    def size_limit(self) -> int | None:
        return None if self.max_size is None else bytes_of(self.max_size)

    def extracts(self, for_several_pythons: bool) -> bool:
        return self.relocate == "auto" and for_several_pythons if self.extract is None else self.extract


class External(Table, frozen=True, kw_only=True):
    libraries: Annotated[Command, doc("Globs of library names that must not be bundled.")]
    requirement: Annotated[str | None, doc("The requirement that supplies them. None: the system does.")] = None
    folder: Annotated[str | None, doc("Their folder under site-packages, which becomes a search path.")] = None


class LoaderPlace(Table, frozen=True, kw_only=True):
    file: Annotated[str, doc("The module that imports it.")]
    before: Annotated[str, doc("The call goes before the one line that holds this text.")]


class Repair(Table, frozen=True, kw_only=True):
    plat: Annotated[str | None, doc("The newest platform tag allowed, like `--plat`.")] = None
    search: Annotated[Words, doc("Further folders in which to find libraries to bundle.")] = ()
    external: Annotated[tuple[External, ...], doc("Libraries that other wheels or the system supply.")] = ()
    loader: Annotated[LoaderPlace | None, doc("Where to import the loader module. Default: first.")] = None
    imported_first: Annotated[
        bool, doc("Packages that link the libraries always import the project first, so no `.pth` file is added.")
    ] = False
    foreign_plugins: Annotated[
        bool, doc("If false, no other distribution puts plug-ins beside the libraries, so fewer need an edit.")
    ] = True


class Patch(Table, frozen=True, kw_only=True):
    file: Annotated[str, doc("A text file of the thin wheel.")]
    find: Annotated[str, Meta(min_length=1), doc("The text to replace.")]
    replace: Annotated[str, doc("Its replacement. `{loader}` and `{package}` name the loader and native package.")]
    name: Annotated[str | None, doc("What the patch is called when it no longer applies.")] = None
    regex: Annotated[bool, doc("Whether `find` is a regular expression.")] = False
    count: Annotated[int | tuple[int, ...], doc("How often `find` must match: a number, or a list of them.")] = 1
    versions: Annotated[str, doc("A version specifier: patch only these releases.")] = ""
    platforms: Annotated[tuple[System, ...], doc("Patch only these systems' wheels.")] = ()
    layouts: Annotated[tuple[Layout, ...], doc("Patch only in these layouts; see `split.relocate`.")] = ("libraries",)


class Verify(Table, frozen=True, kw_only=True):
    imports: Annotated[Words, doc("Modules to import. Default: the packages that hold the bindings.")] = ()
    commands: Annotated[
        tuple[Command, ...], doc("Run with the pair installed, in an empty folder. `{source}` names the source.")
    ] = ()
    requires: Annotated[Words, doc("Further requirements of those commands.")] = ()
    extras: Annotated[tuple[Name, ...], doc("Extras of the project that those commands need.")] = ()
    dependency_groups: Annotated[
        tuple[Name, ...], doc("Dependency groups of the source's `pyproject.toml` that those commands need.")
    ] = ()
    runners: Annotated[
        dict[str, Command], doc("By platform glob, the command that starts that platform's Python.")
    ] = {}


class Accept(Table, frozen=True, kw_only=True):
    code: Annotated[str, doc("The finding's code.")]
    pattern: Annotated[str, doc("A glob over its file, library, symbol or wheel.")] = "*"


class Check(Table, frozen=True, kw_only=True):
    accept: Annotated[tuple[Accept, ...], doc("Findings that are known and harmless.")] = ()


class Develop(Table, frozen=True, kw_only=True):
    copy: Annotated[
        Words, doc("Source globs of modules in which `Path(__file__).resolve()` must lie beside the built files.")
    ] = ()


class Option(Table, frozen=True, kw_only=True):
    requires: Annotated[Words, doc("Variables that must be on wherever this one is.")] = ()
    conflicts: Annotated[Words, doc("Variables that must be off wherever this one is on.")] = ()
    dependent: Annotated[bool, doc("Turn it off where a rule fails, instead of stopping.")] = False
    default: Annotated[Value | None, doc("What the build assumes when nothing sets it.")] = None


class Variant(Table, frozen=True, kw_only=True):
    phases: Annotated[tuple[Phase, ...], doc('`["native"]` makes no thin wheel.')] = PHASES
    env: Annotated[Env, doc("Variables for both phases of this variant.")] = {}
    local: Annotated[str | None, doc("The local label of nightly versions. Default: its name.")] = None


class Override(Table, frozen=True, kw_only=True):
    select: Annotated[str, doc("A glob over whole variant names.")]
    phase: Annotated[Phase | None, doc("The phase to select. Default: both.")] = None
    env: Annotated[Env, doc("Variables for the selected jobs. Later overrides win.")] = {}


class Recipe(Table, frozen=True, kw_only=True):
    schema: Annotated[int, doc("The version of the recipe format.")] = RECIPE_SCHEMA
    project: Project
    build: Build = Build()
    native: Native = Native()
    clean: Clean = Clean()
    python: Python = Python()
    split: Split = Split()
    repair: Repair = Repair()
    patches: tuple[Patch, ...] = ()
    gpu_patches: Annotated[
        tuple[Patch, ...],
        doc("Patches for `--gpu-arch` alone. `{gpu_module}` names the module that tells which GPUs are served."),
    ] = ()
    verify: Verify = Verify()
    check: Check = Check()
    develop: Develop = Develop()
    options: dict[str, Option] = {}
    variants: dict[str, Variant] = {}
    overrides: tuple[Override, ...] = ()

    def builder(self, phase: Phase) -> Builder:
        return self.native if phase == "native" else self.python

    @property
    def accepted(self) -> tuple[Accept, ...]:
        """The findings to accept."""
        accepted = list(self.check.accept)
        for rule in self.repair.external:
            if not rule.requirement:
                # A library that the system is to supply is missing on purpose.
                accepted += [Accept(code="missing-library", pattern=glob) for glob in rule.libraries]
        return tuple(accepted)

    @property
    def installs_to_prefix(self) -> bool:
        return bool(self.native.cmake or self.native.meson or self.native.install)


def json_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **msgspec.json.schema(Recipe)}
    return msgspec.json.format(msgspec.json.encode(schema), indent=1).decode()


def text_of(value: Value) -> str:
    """Spell a value for a build. True is 1, the only spelling that every build script understands."""
    return str(int(value)) if isinstance(value, bool) else str(value)
