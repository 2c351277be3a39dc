"""Putting a library and thin modules in the place of each module that links its library statically.

`payload/compiler/linking/` does the linking. This matches the links that it has kept with the wheels' modules.
"""

from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from orchestrator.base.files import cores
from orchestrator.base.findings import Finding
from orchestrator.base.findings.splitting import EXTRACTED, NOT_EXTRACTED
from orchestrator.formats.binaries import read_binary
from orchestrator.formats.binaries.contents import code_digest
from orchestrator.formats.binaries.names import base_name, is_hashed, library_stem
from orchestrator.formats.wheels.file import DATA, WheelFile
from orchestrator.formats.wheels.links import needed_names
from orchestrator.formats.wheels.model import Wheel
from orchestrator.formats.wheels.packages import module_name
from orchestrator.formats.wheels.paths import folder_of, join
from orchestrator.payload.compiler.linking import LeftAloneError
from orchestrator.payload.compiler.linking.elf import Elf
from orchestrator.payload.compiler.linking.extract import Wanted, extract
from orchestrator.payload.compiler.linking.kept import KeptLinks
from orchestrator.split.repair.apply import apply_edits
from orchestrator.split.repair.downstream import imported_names
from orchestrator.split.repair.relink import rename_edits
from orchestrator.split.repair.sameness import code_of_binary

_MOST_LEFT = 0.9
"""A thin module that is more than this share of the whole one is not worth a second file."""


class _Outcome(NamedTuple):
    """What became of one module."""

    text: str
    files: Sequence[Sequence[WheelFile]] = ()
    """For each wheel, the thin module and the library. Empty if it was left alone."""


@dataclass(frozen=True)
class Extraction:
    wheels: Sequence[Wheel]
    """Empty if nothing was taken out of any module."""
    moved: dict[str, str]
    left: dict[str, str]
    """By the modules' names: what moved, and why nothing did."""

    def given_up(self, reason: str) -> "Extraction":
        return Extraction((), {}, self.left | dict.fromkeys(self.moved, reason))

    @property
    def findings(self) -> list[Finding]:
        by_reason = defaultdict(list)
        for module, reason in sorted(self.left.items()):
            by_reason[reason].append(module)
        moved = "".join(f"\n  {module}: {text}" for module, text in sorted(self.moved.items()))
        left = "".join(f"\n  {', '.join(modules)}: {reason}" for reason, modules in by_reason.items())
        hint = "To keep this when you name a layout, give `--extract` too."
        findings = [EXTRACTED.finding(f"These modules' libraries are now shared:{moved}", hint)] if moved else []
        return findings + ([NOT_EXTRACTED.finding(f"Nothing was taken out of these modules:{left}")] if left else [])


def extracted(wheels: Sequence[Wheel], folder: Path, scratch: Path) -> Extraction:
    """`wheels` are one build's, for each Python. `folder` has their links."""
    extractor = _Extractor(wheels, KeptLinks(str(folder)), scratch)
    with ThreadPoolExecutor(cores()) as pool:
        outcomes = dict(zip(extractor.modules, pool.map(extractor.outcome_of, extractor.modules), strict=True))
    moved = {name: outcome for name, outcome in outcomes.items() if outcome.files}
    changed = [
        wheel.adding(file for outcome in moved.values() for file in outcome.files[number])
        for number, wheel in enumerate(wheels)
    ]
    left = {name: outcome.text for name, outcome in outcomes.items() if name not in moved}
    return Extraction(changed if moved else (), {name: outcome.text for name, outcome in moved.items()}, left)


class _Extractor:
    def __init__(self, wheels: Sequence[Wheel], kept: KeptLinks, scratch: Path) -> None:
        self._wheels, self._kept, self._scratch = wheels, kept, scratch
        # Stripping, renaming and a new search path leave the code as it was.
        self._links = {code_digest(Path(link.module)): link for link in kept.links()}
        self.modules: dict[str, list[tuple[Wheel, WheelFile]]] = defaultdict(list)
        for wheel in wheels:
            for path, binary in wheel.binaries.items():
                if binary.extension and not path.startswith(DATA):
                    self.modules[module_name(path)].append((wheel, wheel.files[path]))

    def outcome_of(self, name: str) -> _Outcome:
        try:
            return self._extracted(name)
        except LeftAloneError as error:
            return _Outcome(str(error))
        except Exception as error:
            # The module as it was built is right, so no fault here may fail the build.
            return _Outcome(f"linking it again failed: {error!r}")

    def _extracted(self, name: str) -> _Outcome:
        wheels, modules = zip(*self.modules[name], strict=True)
        if list(wheels) != list(self._wheels):
            raise LeftAloneError("not every Python's wheel has it once")
        result = extract(name, [self._wanted(*pair) for pair in self.modules[name]], self._kept)
        thins = [
            _file_at(Path(thin), module.path, module) for thin, module in zip(result.modules, modules, strict=True)
        ]
        if thins[0].size > modules[0].size * _MOST_LEFT:
            raise LeftAloneError("too little of it is independent of Python")
        place = join(folder_of(modules[0].path), base_name(result.library))
        library = _file_at(Path(result.library), place, modules[0])
        text = f"{result.objects} of its objects moved, and it went from {modules[0].size:,} to {thins[0].size:,} bytes"
        return _Outcome(
            text,
            [self._as_bundled([thin, library], *pair) for thin, pair in zip(thins, self.modules[name], strict=True)],
        )

    def _as_bundled(self, halves: list[WheelFile], wheel: Wheel, module: WheelFile) -> list[WheelFile]:
        """A bundling tool may have given new names to the libraries that the module needs."""
        linked = Elf(Path(self._links[code_of_binary(module)].module).read_bytes())
        renames = dict(zip(linked.needs, needed_names(wheel.binaries[module.path]), strict=True))
        if any(library_stem(old) != library_stem(new) and not is_hashed(new) for old, new in renames.items()):
            raise LeftAloneError("the build edits it after the link")
        alone = wheel.with_files(halves)
        return list(apply_edits(alone, rename_edits(alone, renames), self._scratch).files.values())

    def _wanted(self, wheel: Wheel, module: WheelFile) -> Wanted:
        binary, link = wheel.binaries[module.path], self._links.get(code_of_binary(module))
        if link is None:
            raise LeftAloneError("no link by a C or C++ compiler was seen to make it as it is")
        if wheel.links.users[module.path] or base_name(module.path) in imported_names(wheel):
            raise LeftAloneError("other binaries link it")
        shipped, linked = Elf(module.read()), Elf(Path(link.module).read_bytes())
        is_edited = len(shipped.needs) != len(linked.needs) or shipped.soname != linked.soname
        if is_edited or ".gnu_debuglink" in shipped.section_names:
            raise LeftAloneError("the build edits it after the link")
        strip_flags = [] if binary.debug_size else ["-S" if ".symtab" in shipped.section_names else "-s"]
        return Wanted(link, binary.search, binary.search_inherited, strip_flags)


def _file_at(source: Path, path: str, like: WheelFile) -> WheelFile:
    return WheelFile.from_disk(path, source, like.mode, read_binary(source, "elf"))
