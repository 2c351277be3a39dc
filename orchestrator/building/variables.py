"""Every variable that a build gets. `plan` shows these, and a build fills in their placeholders."""

import os
from pathlib import Path

from orchestrator.building.plan import JobSpec
from orchestrator.inputs.header_trace import trace_variables
from orchestrator.recipe.variants import OURSELVES, Setting
from orchestrator.source.git import TRUST_EVERY_CHECKOUT


def build_variables(spec: JobSpec, source: Path, in_place: bool) -> dict[str, Setting]:
    # The cache may lie inside some repository, which is not the project's.
    git_variables = TRUST_EVERY_CHECKOUT if in_place else {"GIT_CEILING_DIRECTORIES": "{trees}"}
    settings = dict(spec.settings)
    for name, value in {**spec.defaults, **git_variables, **trace_variables(source, spec.env)}.items():
        settings.setdefault(name, Setting(value, OURSELVES))
    for name, folders in spec.search_paths.items():
        if own := settings.get(name):
            settings[name] = Setting(os.pathsep.join([*folders, own.value]), f"{OURSELVES}, then {own.origin}")
        else:
            system_folders = [os.defpath] if name == "PATH" else []
            settings[name] = Setting(os.pathsep.join([*folders, *system_folders]), OURSELVES)
    return settings
