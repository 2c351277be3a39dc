"""From variants and overrides to each phase's variables, and the rules that the options must keep."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import NamedTuple

from orchestrator.base.errors import InputError
from orchestrator.recipe.globs import expand
from orchestrator.recipe.model import Option, Phase, Recipe, Value, Variant, text_of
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


# Option rules: what a build option requires, and what it conflicts with.

_UNSET = Setting("", "nothing")
_FALSE = {"", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND"}


def is_on(value: str) -> bool:
    """As CMake's `if(VARIABLE)`: everything is true except its false constants."""
    word = value.strip().upper()
    try:
        return float(word) != 0
    except ValueError:
        return word not in _FALSE and not word.endswith("-NOTFOUND")


@dataclass(frozen=True)
class _Breach:
    option: str
    explanation: str


def effective(name: str, options: Mapping[str, Option], settings: Mapping[str, Setting]) -> Setting:
    """Return an option's setting, or else what the recipe says that the build assumes."""
    if name in settings:
        return settings[name]
    default = options[name].default if name in options else None
    return _UNSET if default is None else Setting(text_of(default), f"options.{name}.default")


def apply_rules(options: Mapping[str, Option], settings: Mapping[str, Setting]) -> tuple[dict[str, Setting], list[str]]:
    """Turn off dependent options whose condition fails. Return the result, and the rules still broken."""
    result = dict(settings)
    # Turning one option off can take away what another requires.
    while True:
        breaches = list(_breaches(options, result))
        mendable = next((breach for breach in breaches if options[breach.option].dependent), None)
        if mendable is None:
            return result, [breach.explanation for breach in breaches]
        result[mendable.option] = Setting("OFF", f"its dependent rule: {mendable.explanation}")


def _breaches(options: Mapping[str, Option], settings: Mapping[str, Setting]) -> Iterator[_Breach]:
    def is_set(name: str) -> bool:
        return is_on(effective(name, options, settings).value)

    def described(name: str) -> str:
        setting = effective(name, options, settings)
        return f"{name} is not set" if setting is _UNSET else f"{name}={setting.value} (set by {setting.origin})"

    for name in filter(is_set, options):
        for other in options[name].requires:
            if not is_set(other):
                yield _Breach(name, f"{described(name)} requires {other}, but {described(other)}")
        for other in options[name].conflicts:
            if is_set(other):
                yield _Breach(name, f"{described(name)} conflicts with {other}, but {described(other)}")
