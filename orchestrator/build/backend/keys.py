"""The inputs of each phase, from which its cache key is made."""

import os
import platform
import sysconfig
from pathlib import Path

from orchestrator.base import records
from orchestrator.base.version import VERSION
from orchestrator.build.backend.prefix import declared_by, licence_files_in
from orchestrator.build.backend.requirements import RequirementSettings, build_requirements, declared_requirements
from orchestrator.build.freshness.key import NAME_ONLY, Inputs
from orchestrator.build.freshness.observation import is_compile_unit
from orchestrator.build.planning.plan import JobSpec, build_tables, recipe_tables
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import Task
from orchestrator.build.source.trees import Roles, Setup
from orchestrator.formats.binaries.names import base_name, is_library_name
from orchestrator.formats.wheels.manifest import IDENTITY_FILE
from orchestrator.formats.wheels.model import StoredWheel, Wheel
from orchestrator.formats.wheels.native import NativeWheel
from orchestrator.formats.wheels.packages import identifier, is_header
from orchestrator.formats.wheels.paths import folder_of, join
from orchestrator.host.compilers import compiler_identities
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.variables import keyed_value

_KEY_FORMAT = 4


def _configuration(project: SourceProject, spec: JobSpec) -> dict[str, str]:
    """Hash all that a build sees but the source and the version, each under the name that the user is told."""
    recipe = project.recipe
    facts: dict[str, object] = {
        "split-build": (VERSION, _KEY_FORMAT),
        "the platform": (sysconfig.get_platform(), platform.libc_ver()),
        **compiler_identities(recipe.build, spec.env),
    }
    builder = recipe.builder(spec.phase)
    if builder.isolated or builder.requires:
        requirements = [*builder.requires, *declared_requirements(project.source)]
        facts["the settings for build requirements"] = RequirementSettings(project.source).digest(requirements)
    for name, table in build_tables(recipe, spec.phase).items():
        facts[f"[{name}] in the recipe"] = table
    for name, setting in spec.settings.items():
        value = keyed_value(recipe, name, setting)
        if value is not None and name not in recipe.project.version_env:
            facts[name] = value
    return {name: records.digest(value) for name, value in facts.items()}


def cutting_facts(project: SourceProject, spec: JobSpec) -> dict[str, str]:
    """Hash the parts of the recipe that say what becomes of a phase's wheel once it is built."""
    tables, seen_by_build = recipe_tables(project.recipe, spec.phase), build_tables(project.recipe, spec.phase)
    return {f"[{name}] in the recipe": records.digest(tables[name]) for name in tables.keys() - seen_by_build.keys()}


def without_cutting(inputs: Inputs, project: SourceProject, spec: JobSpec) -> Inputs:
    """Return the inputs of a phase's raw wheel, given those of its finished one."""
    cutting = cutting_facts(project, spec)
    return Inputs({name: fact for name, fact in inputs.facts.items() if name not in cutting}, inputs.files)


def _version_facts(project: SourceProject, spec: JobSpec) -> dict[str, str]:
    """Hash every way in which a build learns its version, but the version file and git."""
    passed = [spec.env.get(name) for name in project.recipe.project.version_env]
    stamp = spec.version if spec.names_the_version or has_only_the_stamp(project, spec) else None
    return {"the version": records.digest(passed, stamp)}


def has_only_the_stamp(project: SourceProject, spec: JobSpec) -> bool:
    """Whether the job installs a library, which has no version, and only --set-version gives it one."""
    return spec.installs_to_prefix and spec.version is not None and project.declared_version is None


def _is_restampable(project: SourceProject, spec: JobSpec) -> bool:
    return not project.recipe.project.version_in_libraries and bool(spec.version or project.declared_version)


def _without_version(project: SourceProject, files: dict[str, str]) -> dict[str, str]:
    """Return `files`, where the version file counts for all that it holds but the version."""
    declared = project.declared_version
    if declared is None or declared.file not in files:
        return files
    rest = (project.source / declared.file).read_bytes().replace(declared.written.encode(), b"", 1)
    return files | {declared.file: records.digest(rest)}


def native_inputs(project: SourceProject, spec: JobSpec) -> Inputs:
    """Return every file that is not python-only. The judge goes from these to what a build turns out to read."""
    is_python_only = matcher(project.recipe.project.python_only)
    is_shared = matcher(project.recipe.project.shared_sources)
    files = {}
    for path, fingerprint in project.fingerprints.items():
        if is_shared(path):
            # Its name counts, because a glob may pick up a new one.
            files[path] = NAME_ONLY
        elif not is_python_only(path):
            files[path] = fingerprint
    facts = _configuration(project, spec) | cutting_facts(project, spec)
    if _is_restampable(project, spec):
        return Inputs(facts, _without_version(project, files))
    return Inputs(facts | _version_facts(project, spec), files)


