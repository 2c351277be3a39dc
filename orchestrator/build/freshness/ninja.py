"""Ninja's own record of what a build read and made."""

import re
import shlex
import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.base import process
from orchestrator.base.files import write_whole

_INDENT = "    "
_TIME_COLUMN, _OUTPUT_COLUMN = 2, 3


def ninja_of(folder: Path, env: Mapping[str, str]) -> str:
    """Return the Ninja that made the folder's record: another version may discard it as unreadable."""
    cache = folder / "CMakeCache.txt"
    text = cache.read_text("utf-8", "replace") if cache.is_file() else ""
    found = re.search(r"^CMAKE_MAKE_PROGRAM:\w+=(.+)$", text, re.M)
    return shutil.which(found[1] if found else "ninja", path=env.get("PATH")) or "ninja"


@dataclass(frozen=True)
class Ninja:
    """One build folder. Names are absolute, or relative to it. A question raises SplitBuildError if Ninja fails."""

    folder: Path
    env: Mapping[str, str]

    def compiled_files(self, *objects: str) -> set[str]:
        """Return every source file and header that was compiled into `objects`, or else into any object."""
        lines = set(self._ask("deps", *objects).splitlines())
        return {line.removeprefix(_INDENT) for line in lines if line.startswith(_INDENT)}

    def objects_using(self, names: Collection[str]) -> list[str]:
        """Return the object files into which one of `names` was compiled."""
        objects = []
        for paragraph in self._ask("deps").split("\n\n"):
            heading, *lines = paragraph.split(f"\n{_INDENT}")
            if any(line in names for line in lines):
                objects.append(heading.rpartition(": #deps")[0])
        return objects

    def objects(self) -> set[str]:
        return set(re.findall(r"^(\S.*): #deps", self._ask("deps"), re.M))

    def declared_inputs(self) -> set[str]:
        """Return what the default targets are made from, which covers the inputs of generators."""
        targets = re.findall(r"^(.+): ", self._ask("targets", "all"), re.M)
        defaults = [name for name in ("all", "install") if name in targets]
        return self._inputs_of(defaults or targets)

    def configure_inputs(self) -> set[str]:
        """Return the scripts and templates from which CMake or Meson wrote build.ninja."""
        if not any((self.folder / name).exists() for name in ("CMakeFiles", "meson-private")):
            return set()
        return self._inputs_of(["build.ninja"])

    def outputs(self) -> set[str]:
        """Return every file that Ninja has made."""
        return {_output_of(line) for line in self._log_lines() if not line.startswith("#")}

    def last_step_ns(self) -> int:
        """Return a time that no input of Ninja's last command was newer than. Configuring is no such command."""
        steps = [line for line in self._log_lines() if not line.startswith("#") and _output_of(line) != "build.ninja"]
        # A generator may leave its output as it was, and then only the log has the time.
        logged = [int(line.split("\t")[_TIME_COLUMN]) for line in steps]
        # On Windows the log counts from another date, and in other units.
        outputs = [self.folder / _output_of(line) for line in steps]
        return max([0, *logged, *(output.stat().st_mtime_ns for output in outputs if output.is_file())])

    def forget_outputs_except(self, kept: Collection[str]) -> None:
        """Make Ninja run the commands of all other outputs again, as it does for any that its log lacks."""
        lines = [line for line in self._log_lines() if line.startswith("#") or _output_of(line) in kept]
        if lines:
            text = "".join(f"{line}\n" for line in lines)
            write_whole(self.folder / ".ninja_log", text.encode(errors="surrogateescape"))

    def _log_lines(self) -> list[str]:
        log = self.folder / ".ninja_log"
        lines = log.read_text("utf-8", "surrogateescape").splitlines() if log.exists() else []
        # A killed Ninja may leave half a line.
        return [line for line in lines if line.startswith("#") or line.count("\t") > _OUTPUT_COLUMN]

    def _inputs_of(self, targets: list[str]) -> set[str]:
        lines = filter(None, self._ask("inputs", *targets).splitlines())
        # Ninja quotes a name for the shell where it has to.
        return {shlex.split(line)[0] if line[0] in "'\"" else line for line in lines}

    def _ask(self, *question: str) -> str:
        return process.capture([ninja_of(self.folder, self.env), "-t", *question], self.folder, self.env)


def _output_of(log_line: str) -> str:
    return log_line.split("\t")[_OUTPUT_COLUMN]
