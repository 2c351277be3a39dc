"""Which files of a finished wheel move to the thin wheel when the bindings are relocated.

What depends on Python's ABI moves, with whatever cannot be cut off from it. Everything else stays where it is.
"""

from collections.abc import Collection

from orchestrator.binaries.names import base_name
from orchestrator.cutting.relocation import Cut, Reason, Relocation, Rule
from orchestrator.cutting.resources import ResourceFinder
from orchestrator.cutting.underlinking import unlinked_supplier
from orchestrator.recipe.globs import matcher
from orchestrator.recipe.model import Recipe
from orchestrator.wheels.manifest import Manifest
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import main_package, package_stem
from orchestrator.wheels.plugins import finds_itself, opens_libraries

# If a wheel has no more data than this, a binding that can find its own folder gets a copy of it all.
_COPIED_UNASKED = 128 << 10


def plan_bindings(wheel: Wheel, recipe: Recipe, differing: Collection[str] = (), given: Manifest | None = None) -> Cut:
    """Say where each file of `wheel` goes. `differing` are the modules that another Python's wheel has otherwise."""
    dropped = matcher(recipe.split.drop)
    kept = wheel.with_files(file for file in wheel.files.values() if not dropped(file.path))
    moving = _moving(kept) | dict.fromkeys(differing, Reason(Rule.DIFFERS))
    main = recipe.project.package or main_package(wheel, wheel.name)
    package = f"{package_stem(wheel, main, wheel.name)}_bindings"
    relocations = {}
    for path in wheel.files:
        if path not in kept.files:
            relocations[path] = Relocation(path, None, "dropped", Reason(Rule.RECIPE_DROPS))
        elif path in moving:
            # Under their old paths, the files that move still find each other.
            relocations[path] = Relocation(path, f"{package}/{path}", "thin", moving[path])
        else:
            relocations[path] = Relocation(path, path, "native", Reason(Rule.NEEDS_NO_PYTHON))
    return Cut(wheel, "bindings", relocations, f"{wheel.name}-bindings", package)


def _moving(wheel: Wheel) -> dict[str, Reason]:
    links = wheel.links
    bindings = links.python_dependent()
    moving = dict.fromkeys(sorted(bindings), Reason(Rule.DEPENDS_ON_PYTHON))
    for library in links.reachable(sorted(bindings)):
        supplier = library not in bindings and unlinked_supplier(links, library, among=bindings)
        if supplier:
            moving[library] = Reason(Rule.UNDERLINKED, supplier)
    finder = ResourceFinder(wheel, bindings)
    waiting = list(moving)
    for path in waiting:
        followers = dict.fromkeys(links.users[path], Reason(Rule.NEEDS_WHAT_MOVES, path))
        followers |= _looked_for(path, wheel, finder)
        for other, reason in followers.items():
            if other not in moving:
                moving[other] = reason
                if other in wheel.binaries:
                    waiting.append(other)
    return moving


def _looked_for(path: str, wheel: Wheel, finder: ResourceFinder) -> dict[str, Reason]:
    """Return the files that a moving binary names, and would look for relative to its new place."""
    binary = wheel.binaries[path]
    knows_its_new_place = finds_itself(binary) or binary.holds_several_modules
    data = finder.data if knows_its_new_place else []
    libraries = []
    if opens_libraries(binary):
        linked = set(wheel.links.reachable([path]))
        others = [other for other in wheel.binaries if other not in linked]
        libraries = [other for other in others if not wheel.binaries[other].executable]
        libraries = [other for other in libraries if not wheel.binaries[other].uses_python]
    if not data and not libraries:
        return {}
    strings = finder.strings_of(path)
    # A compiler may turn a short path into instructions, where no search for strings finds it.
    if finder.data_size > _COPIED_UNASKED:
        data = [other for other in data if strings.leads_to(other)]
    found = dict.fromkeys(data, Reason(Rule.COPIED, base_name(path)))
    plugins = set(finder.plugins)
    for other in libraries:
        # A copy of a library would have state of its own, so this one moves, and leaves a forwarder.
        if strings.names(other) or (other in plugins and finds_itself(binary) and strings.leads_to(other)):
            found[other] = Reason(Rule.LOOKED_FOR, base_name(path))
    return found
