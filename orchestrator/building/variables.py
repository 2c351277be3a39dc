"""Every variable that a build gets. `plan` shows these, and a build fills in their placeholders."""

import os
from collections.abc import Mapping
from pathlib import Path

from orchestrator.building.plan import Job
from orchestrator.recipe.variants import OURSELVES, Setting
from orchestrator.toolchain.tracing import trace_variables


def build_variables(job: Job, source: Path, workspace_variables: Mapping[str, str]) -> dict[str, Setting]:
    settings = dict(job.settings)
    for name, value in {**job.defaults, **workspace_variables, **trace_variables(source, job.env)}.items():
        settings.setdefault(name, Setting(value, OURSELVES))
    for name, folders in job.search_paths.items():
        if own := settings.get(name):
            settings[name] = Setting(os.pathsep.join([*folders, own.value]), f"{OURSELVES}, then {own.origin}")
        else:
            system_folders = [os.defpath] if name == "PATH" else []
            settings[name] = Setting(os.pathsep.join([*folders, *system_folders]), OURSELVES)
    return settings
