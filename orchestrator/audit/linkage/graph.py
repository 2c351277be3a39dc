"""Loading every binary of a site on paper, and recording what each needed library resolves to."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from orchestrator.audit.linkage.arrangements import Arrangements
from orchestrator.audit.linkage.loaders import Lookup, loader_for
from orchestrator.audit.linkage.site import Node, Site
from orchestrator.formats.binaries.model import Need
from orchestrator.formats.wheels.links import breadth_first
from orchestrator.formats.wheels.model import Wheel

# Where each binary's libraries are found, as reports show it.


class How(StrEnum):
    """How a needed library is found. The values appear in `check --tree --json`."""

    SEARCH_PATH = "search path"
    ALREADY_LOADED = "already loaded"
    SYSTEM = "system"
    MISSING = "missing"


@dataclass(frozen=True)
class Resolved:
    """One needed library, and where it is found under site-packages."""

    name: str
    how: How
    path: str | None


@dataclass(frozen=True)
class Linked:
    """One binary and its needs."""

    wheel: str
    path: str
    root: bool
    """It is opened by Python or by the user, not as another binary's need."""
    bindings: bool
    needs: list[Resolved]


# Loading every binary of a site on paper, and recording what each needed library resolves to.

Loaded = dict[str, Node]
"""The binaries that are in a process, by the names that a later need would match."""


class NeedLink(NamedTuple):
    need: Need
    how: How
    target: Node | None = None
    is_arranged: bool = False
    """No search path leads to the target. Python code has loaded it, or made it findable."""


@dataclass(frozen=True, eq=False)
class Load:
    """What opening or starting one binary brings into a process."""

    root: Node
    traced: dict[Node, list[NeedLink]] = field(default_factory=dict)
    """The binaries whose needs were looked up for it, in the loader's order."""
    names: Loaded = field(default_factory=dict)
    """Those of `traced`."""
    repeated: Mapping[Node, list[NeedLink]] = field(default_factory=dict)
    """The libraries that it loads just as an earlier module did. All their needs are met."""

    def binaries(self) -> list[Node]:
        return [*self.traced, *self.repeated]

    def has_any(self, nodes: set[Node]) -> bool:
        return not (self.traced.keys().isdisjoint(nodes) and self.repeated.keys().isdisjoint(nodes))


class _Entrance(NamedTuple):
    """All about a module that decides which libraries it loads."""

    links: tuple[NeedLink, ...]
    lent_folders: tuple[str, ...]


def first_loads(loads: Iterable[Load]) -> dict[Node, Load]:
    """Return each binary with the first load that reaches it."""
    first: dict[Node, Load] = {}
    for load in loads:
        for node in load.traced:
            first.setdefault(node, load)
    return first


def _may_need_help(load: Load) -> bool:
    """Whether a need is left to Python code, which may do more before one module than before another."""
    return any(link.how is How.MISSING or link.is_arranged for links in load.traced.values() for link in links)