def unstamped_python_inputs(task: Task, native: Wheel | None, own_name: str = "") -> Inputs:
    """Return all that the python phase's build sees. `own_name` is a distribution that we install beside it."""
    project = task.project
    facts = _configuration(project, task.spec) | _version_facts(project, task.spec)
    facts["the interpreter"] = records.digest(_interpreter(task), _borrowed_packages(task, own_name))
    if native:
        facts["the native wheel"] = records.digest(native.name, native.platform_tags, _contents(native))
    return Inputs(facts, project.fingerprints)


def python_inputs(task: Task, native: Wheel) -> Inputs:
    """Return all that shapes the finished wheel, which has a stamp and pins the native wheel's version."""
    facts = {"the stamped version": records.digest(task.spec.version, native.version)}
    return unstamped_python_inputs(task, native).with_facts(facts | cutting_facts(task.project, task.spec))


def raw_python_inputs(task: Task, finished: Inputs) -> Inputs:
    """Return the inputs of the python phase's wheel as it was built. --set-version counts if it reaches the build."""
    return without_cutting(finished, task.project, task.spec).with_facts({"the stamped version": "any"})


def read_by_us(task: Task) -> set[str]:
    """Return the source files that we ourselves read for a build, which no trace of it shows."""
    project = task.project
    paths = {"pyproject.toml", *([project.declared_version.file] if project.declared_version else [])}
    if task.spec.installs_to_prefix:
        library_source = project.source / project.recipe.native.library_source
        licences = [*declared_by(project.source).licence_files, *licence_files_in(library_source)]
        paths |= {
            "PKG-INFO",
            "setup.cfg",
            *(Path(os.path.relpath(file, project.source)).as_posix() for file in licences),
        }
    return paths


def listed_by_us(task: Task) -> set[str]:
    """Return the folders in which we look for licence files, for a wheel that we make ourselves."""
    if not task.spec.installs_to_prefix:
        return set()
    return {"", join("", task.project.recipe.native.library_source), *map(folder_of, read_by_us(task))}


def tree_setup(task: Task, native: NativeWheel[StoredWheel] | None) -> Setup:
    """Only the native libraries and headers may change under a kept tree, because compilers read those."""
    project, spec = task.project, task.spec
    contents = _contents(native.wheel) if native else {}
    binaries = set(native.manifest.moved.values()) if native else set()
    compiled = {path for path in contents if is_library_name(base_name(path)) or is_header(path) or path in binaries}
    # A native header that comes or goes may hide another.
    others = {path: None if path in compiled else content for path, content in contents.items()}
    python = (_interpreter(task), _borrowed_packages(task)) if spec.phase == "python" else None
    facts = (_configuration(project, spec), _version_facts(project, spec), build_requirements(task, native))
    settings = records.digest(facts, others, python, str(project.top), task.interpreter.executable)
    return Setup(settings, {path: contents[path][0] for path in compiled})


def roles(task: Task) -> Roles:
    project = task.project.recipe.project
    is_python_only, is_shared = matcher(project.python_only), matcher(project.shared_sources)
    if task.spec.phase == "native":
        return Roles(is_unused=lambda path: is_python_only(path) or is_shared(path), is_only_copied=is_python_only)

    def is_library_source(path: str) -> bool:
        return not task.project.is_whole and is_compile_unit(path) and not is_python_only(path)

    return Roles(is_unused=is_library_source, is_only_copied=matcher(project.verbatim))


def _interpreter(task: Task) -> object:
    return task.interpreter.tag, task.interpreter.version, task.interpreter.platform


def _borrowed_packages(task: Task, own_name: str = "") -> list[str]:
    """Return the user's packages that a build without isolation sees. Installing our own wheels changes nothing."""
    recipe = task.project.recipe
    if recipe.python.isolated:
        return []
    names = (recipe.project.name, recipe.native.name_for(recipe.project.name), own_name)
    ours = {identifier(name) for name in names if name}
    return [name for name in task.interpreter.packages if name.lower().partition("-")[0] not in ours]


def _contents(native: Wheel) -> dict[str, tuple[str, int]]:
    """The identity is left out, because it holds the version."""
    return {path: (file.digest, file.mode) for path, file in native.files.items() if base_name(path) != IDENTITY_FILE}
