"""Two questions about a plan: where an option is on, and which jobs an edit of the recipe reaches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from orchestrator.building.plan import JobSpec, recipe_tables
from orchestrator.recipe.model import Phase, Recipe
from orchestrator.recipe.options import effective, is_on
from orchestrator.system.secrets import shown


@dataclass(frozen=True)
class OptionState:
    variant: str
    phase: Phase
    on: bool
    value: str
    origin: str


@dataclass(frozen=True)
class Reached:
    job: str
    changes: list[str]


def option_states(recipe: Recipe, jobs: Sequence[JobSpec], name: str) -> list[OptionState]:
    states = []
    for job in jobs:
        setting = effective(name, recipe.options, job.settings)
        value = shown(name, setting.value)
        states.append(OptionState(job.variant, job.phase, is_on(setting.value), value, setting.origin))
    # The jobs of several interpreters have the same variables.
    return list(dict.fromkeys(states))


def jobs_reached(old: Recipe, old_jobs: Sequence[JobSpec], new: Recipe, new_jobs: Sequence[JobSpec]) -> list[Reached]:
    """Return the jobs that an edit of the recipe adds, removes or changes."""
    before = {job.name: job for job in old_jobs}
    after = {job.name: job for job in new_jobs}
    reached = [Reached(name, ["removed"]) for name in before if name not in after]
    changed_natives = set()
    for name, job in after.items():
        if name in before:
            changes = [*_changed_variables(before[name].env, job.env), *_changed_tables(old, new, job.phase)]
        else:
            changes = ["added"]
        if changes and job.phase == "native":
            changed_natives.add(job.variant)
        elif not changes and job.variant in changed_natives:
            changes = ["its native wheel changes"]
        if changes:
            reached.append(Reached(name, changes))
    return reached


def _changed_variables(was: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    def value(name: str, env: Mapping[str, str]) -> str:
        return shown(name, env[name]) if name in env else "(unset)"

    for name in sorted(was.keys() | now.keys()):
        if was.get(name) != now.get(name):
            yield f"{name}: {value(name, was)} -> {value(name, now)}"


def _changed_tables(old: Recipe, new: Recipe, phase: Phase) -> list[str]:
    was = recipe_tables(old, phase)
    return [f"[{name}] changed" for name, table in recipe_tables(new, phase).items() if was[name] != table]
