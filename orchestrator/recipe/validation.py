"""The rules of a recipe that its types cannot express."""

import difflib
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from orchestrator.base.errors import InputError
from orchestrator.base.findings.catalogue import KINDS
from orchestrator.formats.binaries.gpu_targets import EVERY_GPU, parse_gpu
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Patch, Recipe

DEFAULT_VARIANT = "default"


class _Problem(NamedTuple):
    message: str
    hint: str | None


def is_variant_name(word: str) -> bool:
    """It becomes a folder's name, and a version's local label."""
    return re.fullmatch(r"[A-Za-z0-9]+([._-][A-Za-z0-9]+)*", word) is not None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    known = list(choices)
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean `{close[0]}`?" if close else f"Choose from: {', '.join(known)}."


def check_code(code: str, where: object) -> None:
    """Raise InputError unless a finding has this code."""
    if code not in KINDS:
        raise InputError(f"{where}: no finding has the code {code!r}.", did_you_mean(code, KINDS))


def validate(path: Path, recipe: Recipe) -> None:
    """Raise InputError for the first rule that the recipe breaks."""
    rules = (_native_problems, _variant_problems, _path_problems, _requirement_problems, _glob_problems)
    for rule in (*rules, _patch_problems, _gpu_problems, _part_problems):
        for problem in rule(recipe):
            raise InputError(f"{path}: {problem.message}", problem.hint)
    for accepted in recipe.check.accept:
        check_code(accepted.code, path)


def _native_problems(recipe: Recipe) -> Iterator[_Problem]:
    native = recipe.native
    ways_to_build = [way for way in (native.command, native.cmake, native.meson, native.install) if way]
    if len(ways_to_build) > 1:
        yield _Problem("[native] has more than one of `command`, `cmake`, `meson` and `install`.", "Keep one.")
    if native.name and canonicalize_name(native.name) == canonicalize_name(recipe.project.name):
        yield _Problem("`native.name` is the project's own name.", "Give the native wheel a name of its own.")


def _variant_problems(recipe: Recipe) -> Iterator[_Problem]:
    names = list(recipe.variants) or [DEFAULT_VARIANT]
    for name, variant in recipe.variants.items():
        for word in (name, variant.local or name):
            if not is_variant_name(word):
                yield _Problem(f"{word!r} cannot name a variant.", "Use letters and digits, joined by `-`, `_` or `.`.")
        if "native" not in variant.phases:
            yield _Problem(f"variant {name} has no native phase.", 'Use `phases = ["native"]`, or leave `phases` out.')
    default = recipe.project.default_variant
    if default and default not in names:
        yield _Problem(f"`project.default-variant` is {default!r}, which is no variant.", did_you_mean(default, names))
    for index, override in enumerate(recipe.overrides):
        if not any(fnmatchcase(name, override.select) for name in names):
            message = f"`overrides[{index}].select` ({override.select!r}) matches no variant."
            yield _Problem(message, f"A selector matches whole names. {did_you_mean(override.select, names)}")


def _path_problems(recipe: Recipe) -> Iterator[_Problem]:
    library_key = "native.meson.source" if recipe.native.meson else "native.cmake.source"
    paths = {
        "python.copy-libraries": recipe.python.copy_libraries,
        "project.version-file": recipe.project.version_file,
        library_key: recipe.native.library_source,
    }
    for key, text in paths.items():
        path = PurePosixPath(text or "")
        if path.is_absolute() or ".." in path.parts:
            hint = "Builds see only SOURCE. Link the folder into it, and give that path."
            yield _Problem(f"`{key}` leads outside the source tree.", hint)


def _requirement_problems(recipe: Recipe) -> Iterator[_Problem]:
    suppliers = [external.requirement for external in recipe.repair.external if external.requirement]
    for line in (*recipe.native.requires, *recipe.python.requires, *recipe.verify.requires, *suppliers):
        try:
            Requirement(line)
        except InvalidRequirement:
            yield _Problem(f"{line!r} is not a requirement.", "Write it as pip would take it, such as `numpy>=2`.")


def _glob_problems(recipe: Recipe) -> Iterator[_Problem]:
    project, split = recipe.project, recipe.split
    over_sources = (project.python_only, project.shared_sources, project.verbatim, project.exclude, project.include)
    for globs in (*over_sources, split.move, split.keep, split.drop, recipe.develop.copy):
        try:
            matcher(globs)
        except (ValueError, re.error):
            yield _Problem(f"one of {list(globs)} is not a glob.", "Write it as in .gitignore, with forward slashes.")


def _patch_problems(recipe: Recipe) -> Iterator[_Problem]:
    for table, patches in (("patches", recipe.patches), ("gpu-patches", recipe.gpu_patches)):
        for index, patch in enumerate(patches):
            if fault := _fault_of(patch):
                hint = "Correct its `find`, `replace` or `versions`."
                yield _Problem(f"`{table}[{index}]` is invalid: {fault}.", hint)


def _fault_of(patch: Patch) -> str | None:
    try:
        SpecifierSet(patch.versions)
        if patch.regex:
            # Substituting in no text is enough to find a replacement that names a missing group.
            re.compile(patch.find).sub(patch.replace, "")
    except (InvalidSpecifier, re.error, IndexError) as error:
        return str(error)
    return None


def _gpu_problems(recipe: Recipe) -> Iterator[_Problem]:
    for architecture in recipe.split.gpu_arch:
        try:
            if architecture != EVERY_GPU:
                parse_gpu(architecture)
        except InputError as error:
            yield _Problem(f"`split.gpu-arch`: {error.message}", error.hint)


def _part_problems(recipe: Recipe) -> Iterator[_Problem]:
    split = recipe.split
    if split.max_size is not None and not split.size_limit:
        yield _Problem(f"`split.max-size` is {split.max_size!r}, which is no size.", "Write it like 100MiB or 95MB.")
    extras_of: dict[str, str] = {}
    for rule in split.optional:
        if re.fullmatch(r"part\d+", rule.extra):
            yield _Problem(f"the extra `{rule.extra}` would have the name of a part.", "Give it another name.")
        for module in rule.modules:
            if extras_of.setdefault(module, rule.extra) != rule.extra:
                yield _Problem(f"`split.optional` lists {module} under two extras.", "Keep it under one.")