class Graph:
    """Each extension module is imported in a process of its own, after whatever its package imports first."""

    def __init__(self, site: Site) -> None:
        self.site = site
        self.loader = loader_for(site)
        self.arrangements = Arrangements(site, lambda node: self._follow(node, {}).names)
        self.loads: list[Load] = []
        self.links: dict[Node, list[NeedLink]] = {}
        """Each binary's links in the first load that reached it."""
        self._imported: dict[Wheel, Loaded] = {}
        needed_names = {need.name for node in site.nodes if not node.binary.is_forwarder for need in node.binary.needs}
        self._needed = {library for name in needed_names for library in site.named(name)}
        for wheel in site.wheels:
            self._import(wheel)
        for node in site.nodes:
            if node.binary.executable:
                self._record(self._load(node, {}))
        self._open_the_rest()

    def closure(self, start: Iterable[Node]) -> list[Node]:
        """Return these binaries and all that they need, breadth first."""
        return list(breadth_first(start, self.targets))

    def targets(self, node: Node) -> list[Node]:
        """Return the binaries that meet its needs."""
        return [link.target for link in self.links.get(node, ()) if link.target]

    def behind(self, node: Node) -> Node:
        """Return the library that a forwarder leads to, through its alias. Any other binary stands for itself."""
        for _ in ("forwarder", "alias"):
            if node.binary.is_forwarder:
                node = next(iter(self.targets(node)), node)
        return node

    def leads_to_absent_wheel(self, node: Node) -> bool:
        """Whether the binary is a forwarder to a library of a pinned wheel that was not given."""
        return self.behind(node).binary.is_forwarder and self.site.requirements.builds[node.wheel].lacks_pinned

    def _import(self, wheel: Wheel) -> Loaded:
        """Load each of the wheel's extension modules. Return what a process holds once it has imported them all."""
        if wheel in self._imported:
            return self._imported[wheel]
        self._imported[wheel] = {}  # requirements may form a cycle
        earlier: Loaded = {}
        for required in self.site.requirements.required[wheel]:
            earlier |= self._import(required)
        loaded: Loaded = {}
        for load in self._loads_of_modules(wheel, earlier):
            loaded |= self._record(load).names
        self._imported[wheel] = loaded | earlier
        return self._imported[wheel]

    def _loads_of_modules(self, wheel: Wheel, earlier: Loaded) -> Iterator[Load]:
        """Many modules may need the same many libraries. Those are followed once."""
        known: dict[_Entrance, tuple[list[NeedLink], dict[Node, list[NeedLink]]]] = {}
        for module in (node for node in self.site.nodes_of[wheel] if node.binary.extension):
            entrance = self._entrance_of(module)
            if entrance in known:
                own_links, libraries = known[entrance]
                load = Load(module, {module: own_links}, repeated=libraries)
                self._name(load, module, asked_for=None)
            else:
                load = self._load(module, earlier)
                if entrance and not _may_need_help(load):
                    libraries = dict(load.traced)
                    known[entrance] = libraries.pop(module), libraries
            yield load

    def _entrance_of(self, module: Node) -> _Entrance | None:
        """Return None for a module that its own libraries may need, or that is a program too."""
        if module in self._needed or module.binary.executable:
            return None
        lookup = Lookup(module, module)
        links = tuple(self._resolve(need, lookup, {}) for need in module.binary.needs)
        return _Entrance(links, self.loader.lent_by(module))

    def _open_the_rest(self) -> None:
        """What is left is opened by path or by name, once its package has been imported."""
        real = [node for node in self.site.nodes if not node.binary.is_forwarder]
        # A library that another needs may rely on that one's search path, so it is first reached through it.
        unneeded_first = sorted(real, key=lambda node: node in self._needed)
        forwarders = [node for node in self.site.nodes if node.binary.is_forwarder]
        earlier = {wheel: self._imported_with(wheel) for wheel in self.site.wheels}
        for node in unneeded_first:
            if node not in self.links:
                self._record(self._load(node, earlier[node.wheel]))
        # Another package may reach a forwarder before anything is imported. Only its own links are new by now.
        for node in forwarders:
            if node not in self.links:
                lookup = Lookup(node, node)
                links = [self._resolve(need, lookup, {}) for need in node.binary.needs]
                self._record(Load(node, {node: links}))

    def _imported_with(self, wheel: Wheel) -> Loaded:
        users = self.site.requirements.users_of(wheel) if wheel.role == "native" else []
        loaded: Loaded = {}
        for owner in (*users, *self.site.requirements.builds[wheel]):
            loaded |= self._imported[owner]
        return loaded

    def _record(self, load: Load) -> Load:
        self.loads.append(load)
        for node, links in load.traced.items():
            self.links.setdefault(node, links)
        return load

    def _load(self, root: Node, earlier: Mapping[str, Node]) -> Load:
        """Load `root` with the help that its package's code gives.

        `earlier` has what may be in the process by then. That hides a namesake, but is not counted on to meet a need.
        """

        def with_help(link: NeedLink) -> NeedLink:
            # Reading the package's code is slow, and of no use for a library that no wheel has.
            name = link.need.name
            target = self.arrangements.supplier_of(name, root) if self.site.named(name) else None
            return NeedLink(link.need, How.ALREADY_LOADED, target, is_arranged=True) if target else link

        return self._follow(root, earlier, on_missing=None if root.binary.executable else with_help)

    def _follow(
        self, root: Node, earlier: Mapping[str, Node], on_missing: Callable[[NeedLink], NeedLink] | None = None
    ) -> Load:
        """Do what the loader does: go through the needs breadth first."""
        load = Load(root, {root: []})
        self._name(load, root, asked_for=None)
        queue = deque([Lookup(root, root)])
        while queue:
            lookup = queue.popleft()
            inherited = self.loader.passed_on(lookup)
            for need in lookup.node.binary.needs:
                key = self.site.key(need.name)
                link = self._resolve(need, lookup, load.names)
                if link.how is not How.MISSING and key in earlier:
                    link = self._resolve(need, lookup, earlier)
                elif link.how is How.MISSING and on_missing:
                    link = on_missing(link)
                load.traced[lookup.node].append(link)
                if link.target is None or key in earlier or not self.loader.loads_now(need):
                    continue
                self._name(load, link.target, asked_for=need.name)
                if link.target not in load.traced:
                    load.traced[link.target] = []
                    queue.append(Lookup(link.target, root, inherited))
        return load

    def _resolve(self, need: Need, lookup: Lookup, loaded: Mapping[str, Node]) -> NeedLink:
        found = self.loader.find(need.name, lookup)
        # A loader first looks among what is loaded, and searches only then.
        known = loaded.get(self.site.key(need.name))
        if known and known is not found:
            return NeedLink(need, How.ALREADY_LOADED, known)
        if found:
            return NeedLink(need, How.SEARCH_PATH, found)
        if self.loader.is_from_system(need.name, lookup.node):
            return NeedLink(need, How.SYSTEM)
        return NeedLink(need, How.MISSING)

    def _name(self, load: Load, node: Node, asked_for: str | None) -> None:
        for name in self.loader.names_of(node, asked_for):
            load.names.setdefault(self.site.key(name), node)
