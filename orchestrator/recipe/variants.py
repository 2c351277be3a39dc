"""From variants and overrides to each phase's variables, each with the place that set it."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from orchestrator.errors import InputError
from orchestrator.recipe.globs import expand
from orchestrator.recipe.model import Phase, Recipe, Value, Variant, text_of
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
    selected = set()
    for pattern in patterns:
        matches = [name for name in names if fnmatchcase(name, pattern)]
        if not matches:
            raise InputError(f"--variant {pattern} matches no variant.", did_you_mean(pattern, names))
        selected.update(matches)
    return [name for name in names if name in selected]


def phase_settings(
    recipe: Recipe, variant: str, phase: Phase, shell: Mapping[str, str], version: str | None
) -> dict[str, Setting]:
    """Later layers win: the shell, the protocol, [build], the phase, the variant, each override."""
    build = recipe.build
    settings = {name: Setting(value, SHELL) for name, value in shell.items()}

    def layer(origin: str, env: Mapping[str, Value]) -> None:
        settings.update({name: Setting(text_of(value), origin) for name, value in env.items()})

    if build.mode == "phases":
        layer(OURSELVES, {build.native_flag: phase == "native", build.python_flag: phase == "python"})
    if build.launcher:
        layer("build.launcher", {f"CMAKE_{name}_COMPILER_LAUNCHER": build.launcher for name in ("C", "CXX", "CUDA")})
    layer("[build]", build.env)
    layer(f"[{phase}]", recipe.builder(phase).env)
    layer(f"[variants.{variant}]", variants_of(recipe)[variant].env)
    for index, override in enumerate(recipe.overrides):
        if override.phase in (None, phase) and fnmatchcase(variant, override.select):
            layer(f'overrides[{index}] (select = "{override.select}")', override.env)
    if version:
        for name, template in recipe.project.version_env.items():
            layer("project.version-env", {name: expand(text_of(template), {"version": version})})
    return settings
