"""A plan, for people and as JSON."""

import re
import shlex
from collections.abc import Mapping, Sequence

from orchestrator.base.files import cores
from orchestrator.base.secrets import masker, shown
from orchestrator.build.backend.compilers import why_no_ccache
from orchestrator.build.planning.plan import JobSpec, OptionState, Reached
from orchestrator.cli.report.output import table
from orchestrator.recipe.model import Recipe, Words
from orchestrator.recipe.variables import is_declared
from orchestrator.recipe.variants import SHELL, Setting

_THROUGH_CCACHE = "  objects: shared through ccache, for which PATH, CC and CXX lead to our scripts"
_PLACEHOLDER = re.compile(r"\{\w+\}")


def job_fields(job: JobSpec, recipe: Recipe, variables: Mapping[str, Setting]) -> dict[str, object]:
    return {
        "name": job.name,
        "variant": job.variant,
        "phase": job.phase,
        "python": job.python,
        "version": job.version,
        "clean": recipe.clean.command if job.phase == "python" else None,
        "commands": job.commands,
        "shares_objects": job.shares_objects,
        "env": {name: setting.value for name, setting in variables.items()},
        "origins": {name: setting.origin for name, setting in variables.items()},
    }


def job_text(job: JobSpec, recipe: Recipe, variables: Mapping[str, Setting]) -> str:
    lines = [f"{job.name}  version {job.version}" if job.version else job.name]
    if job.phase == "python":
        command = recipe.clean.command
        lines.append(f"  clean: {_quoted(command) if command else 'remove what builds added'}")
    lines += [f"  run: {_quoted(command)}" for command in job.commands]
    if job.shares_objects:
        reason = why_no_ccache(job.env)
        lines.append(f"  objects: not shared, because {reason}" if reason else _THROUGH_CCACHE)
    # Not a table, which one long value such as PATH's would stretch.
    for name, setting in variables.items():
        assignment = f"{name}={setting.value}"
        lines.append(f"    {assignment:<40}  # {setting.origin}")
    if recipe.build.mode == "whole":
        lines.append("    and every other variable of the shell")
    return "\n".join(lines)


def as_shown(variables: Mapping[str, Setting], recipe: Recipe) -> dict[str, Setting]:
    """Mask secrets, and fill in the one placeholder that is known before a run.

    A whole build gets all of the shell's variables. Those that may have nothing to do with it are not shown.
    """
    mask = masker({name: setting.value for name, setting in variables.items()})
    jobs = variables["MAX_JOBS"].value.replace("{jobs}", str(cores()))
    result = {}
    for name, setting in variables.items():
        if setting.origin != SHELL or is_declared(recipe, name):
            result[name] = Setting(mask(shown(name, setting.value.replace("{jobs}", jobs))), setting.origin)
    return result


def option_text(name: str, states: Sequence[OptionState]) -> str:
    rows = [["variant", "phase", name, "value", "set by"]]
    for state in states:
        rows.append([state.variant, state.phase, "on" if state.on else "off", state.value, state.origin])
    return table(rows)


def reached_text(reached: Sequence[Reached]) -> str:
    return "\n".join(f"{item.job}: {'; '.join(item.changes)}" for item in reached) or "The edit reaches no job."


def _quoted(command: Words) -> str:
    return " ".join(word if _PLACEHOLDER.fullmatch(word) else shlex.quote(word) for word in command)
