"""What a fresh Python process loads, in order, while it imports a module. This follows imports across wheels."""

import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cache, cached_property
from itertools import takewhile, tee
from typing import NamedTuple

from orchestrator.audit.linkage.site import Node, Site
from orchestrator.audit.pycode.answer import NO, Answer
from orchestrator.audit.pycode.module import SourceModule
from orchestrator.audit.pycode.reader import code_of
from orchestrator.audit.pycode.steps import Action, Step
from orchestrator.formats.binaries.names import base_name, is_library_name
from orchestrator.formats.wheels.packages import lineage, module_name, top_names


class Event(NamedTuple):
    step: Step
    binary: Node | None = None
    """The extension module or library that the step loads."""
    source: str = ""
    """The Python file that the step starts."""


class Startup:
    """Code is read only as far as a question needs, because a large package imports a thousand modules."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._timeline = cache(lambda *names: tee(self._run(names), 1)[0])

    def around(self, root: Node) -> Iterator[Event]:
        """Yield all that importing the package of `root` does."""
        return copy(self._timeline(*self._packages_of(root)))

    def of_package(self, name: str) -> Iterator[Event]:
        return copy(self._timeline(name))

    def before(self, root: Node, importer: SourceModule | None = None) -> Iterator[Event]:
        """Yield what happens before `root` is loaded, when its package is imported, or else `importer`."""
        events = copy(self._timeline(*lineage(module_name(importer.path)))) if importer else self.around(root)
        return takewhile(lambda event: event.binary is not root, events)

    def loads(self, root: Node) -> Answer:
        """Whether importing its package loads `root`."""
        answer = NO
        for event in self.around(root):
            if event.binary is root:
                answer = Answer("yes" if event.step.is_certain else "unknown", event.step.module)
                if answer.is_certain:
                    break
        return answer

    def is_outside(self, name: str) -> bool:
        """Whether a top-level module is of no given wheel, and not Python's own."""
        return name.isidentifier() and name not in sys.stdlib_module_names and name not in self._top_names

    def _packages_of(self, root: Node) -> list[str]:
        if root.binary.extension:
            return lineage(module_name(root.original_path))[:-1]
        # A library may lie outside every package, as bundled ones do.
        own = root.original_path.partition("/")[0]
        build = self._site.requirements.builds[root.wheel]
        return [own] if own in self._sources else sorted(top_names(build.named or root.wheel) & self._sources.keys())

    def _run(self, names: Sequence[str]) -> Iterator[Event]:
        is_global = NO
        for step in self._steps(names):
            if step.action is Action.SET_FLAGS:
                is_global = step.is_global if step.is_certain else Answer("unknown", step.module)
            elif step.action is Action.OPEN:
                yield from [Event(step, library) for library in self._opened_by(step)] or [Event(step)]
            elif step.imported in self._extensions:
                yield from (Event(step._replace(is_global=is_global), node) for node in self._extensions[step.imported])
            else:
                source = self._sources.get(step.imported)
                yield Event(step, source=source.path if source else "")

    def _steps(self, names: Sequence[str]) -> Iterator[Step]:
        """A module runs once. It is read a second time if only a later import of it is certain."""
        system = self._site.platform.system
        hooks = [step for module in self._start_up_hooks for step in module.steps(system)]
        imported: dict[str, bool] = {}
        # A stack, not recursion: a chain of imports can be longer than our own limit.
        stack = [
            (iter([*hooks, *(Step(Action.IMPORT, "", True, name) for name in names)]), Step(Action.IMPORT, "", True))
        ]
        while stack:
            steps, outer = stack[-1]
            step = next(steps, None)
            if step is None:
                stack.pop()
                continue
            step = step._replace(
                is_certain=outer.is_certain and step.is_certain, is_guarded=outer.is_guarded or step.is_guarded
            )
            if step.imported:
                if imported.get(step.imported) in (True, step.is_certain):
                    continue
                imported[step.imported] = step.is_certain
            yield step
            if step.imported in self._sources and step.imported not in self._extensions:
                stack.append((iter(self._sources[step.imported].steps(system)), step))

    def _opened_by(self, step: Step) -> list[Node]:
        """Return the libraries whose names a call is given. With a bare name it searches only the system."""
        if not step.argument.names:
            return []
        words = sorted(self._site.key(base_name(text.replace("\\", "/"))) for text in step.argument.strings)
        file_names = [word for word in words if is_library_name(word) and not word.startswith(".")]
        if file_names:
            return [node for name in file_names for node in self._site.places_of(name).values()]
        return [
            node for word in words for node in self._libraries_by_stem.get(word.removeprefix("lib").rstrip("."), ())
        ]

    @cached_property
    def _libraries_by_stem(self) -> dict[str, list[Node]]:
        libraries = defaultdict(list)
        for node in self._site.nodes:
            if node.is_library:
                libraries[self._site.key(node.name).partition(".")[0].removeprefix("lib")].append(node)
        return libraries

    @cached_property
    def _extensions(self) -> dict[str, list[Node]]:
        extensions = defaultdict(list)
        for node in self._site.nodes:
            if node.binary.extension:
                extensions[module_name(node.original_path)].append(node)
        return dict(extensions)

    @cached_property
    def _sources(self) -> dict[str, SourceModule]:
        modules = [module for module in self._modules if module.path.endswith(".py")]
        # A package wins over a module of its name, such as our guard beside relocated bindings.
        modules.sort(key=lambda module: module.path.endswith("/__init__.py"))
        return {module_name(module.path): module for module in modules}

    @cached_property
    def _start_up_hooks(self) -> list[SourceModule]:
        return [module for module in self._modules if module.path.endswith(".pth") and not module.folder]

    @cached_property
    def _modules(self) -> list[SourceModule]:
        return [module for wheel in self._site.wheels for module in code_of(wheel).by_path.values()]

    @cached_property
    def _top_names(self) -> set[str]:
        return {name for wheel in self._site.wheels for name in top_names(wheel)}
