"""The inputs of each phase, from which its cache key is made."""

import platform
import sysconfig
from collections.abc import Callable

from orchestrator.building.plan import Job, recipe_tables
from orchestrator.building.project import Project
from orchestrator.cache.inputs import Inputs
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.variables import changes_output
from orchestrator.system import records
from orchestrator.system.version import VERSION
from orchestrator.toolchain.compilers import compiler_identities
from orchestrator.toolchain.interpreters import Interpreter
from orchestrator.wheels.model import Wheel


def configuration(project: Project, job: Job) -> dict[str, str]:
    """All that is neither a source file nor the version. When it changes, the tree is cleaned."""
    recipe = project.recipe
    facts: dict[str, object] = {
        "split-build": VERSION,
        "the platform": (sysconfig.get_platform(), platform.libc_ver()),
        **{f"[{name}] in the recipe": table for name, table in recipe_tables(recipe, job.phase).items()},
        **compiler_identities(recipe.build, job.env),
        **{
            name: setting.value
            for name, setting in job.settings.items()
            if changes_output(name, setting) and name not in recipe.project.version_env
        },
    }
    return {name: records.digest(value) for name, value in facts.items()}


def version_facts(project: Project, job: Job) -> dict[str, str]:
    passed = [job.env.get(name) for name in project.recipe.project.version_env]
    return {"the version": records.digest(passed, project.git_description)}


def is_restampable(project: Project, job: Job) -> bool:
    return not project.recipe.project.version_in_libraries and bool(job.version or project.declared_version)


def may_skip_native(project: Project) -> Callable[[str], bool]:
    """Whether the recipe lists a source file as python-only, outright or subject to Ninja's record."""
    python_only, shared = (matcher(project.recipe.project.python_only), matcher(project.recipe.project.shared_sources))
    return lambda path: python_only(path) or shared(path)


def native_inputs(project: Project, job: Job) -> Inputs:
    """Without the listed files that the build turns out to read: `with_reads` adds those."""
    skips, shared = may_skip_native(project), matcher(project.recipe.project.shared_sources)
    # The names of shared sources count, because a new one may be picked up by a glob.
    files = {
        path: "shared" if skipped else value
        for path, value in project.snapshot.items()
        if not (skipped := skips(path)) or shared(path)
    }
    facts = configuration(project, job)
    if not is_restampable(project, job):
        facts |= version_facts(project, job)
    elif project.declared_version and project.declared_version[0] in files:
        name, version = project.declared_version
        rest = (project.source / name).read_bytes().replace(version.encode(), b"", 1)
        files[name] = records.digest(rest)
    return Inputs(facts, files)


def with_reads(project: Project, inputs: Inputs, reads: list[str]) -> Inputs:
    return Inputs(inputs.facts, inputs.files | {path: project.snapshot.get(path, "absent") for path in reads})


def python_configuration(project: Project, job: Job, interpreter: Interpreter, native: Wheel | None) -> dict[str, str]:
    packages = () if project.recipe.python.isolated else interpreter.packages
    facts = configuration(project, job)
    facts["the interpreter"] = records.digest(interpreter.tag, interpreter.version, interpreter.platform, packages)
    if native:
        contents = {path: (m.digest, m.mode) for path, m in native.files.items() if not path.endswith("/_identity.py")}
        facts["the native wheel"] = records.digest(native.name, native.platform_tags, contents)
    return facts


def python_inputs(project: Project, job: Job, configured: dict[str, str], native: Wheel | None) -> Inputs:
    stamp = {"the stamped version": records.digest(job.version, native and native.version)}
    return Inputs(configured | version_facts(project, job) | stamp, project.snapshot)
