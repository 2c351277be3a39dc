"""The version that a nightly dates, for a source that does not spell one out."""

import re
from collections.abc import Sequence
from contextlib import suppress

from packaging.version import Version

from orchestrator.base.errors import BuildError
from orchestrator.build.backend import keys
from orchestrator.build.backend.environment import build_requirements, environment_of, open_shell
from orchestrator.build.backend.run import Backend, declared_requirements
from orchestrator.build.freshness.header_trace import NO_TRACE
from orchestrator.build.jobs.matrix import prepare
from orchestrator.build.jobs.native import native_wheel
from orchestrator.build.jobs.python import python_wheel
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import Task, VariantTasks
from orchestrator.build.source.git import git
from orchestrator.build.source.trees import Setup
from orchestrator.recipe.version import normal_version

# What setuptools answers when nothing gave it a version.
_PLACEHOLDER = "0.0.0"
# As in v2.5.0-3-g1a2b3c4 or NAME-2.5.0-0-g1a2b3c4.
_DESCRIPTION = re.compile(r"(.*[-_/])??(?P<version>v?\d+\.\d.*)-(?P<commits_since>\d+)-g[0-9a-f]+")


def base_version(project: SourceProject, variants: Sequence[str]) -> str:
    """Ask the project's backend, then its tags. If neither can tell, build. Raise BuildError if that fails."""
    # A version is the same for every Python, so the machine that plans needs none of the jobs' interpreters.
    plan = prepare(project, {variants[0]: None}, [])[0]
    return _version_from_backend(plan.first) or _version_from_tags(project) or _version_of_a_build(plan)


def _version_from_backend(real_task: Task) -> str | None:
    task = real_task.for_purpose("version-")
    with task.locked(), task.project.progress.step(task.title("version")), suppress(BuildError):
        version = _ask_backend(task)
        return None if version == _PLACEHOLDER else version
    return None


def _ask_backend(task: Task) -> str | None:
    """Ask in a tree that no real build uses, because a backend writes files even for this."""
    project = task.project
    builder = project.recipe.builder(task.spec.phase)
    requirements = build_requirements(task, None)
    if task.spec.installs_to_prefix:
        # That phase builds a library. The version is the Python project's.
        builder, requirements = project.recipe.python, declared_requirements(project.source)
    environment = environment_of(task, task.log(task.name))
    environment.ensure(requirements, isolated=builder.isolated, afresh=project.settings.force)
    tree = project.tree(task.paths)
    tree.clean()
    shell = open_shell(task, tree, environment, None, "Asking for the version", NO_TRACE)
    tree.update(Setup(), keys.roles(task), shell.env)
    with tree.building():
        return Backend(shell, environment, builder, []).version()


def _version_from_tags(project: SourceProject) -> str | None:
    """Return the nearest tag's version. After further commits it is the next one, as setuptools-scm has it."""
    if not project.history:
        return None
    description = git(project.source, "describe", "--tags", "--long", "--match=*[0-9].[0-9]*") or ""
    found = _DESCRIPTION.fullmatch(description.strip())
    tagged = normal_version(found["version"]) if found else None
    if not found or not tagged:
        return None
    return tagged if found["commits_since"] == "0" else _next_after(Version(tagged))


def _next_after(version: Version) -> str:
    """Raise the last number: 2.5 gives 2.6, and 2.5rc1 gives 2.5rc2."""
    if version.is_devrelease:
        return version.public  # it leads up to a release already
    return re.sub(r"\d+$", lambda number: str(int(number[0]) + 1), version.public)


def _version_of_a_build(plan: VariantTasks) -> str:
    built = native_wheel(plan.native, may_build=True) if plan.native else python_wheel(plan.first, None)
    return built.wheel.version
