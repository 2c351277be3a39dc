"""The version that a nightly dates, for a source that does not spell one out."""

import re
from collections.abc import Sequence

from packaging.version import Version

from orchestrator.build.backend.phase import ask_backend
from orchestrator.build.jobs.matrix import prepare
from orchestrator.build.jobs.native import native_wheel
from orchestrator.build.jobs.whole import whole_wheel
from orchestrator.build.planning.project import SourceProject
from orchestrator.build.planning.task import VariantTasks
from orchestrator.build.source.git import git
from orchestrator.recipe.version import normal_version

# As in v2.5.0-3-g1a2b3c4 or NAME-2.5.0-0-g1a2b3c4.
_DESCRIPTION = re.compile(r"(.*[-_/])??(?P<version>v?\d+\.\d.*)-(?P<commits_since>\d+)-g[0-9a-f]+")


def base_version(project: SourceProject, variants: Sequence[str]) -> str:
    """Ask the project's backend, then its tags. If neither can tell, build. Raise BuildError if that fails."""
    # A version is the same for every Python, so the machine that plans needs none of the jobs' interpreters.
    plan = prepare(project, {variants[0]: None}, [])[0]
    metadata, _ = ask_backend(plan.first)
    return (metadata and metadata.get("Version")) or _version_from_tags(project) or _version_of_a_build(plan)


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
    built = native_wheel(plan.native, may_build=True) if plan.native else whole_wheel(plan.first)
    return built.wheel.version
