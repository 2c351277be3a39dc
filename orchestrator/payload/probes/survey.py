"""Records what a user can see of a project: its modules, their public names, and whether its entry points load.

`probe.py` calls it between imports. It calls no entry point, and imports no module merely because that exists:
a module may be a script. Each fact is a line of JSON in survey.jsonl, so that a crash loses no earlier one.
"""

import importlib
import importlib.util
import json
import os
import pkgutil
import signal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

SECONDS_IN_A_FORK = 120
# Only Linux can fork safely after arbitrary imports.
_CAN_FORK = sys.platform == "linux"


def in_fork(work: "Callable[..., object]", *arguments: object) -> None:
    """Do the work in a copy of this process, and wait for that to end."""
    child = os.fork()
    if child == 0:
        try:
            work(*arguments)
        finally:
            os._exit(0)
    os.waitpid(child, 0)


def _attributes(module: object) -> "dict[str, Any]":
    """Look without touching: any ordinary access makes a lazy module run its code."""
    try:
        return dict(object.__getattribute__(module, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _public(names: "Any") -> "list[str]":
    return [name for name in names if isinstance(name, str) and not name.startswith("_")]


def _offered_names(module: object) -> "list[str]":
    """A module may offer names that it makes only on demand."""
    try:
        return _public([*dir(module), *_attributes(module).get("__all__", ())])
    except Exception:
        return []


def _search_path(package: str) -> "list[str]":
    """Return the folders of a package, without importing it."""
    if not package:
        return sys.path
    if package in sys.modules:
        return list(_attributes(sys.modules[package]).get("__path__") or ())
    parent, _, name = package.rpartition(".")
    if parent:
        return [os.path.join(folder, name) for folder in _search_path(parent)]
    spec = importlib.util.find_spec(package)
    return list(spec.submodule_search_locations or ()) if spec else []


def _load(module: str, attribute: str) -> None:
    if module.rpartition(".")[2] == "__main__":
        # To import it would be to start it.
        if importlib.util.find_spec(module) is None:
            raise ModuleNotFoundError(f"No module named {module!r}")
        return
    loaded: object = importlib.import_module(module)
    for name in filter(None, attribute.split(".")):
        loaded = getattr(loaded, name)


class Surveyor:
    def __init__(self, plan: "dict[str, Any]") -> None:
        self._report = os.path.abspath("survey.jsonl")
        self._tops = set(plan["tops"])
        self._packages: "list[str]" = plan["packages"]
        self._entry_points: "list[dict[str, str]]" = plan["entry_points"]
        self._sizes: "dict[str, int]" = {}
        self._relisted: "set[str]" = set()

    def before_imports(self, main_imports: "list[str]") -> None:
        """An entry point outside the main packages must load without their help."""
        main = {module.partition(".")[0] for module in main_imports}
        self._load_in_forks([entry for entry in self._entry_points if entry["module"].partition(".")[0] not in main])

    def after_main_imports(self) -> None:
        self._write({"library_path": os.environ.get("LD_LIBRARY_PATH", "")})
        self._note_listings([package for package in self._packages if package not in self._relisted])
        self._load_in_forks(self._entry_points)

    def after_all_imports(self) -> None:
        """Where there are no forks, entry points come last, so that they cannot help an import."""
        self._load_entry_points(self._entry_points)

    def after_import(self, module: str) -> None:
        self._note_names(module)
        # A package may change its `__path__` as it is imported, so the outermost one is listed then.
        has_code = _attributes(sys.modules.get(module)).get("__file__")
        if has_code and module in self._packages and module not in self._relisted:
            inner = [package for package in self._packages if f"{package}.".startswith(f"{module}.")]
            self._relisted.update(inner)
            self._note_listings(inner)

    def _note_listings(self, packages: "list[str]") -> None:
        self._write({"listed": [module for package in packages for module in self._listed_in(package)]})

    def _note_names(self, imported: "str | None" = None) -> None:
        """Record the public names of each of the project's modules that is loaded by now."""
        news = {}
        for name, module in list(sys.modules.items()):
            if module is None or name.partition(".")[0] not in self._tops:
                continue
            attributes = _attributes(module)
            # Most modules are as they were after the last import, and a large project has thousands.
            if name == imported or self._sizes.get(name) != len(attributes):
                self._sizes[name] = len(attributes)
                news[name] = _public(attributes) + (_offered_names(module) if name == imported else [])
        if news:
            self._write({"names": news})

    def _listed_in(self, package: str) -> "list[str]":
        try:
            names = [module.name for module in pkgutil.iter_modules(_search_path(package))]
        except Exception:
            # The project may have put anything in `__path__`. It then lists nothing for its users either.
            return []
        if not package:
            return [name for name in names if name in self._tops]
        return [f"{package}.{name}" for name in names]

    def _load_in_forks(self, entry_points: "list[dict[str, str]]") -> None:
        if not _CAN_FORK:
            return
        for module in dict.fromkeys(entry["module"] for entry in entry_points):
            in_fork(self._load_within_time, [entry for entry in entry_points if entry["module"] == module])
        self._entry_points = [entry for entry in self._entry_points if entry not in entry_points]

    def _load_within_time(self, entry_points: "list[dict[str, str]]") -> None:
        signal.alarm(SECONDS_IN_A_FORK)
        self._load_entry_points(entry_points)

    def _load_entry_points(self, entry_points: "list[dict[str, str]]") -> None:
        for entry in entry_points:
            problem = None
            try:
                _load(entry["module"], entry["attribute"])
            except BaseException as error:
                problem = f"{type(error).__name__}: {error}"
            self._write({"entry_points": {entry["label"]: problem}})
            self._note_names()

    def _write(self, facts: "dict[str, object]") -> None:
        with open(self._report, "a", encoding="utf-8", errors="replace") as report:
            report.write(json.dumps(facts, ensure_ascii=False) + "\n")
