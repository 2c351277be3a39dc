"""What `runtime/survey.py` is asked to record about an installed project, and what it found."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec

from orchestrator.verify.modules import all_modules
from orchestrator.verify.targets import InstallTarget
from orchestrator.wheels.model import Wheel
from orchestrator.wheels.packages import lineage

_GROUP = re.compile(r"\[(.+)\]")
_ENTRY_POINT = re.compile(r"(?P<name>[^#;=][^=]*?)\s*=\s*(?P<module>[\w.]+)\s*(:\s*(?P<attribute>[\w.]+))?\s*(\[.*)?")


@dataclass(frozen=True)
class EntryPoint:
    label: str
    """Its group and name, as in `console_scripts: demo`."""
    module: str
    attribute: str


def entry_points_of(wheel: Wheel) -> Iterator[EntryPoint]:
    file = wheel.info.get("entry_points.txt")
    lines = file.read().decode(errors="replace").splitlines() if file else []
    group = ""
    for line in map(str.strip, lines):
        if header := _GROUP.fullmatch(line):
            group = header[1]
        elif entry := _ENTRY_POINT.fullmatch(line):
            yield EntryPoint(f"{group}: {entry['name']}", entry["module"], entry["attribute"] or "")


@dataclass(frozen=True)
class SurveyPlan:
    tops: Sequence[str]
    """The project's top-level packages and modules."""
    packages: Sequence[str]
    """Whose modules are listed. The empty name stands for the top level."""
    entry_points: Sequence[EntryPoint]

    @classmethod
    def of(cls, wheel: Wheel) -> "SurveyPlan":
        names = {name for module in all_modules(wheel) for name in lineage(module)}
        return cls(
            tops=sorted(name for name in names if "." not in name),
            packages=sorted({name.rpartition(".")[0] for name in names}),
            entry_points=list(entry_points_of(wheel)),
        )

    def names_only(self) -> "SurveyPlan":
        return replace(self, packages=(), entry_points=())


class Survey(msgspec.Struct):
    listed: set[str] = set()
    """The modules that `pkgutil` lists."""
    names: dict[str, set[str]] = {}
    """The public names of each module that was loaded."""
    entry_points: dict[str, str | None] = {}
    """Why each does not load, or None if it does. One that ended its process is absent."""
    library_path: str = ""
    """The LD_LIBRARY_PATH that the project gives the programs that it starts."""

    def add(self, other: "Survey") -> None:
        self.listed |= other.listed
        for module, names in other.names.items():
            self.names.setdefault(module, set()).update(names)
        self.entry_points |= other.entry_points
        self.library_path = self.library_path or other.library_path


def take_survey(target: InstallTarget) -> Survey:
    """Return all that the target's processes have recorded since the last call."""
    report = target.folder / "survey.jsonl"
    survey = Survey()
    if report.exists():
        for part in msgspec.json.Decoder(Survey).decode_lines(report.read_bytes()):
            survey.add(part)
        report.unlink()
    return survey
