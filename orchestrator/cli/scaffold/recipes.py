"""`init`: a first recipe, from a look at a source tree or a finished wheel.

The recipe always runs the project's own build. A library that is built apart can get other options, macros and flags
than the project gives it, and no reading of build scripts can show that it does not.
"""

import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.base.errors import InputError
from orchestrator.cli.scaffold.draft import Draft
from orchestrator.formats.toml import toml_value
from orchestrator.formats.wheels.packages import identifier
from orchestrator.formats.wheels.read import read_sound_wheel
from orchestrator.recipe.loading import bundled_recipe_for, project_name, pyproject_table
from orchestrator.recipe.model import Build, Project, Recipe
from orchestrator.split.cutting.libraries import plan_libraries

# The part of a first recipe that runs the project's own tests.

_TEST_NAMES = ("test", "tests", "testing")
_TEST_PARENTS = ("", "python/", "bindings/python/")
_TEST_FILES = ("test_*.py", "*_test.py")
_PYTEST = ["{python}", "-m", "pytest"]


def describe_tests(draft: Draft, source: Path) -> None:
    """Take the command and its dependencies from cibuildwheel's settings, or else from the usual names."""
    cibuildwheel = pyproject_table(source, "tool", "cibuildwheel")
    command = _translated(cibuildwheel.get("test-command")) or _pytest_command(source)
    if not command:
        draft.ask("verify", "which command runs the project's tests? Without one, its modules are only imported.")
        draft.suggest("verify", "commands", [[*_PYTEST, "{source}/tests"]])
        return
    draft.set("verify", "commands", [command], "The project's own tests, run against the installed pair.")
    declared_extras = pyproject_table(source, "project", "optional-dependencies")
    declared_groups = pyproject_table(source, "dependency-groups")
    extras = _names(cibuildwheel.get("test-extras")) or [name for name in _TEST_NAMES if name in declared_extras]
    groups = _names(cibuildwheel.get("test-groups")) or [name for name in _TEST_NAMES if name in declared_groups]
    # cibuildwheel hands these to pip, so they may hold its options and files too.
    requires = [word for word in _names(cibuildwheel.get("test-requires")) if re.match(r"\w(?!.*(/|\.txt$))", word)]
    declared = [*map(declared_extras.get, extras), *map(declared_groups.get, groups), requires]
    if "pytest" in command and "pytest" not in str(declared):
        requires.append("pytest")
    for key, names in (("extras", extras), ("dependency-groups", groups), ("requires", requires)):
        if names:
            draft.set("verify", key, names)


def _names(setting: object) -> list[str]:
    """cibuildwheel takes a list, or one string of words."""
    if isinstance(setting, list):
        return [str(item) for item in setting]
    return [word.strip("'\",") for word in str(setting or "").split()]


def _translated(command: object) -> list[str] | None:
    """Return cibuildwheel's test command as arguments. None if it needs a shell or runs in copied folders."""
    if not isinstance(command, str) or re.search(r"[;&|<>$*`]", command):
        return None
    try:
        words = shlex.split(re.sub(r"\{(project|package)\}", "{source}", command))
    except ValueError:
        return None
    if not any("{source}" in word or word == "--pyargs" for word in words):
        return None
    if words[0] == "pytest":
        return [*_PYTEST, *words[1:]]
    return ["{python}", *words[1:]] if words[0] in ("python", "python3") else None


def _pytest_command(source: Path) -> list[str] | None:
    usual = [parent + name for parent in _TEST_PARENTS for name in _TEST_NAMES]
    folders = [name for name in usual if any(file for glob in _TEST_FILES for file in (source / name).rglob(glob))]
    files = sorted(path.name for glob in ("test.py", "tests.py", "test_*.py") for path in source.glob(glob))
    places = [f"{{source}}/{name}" for name in folders or files]
    return [*_PYTEST, *places] if places else None


# `init`: a first recipe, from a look at a source tree.
#
# The recipe always runs the project's own build. A library that is built apart can get other options, macros and flags
# than the project gives it, and no reading of build scripts can show that it does not.

_BUILD_SCRIPTS = ("setup.py", "CMakeLists.txt", "pyproject.toml", "meson.build")
_NOT_PACKAGES = {"tests", "test", "docs", "doc", "tools", "scripts", "examples", "benchmarks", "cmake", "build", "dist"}
_SHAPES_A_RELEASE = ("before-all", "before-build", "config-settings", "environment")


@dataclass(frozen=True)
class FirstRecipe:
    text: str
    notes: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)


def recipe_for_tree(source: Path) -> FirstRecipe:
    """Write a recipe for the project in `source`. Raise InputError if that holds no Python project."""
    if not any((source / name).is_file() for name in ("pyproject.toml", "setup.py")):
        raise InputError(f"{source} has no pyproject.toml or setup.py.", "Give a Python project's folder, or a wheel.")
    declared_name = project_name(source)
    if declared_name and (bundled := bundled_recipe_for(declared_name)):
        return FirstRecipe(bundled.path.read_text(encoding="utf-8"))
    draft = Draft()
    _describe_project(draft, source, declared_name)
    if _reads_the_phase_flag(source):
        _describe_two_phases(draft, source)
    else:
        _describe_whole_build(draft)
    _note_release_settings(draft, source)
    describe_tests(draft, source)
    return FirstRecipe(draft.text(), draft.notes, draft.questions)


