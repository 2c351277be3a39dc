"""Option rules: what a build option requires, and what it conflicts with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from orchestrator.recipe.model import Option, text_of
from orchestrator.recipe.variants import Setting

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
