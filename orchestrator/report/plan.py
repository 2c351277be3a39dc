"""A plan, for people and as JSON."""

import os
import re
import shlex
from collections.abc import Sequence

from orchestrator.building.plan import Job
from orchestrator.building.plan_views import OptionState, Reached
from orchestrator.recipe.model import Recipe, Words
from orchestrator.recipe.variants import OURSELVES, Setting
from orchestrator.report.output import table
from orchestrator.system.secrets import masker, shown

_PLACEHOLDER = re.compile(r"\{\w+\}")


def job_fields(job: Job, recipe: Recipe) -> dict[str, object]:
    variables = _variables(job)
    return {
        "name": job.name,
        "variant": job.variant,
        "phase": job.phase,
        "python": job.python,
        "version": job.version,
        "clean": recipe.clean.command if job.phase == "python" else None,
        "commands": job.commands,
        "env": {name: setting.value for name, setting in variables.items()},
        "origins": {name: setting.origin for name, setting in variables.items()},
    }


def jobs_text(jobs: Sequence[Job], recipe: Recipe) -> str:
    return "\n".join(_job_text(job, recipe) for job in jobs)


def option_text(name: str, states: Sequence[OptionState]) -> str:
    rows = [["variant", "phase", name, "value", "set by"]]
    for state in states:
        rows.append([state.variant, state.phase, "on" if state.on else "off", state.value, state.origin])
    return table(rows)


def reached_text(reached: Sequence[Reached]) -> str:
    return "\n".join(f"{item.job}: {'; '.join(item.changes)}" for item in reached) or "The edit reaches no job."


def _job_text(job: Job, recipe: Recipe) -> str:
    lines = [f"{job.name}  version {job.version}" if job.version else job.name]
    if job.phase == "python":
        command = recipe.clean.command
        lines.append(f"  clean: {_quoted(command) if command else 'remove what builds added'}")
    lines += [f"  run: {_quoted(command)}" for command in job.commands]
    # Not a table, which one long value such as PATH's would stretch.
    for name, setting in _variables(job).items():
        lines.append(f"    {f'{name}={setting.value}':<40}  # {setting.origin}")
    return "\n".join(lines)


def _quoted(command: Words) -> str:
    return " ".join(word if _PLACEHOLDER.fullmatch(word) else shlex.quote(word) for word in command)


def _variables(job: Job) -> dict[str, Setting]:
    """Return every variable that the build gets, with placeholders for the paths that only a run knows."""
    settings = dict(job.settings)
    for name, value in job.defaults.items():
        settings.setdefault(name, Setting(value, OURSELVES))
    for name, folders in job.search_paths.items():
        if own := settings.get(name):
            settings[name] = Setting(os.pathsep.join([*folders, own.value]), f"{OURSELVES}, then {own.origin}")
        else:
            settings[name] = Setting(os.pathsep.join(folders), OURSELVES)
    mask = masker({name: setting.value for name, setting in settings.items()})
    return {name: Setting(mask(shown(name, value)), origin) for name, (value, origin) in settings.items()}
