"""Questions about all the Python code of a wheel. Start at `code_of`."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from weakref import WeakKeyDictionary, WeakValueDictionary

from orchestrator.audit.pycode.answer import NO, Answer, any_of
from orchestrator.audit.pycode.module import SourceModule
from orchestrator.audit.pycode.text import FOLDER_LISTERS, LIBRARY_SUFFIXES, key_word
from orchestrator.formats.binaries.names import base_name, library_stem
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.links import OPENERS_IN_PYTHON
from orchestrator.formats.wheels.manifest import GENERATED_ENDINGS
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.paths import folder_of, is_test_path

# These load an extension module from any path, whichever Python's suffix it has.
_MODULE_LOADERS = ("ExtensionFileLoader", "load_dynamic")


class PythonCode:
    """Some modules. A project's tests do not run when it is used, so most questions leave them out."""

    def __init__(self, modules: Iterable[SourceModule]) -> None:
        self.by_path = {module.path: module for module in modules}
        self.modules = [module for path, module in self.by_path.items() if not is_test_path(path)]
        self._candidates: dict[tuple[str, ...], list[SourceModule]] = {}

    def without(self, paths: Collection[str]) -> "PythonCode":
        return PythonCode(module for path, module in self.by_path.items() if path not in paths)

    def candidates(self, *names: str) -> list[SourceModule]:
        """Return the modules that a search of their bytes for `names` does not rule out."""
        if names not in self._candidates:
            self._candidates[names] = [module for module in self.modules if module.may_use(*names)]
        return self._candidates[names]

    def uses(self, *names: str) -> Answer:
        """Whether an identifier holds one of `names`."""
        return any_of(module.uses(*names) for module in self.candidates(*names))

    def imports(self, name: str) -> Answer:
        """Whether an import statement has `name`. One in a test, too, shows that a file is meant to be imported."""
        return any_of(module.imports(name) for module in self.by_path.values())

    def names(self, word: str) -> Answer:
        """Whether a string holds this name of a file or folder."""
        return any_of(module.spells(word, any_case=False) for module in self._by_quoted_word.get(key_word(word), ()))

    @cached_property
    def _by_quoted_word(self) -> dict[str, list[SourceModule]]:
        index = defaultdict(list)
        for module in self.modules:
            for word in module.quoted_words:
                index[word].append(module)
        return index

    def computes(self, path: str) -> Answer:
        """Whether a glob or a format string may lead to the file: unknown, or no."""
        return any_of(module.computes(base_name(path)) for module in self.modules)

    @cached_property
    def picks_binaries(self) -> Answer:
        """Whether it may choose a binary from a folder's listing, by a rule that no pattern of its own shows."""
        listers = (*FOLDER_LISTERS, "glob(")
        loads_by_path = self.uses(*_MODULE_LOADERS) & self.uses(*listers)
        filters_by_suffix = (module.knows_binary_suffix & module.uses(*listers) for module in self.candidates(*listers))
        return any_of([loads_by_path, *filters_by_suffix])

    def opens(self, library: str) -> Answer:
        """Whether code that opens libraries spells this one's name. For a name that is not spelled, ask `computes`."""
        return any_of(self.openers_of(library))

    def openers_of(self, library: str) -> Iterator[Answer]:
        """Yield a yes or an unknown for each module that `opens` the library."""
        openers = self.candidates(*OPENERS_IN_PYTHON)
        stem = library_stem(library)
        # Code for another platform names another file.
        others = "|".join(re.escape(suffix) for suffix in LIBRARY_SUFFIXES if suffix not in library.lower())
        is_found = False
        for word in filter(None, (stem, f"lib{stem}")):
            for module in openers:
                spelled = module.spells(word, unless_before=rf"[.\d]*({others})\b")
                if spelled.is_possible and (opened := spelled & module.opens_libraries).is_possible:
                    is_found |= opened.is_certain
                    yield opened
        # The name may be a constant in one module, and be opened in another.
        named = self.names(base_name(library)) if openers and not is_found else NO
        if named.is_possible and (opened := named & self.uses(*OPENERS_IN_PYTHON)).is_possible:
            yield opened


# A cut wheel has the very files of its source, so what cutting has read is not read again for checking.
# Neither table keeps anything alive once the wheels are gone.
_CODE: WeakKeyDictionary[Wheel, PythonCode] = WeakKeyDictionary()
_MODULES: WeakValueDictionary[WheelFile, SourceModule] = WeakValueDictionary()


def code_of(wheel: Wheel) -> PythonCode:
    """Return the project's own code. No file is read until a question needs it."""
    if wheel not in _CODE:
        files = [file for path, file in wheel.files.items() if _is_own_code(path, wheel)]
        _CODE[wheel] = PythonCode(_MODULES.setdefault(file, SourceModule(file)) for file in files)
    return _CODE[wheel]


def _is_own_code(path: str, wheel: Wheel) -> bool:
    """Our loader code names every library, and in one prefix opens none."""
    if not path.endswith((".py", ".pth")) or path.endswith(GENERATED_ENDINGS):
        return False
    # What a thin wheel has directly in the package that we added is ours too.
    return not (wheel.manifest and wheel.role == "thin" and folder_of(path) == wheel.manifest.package)
