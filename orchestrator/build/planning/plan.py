"""What a run would do: every job with its commands and environment. Pure; nothing is built or probed."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import msgspec

from orchestrator.base.errors import InputError
from orchestrator.base.secrets import shown
from orchestrator.build.planning.commands import phase_commands
from orchestrator.build.source.git import OTHER_REPOSITORY
from orchestrator.host.uv import with_absolute_links
from orchestrator.recipe.model import PHASES, Builder, Phase, Recipe, Words
from orchestrator.recipe.variables import inherited
from orchestrator.recipe.variants import Setting, apply_rules, effective, is_on, phase_settings, variants_of

_LOADER_VARIABLES = {"win32": "PATH", "darwin": "DYLD_FALLBACK_LIBRARY_PATH"}
_CUTTING_TABLES = ("split", "repair", "patches")
GIT_LOG = {"GIT_TRACE2_EVENT": "{git_log}"}
"""Makes git note each of its commands, so that we learn what a build asked it."""
_PEP_517: Words = ("{python}", "-m", "build", "--wheel", "--no-isolation", "--outdir", "{out}")


@dataclass(frozen=True)
class JobSpec:
    variant: str
    phase: Phase
    python: str | None
    """The interpreter as it was asked for. A native job serves them all."""
    version: str | None
    settings: Mapping[str, Setting]
    commands: Sequence[Words]
    """For a PEP 517 build, the equivalent command."""
    broken_rules: Sequence[str]
    defaults: Mapping[str, str]
    """Variables that split-build sets unless `settings` has them, with their placeholders."""
    search_paths: Mapping[str, Sequence[str]]
    """Folders, with their placeholders, that come first in these variables."""
    installs_to_prefix: bool
    shares_objects: bool
    """Whether it shares objects with other Pythons, where ccache is installed."""

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.variant, self.phase, self.python]))

    @cached_property
    def env(self) -> dict[str, str]:
        return {name: setting.value for name, setting in self.settings.items()}

    @property
    def names_the_version(self) -> bool:
        """Whether a command or a variable has the `{version}` placeholder."""
        words = [word for command in self.commands for word in command]
        return any("{version}" in text for text in (*words, *self.env.values()))


def plan_jobs(
    recipe: Recipe, versions: Mapping[str, str | None], pythons: Sequence[str], shell: Mapping[str, str]
) -> list[JobSpec]:
    """`versions` has the selected variants, each with the version to stamp, if any."""
    passed = with_absolute_links(inherited(recipe, shell))
    passed = {name: value for name, value in passed.items() if name not in OTHER_REPOSITORY}
    jobs = []
    for variant, version in versions.items():
        for phase in _phases_of(recipe, variant):
            settings, broken = apply_rules(recipe.options, phase_settings(recipe, variant, phase, passed, version))
            job = JobSpec(
                variant=variant,
                phase=phase,
                python=None,
                version=version,
                settings=settings,
                commands=phase_commands(recipe, phase) or [_pep_517_command(recipe.builder(phase))],
                broken_rules=broken,
                defaults=_defaults(recipe, phase),
                search_paths=_search_paths(recipe, phase),
                installs_to_prefix=phase == "native" and recipe.installs_to_prefix,
                shares_objects=recipe.build.mode == "whole" and not recipe.build.launcher,
            )
            jobs += [job] if phase == "native" else [replace(job, python=python) for python in pythons]
    return jobs


def _phases_of(recipe: Recipe, variant: str) -> list[Phase]:
    if recipe.build.mode == "whole":
        return ["python"]
    if recipe.split.relocate == "bindings":
        message = 'A build in two phases cannot have `relocate = "bindings"`: its native phase makes no whole package.'
        raise InputError(message, 'Set `mode = "whole"` under [build], or leave `relocate` out.')
    return [phase for phase in PHASES if phase in variants_of(recipe)[variant].phases]


def _pep_517_command(builder: Builder) -> Words:
    settings = []
    for name, value in builder.config_settings.items():
        settings += [f"-C{name}={item}" for item in ([value] if isinstance(value, str) else value)]
    return *_PEP_517, *settings


def _builds_against_native(recipe: Recipe, phase: Phase) -> bool:
    return phase == "python" and recipe.build.mode == "phases"


def _defaults(recipe: Recipe, phase: Phase) -> dict[str, str]:
    defaults = {"MAX_JOBS": "{jobs}", "CMAKE_BUILD_PARALLEL_LEVEL": "{jobs}", "SPLIT_BUILD_COMPILERS": "{compilers}"}
    if recipe.build.mode == "whole":
        # With the clock's, __DATE__ and __TIME__ would make each Python's library another.
        return defaults | {"SOURCE_DATE_EPOCH": "{source_date}"}
    # Bytecode beside the sources could get into the wheel.
    defaults |= {"PYTHONDONTWRITEBYTECODE": "1", **GIT_LOG}
    if phase == "python":
        # PyTorch's python phase requires the distribution that this names.
        defaults |= {recipe.build.library_variable: "{libraries}", "LIBTORCH_PACKAGE_NAME": "{native_name}"}
    return defaults


def _search_paths(recipe: Recipe, phase: Phase) -> dict[str, list[str]]:
    paths = {
        "PATH": ["{scripts}"] if recipe.builder(phase).isolated else ["{own_python}", "{scripts}", "{base_scripts}"]
    }
    if not recipe.builder(phase).isolated and (recipe.builder(phase).requires or _builds_against_native(recipe, phase)):
        paths["PYTHONPATH"] = ["{packages}"]
    if not _builds_against_native(recipe, phase):
        return paths
    paths["CMAKE_PREFIX_PATH"] = ["{prefix}"]
    paths["PKG_CONFIG_PATH"] = ["{libraries}/pkgconfig", "{prefix}/share/pkgconfig"]
    if recipe.installs_to_prefix:
        # Plain setuptools asks neither CMake nor pkg-config. It leaves the search to the compiler.
        headers, libraries = ("INCLUDE", "LIB") if sys.platform == "win32" else ("CPATH", "LIBRARY_PATH")
        paths |= {headers: ["{prefix}/include"], libraries: ["{libraries}"]}
        # A build may import its own module, as stub generators do. CMake gives it no path to a folder in LIBRARY_PATH.
        loader = _LOADER_VARIABLES.get(sys.platform, "LD_LIBRARY_PATH")
        paths.setdefault(loader, []).append("{libraries}")
    return paths


def enforce_rules(jobs: Sequence[JobSpec]) -> None:
    """Raise InputError, naming every job and rule, if an option's rule is broken."""
    lines = []
    for job in jobs:
        lines += [f"  variant {job.variant}, {job.phase} phase: {rule}" for rule in job.broken_rules]
    if lines:
        hint = "Narrow the `select` or `phase` that sets the option, or declare it `dependent = true`."
        raise InputError("\n".join(["Option rules are broken:", *dict.fromkeys(lines)]), hint)


def recipe_tables(recipe: Recipe, phase: Phase) -> dict[str, object]:
    """The parts of a recipe that shape a phase's wheel. Variables are left out: they count by their values."""
    without = msgspec.structs.replace
    tables: dict[str, object] = {
        "project": without(recipe.project, default_variant=None, verbatim=(), nightly_bump="none"),
        "build": without(recipe.build, env={}, pass_env=(), launcher=None, configure=None),
        # These change the cache's wheels on their way out.
        "split": without(recipe.split, gpu_arch=(), gpu_variants=False, max_size=None, optional=(), debug_symbols=None),
        phase: without(recipe.builder(phase), env={}),
    }
    if phase == "native":
        return tables | {"repair": without(recipe.repair, loader=None)}
    return tables | {"repair": recipe.repair, "clean": recipe.clean, "patches": recipe.patches}


def build_tables(recipe: Recipe, phase: Phase) -> dict[str, object]:
    """Those of `recipe_tables` that the project's own build can tell. The rest say how its wheel is cut."""
    return {name: table for name, table in recipe_tables(recipe, phase).items() if name not in _CUTTING_TABLES}


# Two questions about a plan: where an option is on, and which jobs an edit of the recipe reaches.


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
