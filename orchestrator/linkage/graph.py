"""Loading every binary of a site on paper, and recording what each needed library resolves to."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from orchestrator.binaries.model import Need
from orchestrator.linkage.search import CANDIDATES
from orchestrator.linkage.site import Node, Site
from orchestrator.linkage.system import is_system_library
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.paths import folder_of

How = Literal["search path", "already loaded", "system", "missing"]


@dataclass(frozen=True)
class Link:
    need: Need
    how: How
    target: Node | None = None


@dataclass(frozen=True, eq=False)
class Load:
    """What opening one binary brings into a process."""

    root: Node
    links: dict[Node, list[Link]]
    """The binaries that it loads, in the loader's order."""
    ambient: Mapping[str, Node]
    """What was in the process before, by the names that it answers to."""


class Graph:
    def __init__(self, site: Site) -> None:
        self.site = site
        self.loads: list[Load] = []
        self.links: dict[Node, list[Link]] = {}
        """Each binary's links in the first load that reached it."""
        self._imported: dict[Wheel, dict[str, Node]] = {}
        for wheel in site.wheels:
            self._import(wheel)
        for node in site.nodes:
            if node.binary.executable:
                self._load(node, {})
        # What is left is opened by path or by name, once its package has been imported.
        needed = {target for node in site.nodes for need in node.binary.needs for target in site.named(need.name)}
        for node in sorted(site.nodes, key=lambda node: node in needed):
            if node not in self.links:
                self._load(node, self._ambient_for_plugin(node.wheel))

    def closure(self, start: Node) -> list[Node]:
        """`start` and all that it needs, breadth first."""
        found = {start: None}
        queue = deque([start])
        while queue:
            for link in self.links.get(queue.popleft(), ()):
                if link.target and link.target not in found:
                    found[link.target] = None
                    queue.append(link.target)
        return list(found)

    def _import(self, wheel: Wheel) -> dict[str, Node]:
        """The libraries that are in a process once it has imported the wheel's extension modules."""
        if wheel not in self._imported:
            self._imported[wheel] = {}  # requirements may form a cycle
            ambient = {name: node for other in self.site.required[wheel] for name, node in self._import(other).items()}
            loaded = dict(ambient)
            for node in self.site.nodes:
                if node.wheel is wheel and node.binary.extension:
                    loaded = self._load(node, ambient) | loaded
            self._imported[wheel] = loaded
        return self._imported[wheel]

    def _ambient_for_plugin(self, wheel: Wheel) -> dict[str, Node]:
        users = [other for other in self.site.wheels if wheel.role == "native" and wheel in self.site.required[other]]
        return {name: node for owner in (*users, wheel) for name, node in self._imported[owner].items()}

    def _load(self, root: Node, ambient: Mapping[str, Node]) -> dict[str, Node]:
        site = self.site
        load = Load(root, {}, ambient)
        loaded = self._names(root)
        chains = {root: [root]}
        queue = deque([root])
        while queue:
            node = queue.popleft()
            links = load.links[node] = []
            for need in node.binary.needs:
                key = site.key(need.name)
                paths = CANDIDATES[node.binary.format](need.name, chains[node])
                found = next(filter(None, map(site.at, paths)), None)
                target = ambient.get(key) or loaded.get(key) or found
                if target is None and is_system_library(need.name, site.platform):
                    links.append(Link(need, "system"))
                    continue
                target = target or self._opened_by_python(need, root)
                how: How = "missing" if not target else "search path" if target is found else "already loaded"
                links.append(Link(need, how, target))
                if target and target not in chains and key not in ambient:
                    chains[target] = [target, *chains[node]]
                    loaded = {key: target} | self._names(target) | loaded
                    queue.append(target)
            self.links.setdefault(node, links)
        self.loads.append(load)
        return loaded

    def _names(self, node: Node) -> dict[str, Node]:
        """The names under which a loaded binary satisfies later needs."""
        name = node.name if node.binary.format == "pe" else node.binary.soname
        return {self.site.key(name): node} if name else {}

    def _opened_by_python(self, need: Need, root: Node) -> Node | None:
        """A library that no search path finds, and that Python code has loaded or made findable."""
        site = self.site
        if root.binary.executable:
            return None
        owners = [root.wheel, *site.required[root.wheel]]
        for candidate in site.named(need.name):
            if candidate.wheel not in owners or site.key(need.name) not in self._names(candidate):
                continue
            if any(self._loads(owner, candidate, root) for owner in owners):
                return candidate
        return None

    def _loads(self, wheel: Wheel, library: Node, root: Node) -> bool:
        sources, folder = self.site.sources[wheel], folder_of(library.path)
        if library.binary.format == "pe":
            ours = wheel.manifest.library_folders if wheel.manifest else []
            if folder in ours or sources.adds_dll_folder(folder):
                return True
        # Or the code first loads another binary, whose own search path finds the library.
        users = [
            node
            for node in self.site.nodes
            if node is not root and node.wheel is wheel and folder in node.folders
            if any(library in self.site.named(need.name) for need in node.binary.needs)
        ]
        return sources.opening(library.file) is not None or any(
            sources.imports_early(node.file) and not sources.imports_early(root.file)
            if node.binary.extension
            else sources.opening(node.file)
            for node in users
        )
