"""How grave it is that a binary will not load."""

import sys
from functools import cache

from orchestrator.findings import Severity
from orchestrator.linkage.graph import Graph
from orchestrator.linkage.site import Node
from orchestrator.pycode.reader import code_of
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of, is_test_path, is_vendored
from orchestrator.wheels.plugins import opens_libraries


class Severities:
    """A fault is an error unless it lies in something that the project may never load."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        site = graph.site
        self._with_modules = {node.wheel for node in site.nodes if node.binary.extension}
        self._opener_folders = cache(self._find_opener_folders)
        needs = [need for node in site.nodes for need in node.binary.needs]
        self._delay_loaded = {site.key(need.name) for need in needs if not graph.loader.loads_now(need)}

    def of(self, root: Node) -> Severity:
        """Return the severity of a fault that stops `root` from being opened or started."""
        return "warning" if self._is_optional(root) else "error"

    def _is_optional(self, root: Node) -> bool:
        if root.binary.executable:
            return is_test_path(root.file) and not self._is_named_by_code(root)
        if root.binary.extension:
            return self._is_copy_of_standard_module(root)
        if self._graph.site.key(root.name) in self._delay_loaded:
            return True
        if root.binary.uses_python or root.binary.is_forwarder or self._graph.arrangements.is_opened(root):
            return False
        # Nothing links or is seen to open it. Beside modules that is a plug-in; without them it is the product.
        return self._serves_modules(root.wheel) or self._has_possible_opener(root)

    def _is_named_by_code(self, program: Node) -> bool:
        """Whether code other than the project's tests spells the name, and so may run it."""
        build = self._graph.site.requirements.builds[program.wheel]
        runners = (module for wheel in build for module in code_of(wheel).candidates(program.name))
        return any(module.spells(program.name, any_case=False).is_certain for module in runners)

    def _has_possible_opener(self, library: Node) -> bool:
        """Whether it lies in a folder apart, below or beside a binary of the project that opens libraries."""
        folder = folder_of(library.file)
        openers = self._opener_folders(library.wheel)
        return bool(openers) and folder not in openers and not any(other.startswith(f"{folder}/") for other in openers)

    def _find_opener_folders(self, wheel: Wheel) -> set[str]:
        own = [path for path in wheel.binaries if not is_vendored(path)]
        in_use = [path for path in own if wheel.links.users[path] or wheel.binaries[path].executable]
        return {folder_of(path) for path in in_use if opens_libraries(wheel.binaries[path])}

    def _serves_modules(self, wheel: Wheel) -> bool:
        build = self._graph.site.requirements.builds[wheel]
        # What a native wheel pins is its bindings.
        return not self._with_modules.isdisjoint(build) or (wheel.role == "native" and build.lacks_pinned)

    def _is_copy_of_standard_module(self, module: Node) -> bool:
        """A tool that freezes applications ships such copies as data, in a folder that is no package."""
        folder = folder_of(module.original_path)
        if not folder or module.name.partition(".")[0] not in sys.stdlib_module_names:
            return False
        build = self._graph.site.requirements.builds[module.wheel]
        return not any(f"{folder}/__init__.py" in wheel.files for wheel in build)
