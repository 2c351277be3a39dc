"""Which files of a finished wheel move to the thin wheel when the bindings are relocated.

What depends on Python's ABI moves. Everything else stays where it is.
"""

from collections.abc import Collection, Iterator

from orchestrator.binaries.names import base_name
from orchestrator.cutting.modules import BindingPlacer
from orchestrator.cutting.relocation import Cut, Reason, Relocation, Rule
from orchestrator.linkage.binary_strings import BinaryStrings
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Recipe
from orchestrator.wheels.file import DATA
from orchestrator.wheels.manifest import Manifest, new_name
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import is_python_file, main_package, package_stem, top_of
from orchestrator.wheels.plugins import asks_for_its_path


def plan_bindings(wheel: Wheel, recipe: Recipe, differing: Collection[str] = (), given: Manifest | None = None) -> Cut:
    """Say where each file of `wheel` goes.

    `differing` are the modules that another Python's wheel has otherwise. `given` describes the native wheel, if that
    exists already.
    """
    dropped = set(filter(matcher(recipe.split.drop), wheel.files))
    # The wheel itself remembers what was read of its Python code, which the checks need again.
    kept = wheel.without(dropped) if dropped else wheel
    # split-build 0.2 moved some libraries that need no Python too.
    moving = {path: Reason(Rule.DIFFERS) for path in (given.moved if given else ()) if path in kept.binaries}
    moving |= dict.fromkeys(sorted(kept.links.python_dependent()), Reason(Rule.DEPENDS_ON_PYTHON))
    moving |= {path: Reason(Rule.DIFFERS) for path in differing if path in kept.files}
    main = recipe.project.package or main_package(wheel, wheel.name)
    package = given.package if given else f"{package_stem(wheel, main, wheel.name)}_bindings"

    relocations = {path: Relocation(path, None, "dropped", Reason(Rule.RECIPE_DROPS)) for path in wheel.files}
    relocations |= {path: Relocation(path, path, "native", Reason(Rule.NEEDS_NO_PYTHON)) for path in kept.files}
    for path, placement in BindingPlacer(kept, moving, package, given).placements().items():
        relocations[path] = Relocation(path, placement.path, "thin", moving[path])
        if path in kept.binaries and top_of(placement.path) == package:
            for data in _data_named_by(path, kept):
                relocations[data] = Relocation(data, f"{package}/{data}", "thin", Reason(Rule.COPIED, base_name(path)))
    return Cut(wheel, "bindings", relocations, new_name(wheel.name, "bindings"), package)


def _data_named_by(dll: str, wheel: Wheel) -> Iterator[str]:
    """Yield the files that a DLL which has left its folder would look for beside its new place."""
    if asks_for_its_path(wheel.binaries[dll]):
        strings = BinaryStrings(wheel.files[dll])
        for path in wheel.files.keys() - wheel.binaries.keys():
            if not is_python_file(path) and not path.startswith(DATA) and strings.leads_to(path):
                yield path
