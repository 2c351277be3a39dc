"""A plan, for people and as JSON."""

import shlex
from collections.abc import Sequence

from orchestrator.building.plan import Job, OptionState, Reached
from orchestrator.recipe.model import Recipe
from orchestrator.recipe.variables import changes_output
from orchestrator.recipe.variants import SHELL, Setting
from orchestrator.report.output import table
from orchestrator.system.secrets import shown


def _visible(job: Job, recipe: Recipe) -> dict[str, Setting]:
    """Without what the shell passes on and cannot change the output, such as PATH."""
    settings = {
        name: setting._replace(value=shown(name, setting.value))
        for name, setting in job.settings.items()
        if setting.origin != SHELL or changes_output(name, setting)
    }
    if job.phase == "python" and recipe.build.mode == "phases":
        settings.setdefault(recipe.build.library_variable, Setting("{libraries}", "split-build"))
    return settings


def job_fields(job: Job, recipe: Recipe) -> dict[str, object]:
    settings = _visible(job, recipe)
    return {
        "name": job.name,
        "variant": job.variant,
        "phase": job.phase,
        "python": job.python,
        "version": job.version,
        "clean": recipe.clean.command if job.phase == "python" else None,
        "commands": job.commands,
        "env": {name: setting.value for name, setting in settings.items()},
        "origins": {name: setting.origin for name, setting in settings.items()},
    }


def jobs_text(jobs: Sequence[Job], recipe: Recipe) -> str:
    def quoted(command: Sequence[str]) -> str:
        return " ".join(word if word[1:-1].isalpha() else shlex.quote(word) for word in command)

    sections = []
    for job in jobs:
        lines = [job.name + (f"  version {job.version}" if job.version else "")]
        if job.phase == "python":
            lines.append(
                f"  clean: {quoted(recipe.clean.command) if recipe.clean.command else 'remove what builds added'}"
            )
        lines += [f"  run: {quoted(command)}" for command in job.commands]
        rows = [[f"{name}={setting.value}", f"# {setting.origin}"] for name, setting in _visible(job, recipe).items()]
        sections.append("\n".join([*lines, table(rows, "    ")]))
    return "\n".join(sections)


def option_text(name: str, states: Sequence[OptionState]) -> str:
    rows = [[s.variant, s.phase, "on" if s.on else "off", s.value, s.origin] for s in states]
    return table([["variant", "phase", name, "value", "set by"], *rows])


def reached_text(reached: Sequence[Reached]) -> str:
    return "\n".join(f"{item.job}: {'; '.join(item.changes)}" for item in reached) or "The edit reaches no job."