def _describe_project(draft: Draft, source: Path, declared_name: str | None) -> None:
    if not declared_name:
        draft.ask("project", "is this the name that the project's wheel has? No script spells it out.")
    draft.set("project", "name", declared_name or _likely_name(source))
    if (source / "meson.build").is_file() and (source / "subprojects").is_dir():
        draft.set("project", "include", ["/subprojects/"], "git often ignores what Meson has fetched.")
    for folder in _empty_submodules(source):
        draft.note(
            "project", f"{folder} is empty. If the build needs it, run `git submodule update --init --recursive`."
        )


def _describe_two_phases(draft: Draft, source: Path) -> None:
    modules = [f"/{package}/**/*.py" for package in _packages_in(source)]
    why = "Edits to these cannot change the native wheel. Every other file is a native input."
    draft.set("project", "python-only", modules, why)
    if modules:
        draft.suggest("project", "verbatim", modules, "If the build only copies them, an edit needs no build:")
    draft.note("project", f"The project reads {Build().native_flag}, so its own build runs in two phases.")


def _describe_whole_build(draft: Draft) -> None:
    draft.note("build", "The project's own build runs for each Python. ccache compiles once what is the same for each.")
    why = "If it links a library that must be installed first, describe that under [native] instead."
    draft.set("build", "mode", "whole", why)
    draft.set("split", "relocate", "auto", "The layout that gives the smallest release, or whole wheels if none pays.")


def _note_release_settings(draft: Draft, source: Path) -> None:
    """A project's published wheels may be built with settings that pip alone does not apply."""
    common = pyproject_table(source, "tool", "cibuildwheel")
    overrides = common.get("overrides")
    inner = [*common.values(), *(overrides if isinstance(overrides, list) else [])]
    tables = [common, *(table for table in inner if isinstance(table, dict))]
    keys = [key for key in _SHAPES_A_RELEASE if any(table.get(key) for table in tables)]
    if keys:
        note = (
            f"[tool.cibuildwheel] has {', '.join(keys)}, which neither pip nor this recipe applies. To build as it "
            "does, run its commands first, and put its settings in `build.env` and `python.config-settings`."
        )
        draft.note("build", note)


def _reads_the_phase_flag(source: Path) -> bool:
    outside_a_comment = re.compile(rf"^[^#\n]*\b{Build().native_flag}\b", re.M)
    return any(outside_a_comment.search(_text_of(source / name)) for name in _BUILD_SCRIPTS)


def _empty_submodules(source: Path) -> list[str]:
    lines = re.findall(r"^\s*path\s*=(.+)$", _text_of(source / ".gitmodules"), re.M)
    folders = [line.strip().strip('"') for line in lines]
    return [folder for folder in folders if not any((source / folder).glob("*"))]


def _likely_name(source: Path) -> str:
    packages = _packages_in(source)
    folder = Path(packages[0]) if packages else source.resolve()
    return identifier(folder.name).strip("_") or "project"


def _packages_in(source: Path) -> list[str]:
    places = ("*", "src/*", "lib/*", "python/*")
    folders = [path.parent for place in places for path in sorted(source.glob(f"{place}/__init__.py"))]
    return [folder.relative_to(source).as_posix() for folder in folders if folder.name not in _NOT_PACKAGES]


def _text_of(path: Path) -> str:
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""


# `init` for a finished wheel.

_MOST_LISTED = 20


def recipe_for_wheel_file(path: Path, scratch: Path) -> str:
    """Return a recipe's text that spells out what `split` would do. Raise InputError if there is nothing to split."""
    wheel = read_sound_wheel(path, scratch)
    bundled = bundled_recipe_for(wheel.name)
    if bundled:
        return bundled.path.read_text(encoding="utf-8")
    if wheel.role or not wheel.binaries:
        problem = "is already split" if wheel.role else "holds no native library"
        raise InputError(f"{wheel.label} {problem}.", "Give an unsplit wheel that has compiled code.")
    cut = plan_libraries(wheel, Recipe(project=Project(name=wheel.name)))
    text = f"""\
schema = 1

[project]
name = {toml_value(wheel.name)}

[native]
# Register this name on the index before you publish to it.
name = {toml_value(cut.new_name)}
package = {toml_value(cut.package)}

[split]
# Files that move by default: {len(cut.moved)}.
# `move`, `keep` and `drop` take globs; `split --dry-run` shows the result.
"""
    if not cut.moved_binaries:
        text += '# No library can move, so move the bindings instead.\nrelocate = "bindings"\n'
    if cut.unshared_binaries:
        text += "# These stay to be safe:\n# move = [\n"
        for item in cut.unshared_binaries[:_MOST_LISTED]:
            text += f"#   {toml_value('/' + item.path)},  # {str(item.reason)!a}\n"
        text += "# ]\n"
    return text
