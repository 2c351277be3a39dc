"""What a run would do: every job with its commands and environment. Pure; nothing is built or probed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import msgspec

from orchestrator.errors import InputError
from orchestrator.recipe.model import PHASES, Phase, Recipe, Words
from orchestrator.recipe.options import apply_rules, effective, is_on
from orchestrator.recipe.variables import inherited
from orchestrator.recipe.variants import Setting, phase_settings, variants_of
from orchestrator.system.secrets import shown
from orchestrator.toolchain.commands import phase_commands

_PEP_517: Words = ("{python}", "-m", "build", "--wheel", "--no-isolation", "--outdir", "{out}")


@dataclass(frozen=True)
class Job:
    variant: str
    phase: Phase
    python: str | None
    """The interpreter as it was asked for. A native job serves them all."""
    version: str | None
    settings: Mapping[str, Setting]
    commands: Sequence[Words]
    """For a PEP 517 build, the equivalent command."""
    broken_rules: Sequence[str]

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.variant, self.phase, self.python]))

    @property
    def env(self) -> dict[str, str]:
        return {name: setting.value for name, setting in self.settings.items()}


def plan_jobs(
    recipe: Recipe, versions: Mapping[str, str | None], pythons: Sequence[str], shell: Mapping[str, str]
) -> list[Job]:
    """`versions` has the selected variants, each with the version to stamp, if any."""
    passed = inherited(recipe, shell)
    jobs = []
    for variant, version in versions.items():
        wanted = variants_of(recipe)[variant].phases
        phases: Sequence[Phase] = ["python"] if recipe.build.mode == "whole" else [p for p in PHASES if p in wanted]
        for phase in phases:
            settings, broken = apply_rules(recipe.options, phase_settings(recipe, variant, phase, passed, version))
            commands = phase_commands(recipe, phase) or [_PEP_517]
            for python in pythons if phase == "python" else [None]:
                jobs.append(Job(variant, phase, python, version, settings, commands, broken))
    return jobs


def enforce_rules(jobs: Sequence[Job]) -> None:
    lines = dict.fromkeys(
        f"\n  variant {job.variant}, {job.phase} phase: {rule}" for job in jobs for rule in job.broken_rules
    )
    if lines:
        hint = "Narrow the `select` or `phase` that sets the option, or declare it `dependent = true`."
        raise InputError(f"Option rules are broken:{''.join(lines)}", hint)


@dataclass(frozen=True)
class OptionState:
    variant: str
    phase: Phase
    on: bool
    value: str
    origin: str


def option_states(recipe: Recipe, jobs: Sequence[Job], name: str) -> list[OptionState]:
    settings = {(job.variant, job.phase): effective(name, recipe.options, job.settings) for job in jobs}
    return [
        OptionState(*where, is_on(value), shown(name, value), origin) for where, (value, origin) in settings.items()
    ]


@dataclass(frozen=True)
class Reached:
    job: str
    changes: list[str]


def jobs_reached(old: Recipe, old_jobs: Sequence[Job], new: Recipe, new_jobs: Sequence[Job]) -> list[Reached]:
    """The jobs that an edit of the recipe adds, removes or changes."""
    before, after = ({job.name: job for job in jobs} for jobs in (old_jobs, new_jobs))
    reached = [Reached(name, ["removed"]) for name in before if name not in after]
    changed_natives = set()
    for name, job in after.items():
        changes = list(_changes(old, before[name], new, job)) if name in before else ["added"]
        if changes and job.phase == "native":
            changed_natives.add(job.variant)
        elif not changes and job.variant in changed_natives:
            changes = ["its native wheel changes"]
        if changes:
            reached.append(Reached(name, changes))
    return reached


def _changes(old: Recipe, before: Job, new: Recipe, after: Job) -> Iterator[str]:
    was, now = before.env, after.env
    for name in sorted(was.keys() | now.keys()):
        if was.get(name) != now.get(name):
            yield f"{name}: " + " -> ".join(shown(name, env[name]) if name in env else "(unset)" for env in (was, now))
    tables = recipe_tables(old, before.phase)
    yield from (f"[{name}] changed" for name, table in recipe_tables(new, after.phase).items() if tables[name] != table)


def recipe_tables(recipe: Recipe, phase: Phase) -> dict[str, object]:
    """The parts of a recipe that shape a phase's wheel. Variables are left out: they count by their values."""
    replace = msgspec.structs.replace
    tables: dict[str, object] = {
        "project": replace(recipe.project, default_variant=None, verbatim=()),
        "build": replace(recipe.build, env={}, pass_env=(), launcher=None, configure=None),
        "split": recipe.split,
        "repair": replace(recipe.repair, loader=None) if phase == "native" else recipe.repair,
        phase: replace(recipe.builder(phase), env={}),
    }
    return tables if phase == "native" else tables | {"clean": recipe.clean, "patches": recipe.patches}
