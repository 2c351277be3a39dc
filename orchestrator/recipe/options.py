"""Option rules: what a build option requires, and what it conflicts with."""

from collections.abc import Iterator, Mapping

from orchestrator.recipe.model import Option, text_of
from orchestrator.recipe.variants import Setting

_FALSE = {"", "OFF", "NO", "FALSE", "N", "IGNORE", "NOTFOUND"}


def is_on(value: str) -> bool:
    """As CMake's `if(VARIABLE)`: everything is true except its false constants."""
    word = value.strip().upper()
    try:
        return float(word) != 0
    except ValueError:
        return word not in _FALSE and not word.endswith("-NOTFOUND")


def effective(name: str, options: Mapping[str, Option], settings: Mapping[str, Setting]) -> Setting:
    if name in settings:
        return settings[name]
    default = options[name].default if name in options else None
    return Setting("", "nothing") if default is None else Setting(text_of(default), f"options.{name}.default")


def describe(name: str, setting: Setting) -> str:
    return f"{name} is not set" if setting.origin == "nothing" else f"{name}={setting.value} (set by {setting.origin})"


def apply_rules(options: Mapping[str, Option], settings: Mapping[str, Setting]) -> tuple[dict[str, Setting], list[str]]:
    """Turn off dependent options whose condition fails. Return the result, and the rules still broken."""
    result = dict(settings)
    # Turning one option off can take away what another requires.
    while failed := next((pair for pair in _failures(options, result) if options[pair[0]].dependent), None):
        name, why = failed
        result[name] = Setting("OFF", f"its dependent rule: {why}")
    return result, [why for _, why in _failures(options, result)]


def _failures(options: Mapping[str, Option], settings: Mapping[str, Setting]) -> Iterator[tuple[str, str]]:
    for name, option in options.items():
        own = effective(name, options, settings)
        if not is_on(own.value):
            continue
        for verb, others, wanted in (("requires", option.requires, True), ("conflicts with", option.conflicts, False)):
            for other in others:
                setting = effective(other, options, settings)
                if is_on(setting.value) != wanted:
                    yield name, f"{describe(name, own)} {verb} {other}, but {describe(other, setting)}"
