"""From variants and overrides to each phase's variables, each with the place that set it."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from orchestrator.errors import InputError
from orchestrator.recipe.globs import expand
from orchestrator.recipe.model import Env, Phase, Recipe, Variant, text_of
from orchestrator.recipe.validation import DEFAULT_VARIANT, did_you_mean

SHELL = "the shell"
OURSELVES = "split-build"


class Setting(NamedTuple):
    value: str
    origin: str


def variants_of(recipe: Recipe) -> dict[str, Variant]:
    return recipe.variants or {DEFAULT_VARIANT: Variant()}


def select_variants(recipe: Recipe, patterns: Sequence[str], every_by_default: bool) -> list[str]:
    names = list(variants_of(recipe))
    if not patterns:
        default = recipe.project.default_variant
        return [default] if default and not every_by_default else names
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            raise InputError(f"--variant {pattern} matches no variant.", did_you_mean(pattern, names))
    return [name for name in names if any(fnmatchcase(name, pattern) for pattern in patterns)]


def phase_settings(
    recipe: Recipe, variant: str, phase: Phase, shell: Mapping[str, str], version: str | None
) -> dict[str, Setting]:
    """Later layers win: the shell, the protocol, [build], the phase, the variant, each override."""
    build = recipe.build
    layers: list[tuple[str, Env]] = []
    if build.mode == "phases":
        layers.append((OURSELVES, {build.native_flag: phase == "native", build.python_flag: phase == "python"}))
    if build.launcher:
        languages = ("C", "CXX", "CUDA")
        layers.append(("build.launcher", {f"CMAKE_{name}_COMPILER_LAUNCHER": build.launcher for name in languages}))
    layers += [
        ("[build]", build.env),
        (f"[{phase}]", recipe.builder(phase).env),
        (f"[variants.{variant}]", variants_of(recipe)[variant].env),
    ]
    layers += [
        (f'overrides[{index}] (select = "{override.select}")', override.env)
        for index, override in enumerate(recipe.overrides)
        if override.phase in (None, phase) and fnmatchcase(variant, override.select)
    ]
    if version:
        stamp = recipe.project.version_env.items()
        layers.append(("project.version-env", {n: expand(text_of(v), {"version": version}) for n, v in stamp}))
    settings = {name: Setting(value, SHELL) for name, value in shell.items()}
    for origin, env in layers:
        settings.update((name, Setting(text_of(value), origin)) for name, value in env.items())
    return settings
