"""Running a project's own build: its PEP 517 backend, or the recipe's commands."""

import re
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.base import process
from orchestrator.base.errors import BuildError
from orchestrator.base.files import move_whole
from orchestrator.base.process import CommandError, Log
from orchestrator.build.backend.requirements import RequirementSettings
from orchestrator.build.freshness.hashing import signature_at
from orchestrator.build.freshness.strace import tracing
from orchestrator.build.freshness.trace import Trace
from orchestrator.formats.wheels.metadata import Metadata
from orchestrator.formats.wheels.model import Wheel
from orchestrator.host.environments import Environment, other_requirements
from orchestrator.recipe.globs import expand
from orchestrator.recipe.loading import pyproject_table
from orchestrator.recipe.model import Builder, Words

# Picking the first real error from a build's log, and naming its cause when it is of a known kind.

_CONTEXT = 6
_WIDEST = 240
_ERROR = re.compile(
    r"(^|[\s:])(fatal )?error( [A-Z]+\d+)?:|^CMake Error|undefined (reference|symbol)|cannot find -l|^ninja: error"
    r"|No space left on device|Disk quota exceeded|^Killed|: Killed"
    r"|^[\w.]*(Error|Exception): |^ERROR\b|: \*\*\* No rule"
)
# These only say that something before them failed.
_ECHO = re.compile(r"CalledProcessError|error: command .* failed|ld returned|linker command failed|subcommand failed")
_NEXT_TOPIC = re.compile(r"\[|FAILED|Traceback|-- |ninja:|g?make")
_OUT_OF_MEMORY = (
    "The compiler was killed, most likely for lack of memory. Lower MAX_JOBS and CMAKE_BUILD_PARALLEL_LEVEL."
)
_FULL_DISK = r"No space left on device|Disk quota exceeded"
_FULL_DISK_HINT = "The disk is full. Free space; `split-build cache prune` frees ours."
_AS_GOOD_AS_FULL = 1 << 20
# Each is a pattern, and the hint for an error that matches it.
_KINDS = [
    (_FULL_DISK, _FULL_DISK_HINT),
    (
        r"Killed signal terminated|: Killed|^Killed|virtual memory exhausted|out of memory|out of heap space",
        _OUT_OF_MEMORY,
    ),
    (
        r"""["'](?P<name>\w+)["']:? (macro )?(redefined|redefinition)""",
        "The macro {name} is defined twice. Put `#undef {name}` (no parameter list) before your definition; "
        "`split-build headers` finds every such clash.",
    ),
    (
        r"(dependency target|non-existent target|No target|for target|links to(?: target)?:?)"
        r'\s+"?(?P<name>[\w:.+-]+?)"?'
        r"(\s+of target|\s+which is not built|\.?\s*$|\s+but the target)",
        "The CMake target {name} is not built in this phase. An option that needs it is on: "
        "turn it off here, and give it a rule under [options].",
    ),
    (
        r"(?P<name>\w+)-NOTFOUND|set to NOTFOUND|(?:cannot find|unable to find library) -l(?P<lib>\S+?):?\s"
        r"|Could not find (?P<found>\w+) using",
        "A library was not found{of_name}. If it is a native one, the build must look in the folder that "
        "`build.library-variable` names, or the recipe must set `python.copy-libraries`.",
    ),
    (
        r"undefined (reference to|symbol:) .*(__cxx11|abi:cxx11|std::string|std::basic_string)",
        "An undefined reference with a std::string in it usually means an ABI mismatch: "
        "build both phases with the same -D_GLIBCXX_USE_CXX11_ABI.",
    ),
    (
        r"(No such file or directory|does not exist).*\.\./|\.\./.*(No such file or directory|does not exist)",
        "Two phases see only SOURCE, and a whole build sees its repository. Link a folder from outside into SOURCE.",
    ),
    (
        r"No such file or directory|does not exist|Cannot find source file|[Ss]ubproject .*(not|no) ",
        "Builds do not see your own build folders, nor in two phases what git ignores. "
        "If such a file is missing here, name it in `project.include`.",
    ),
]
_KILLED = (-9, 137)


@dataclass(frozen=True)
class Diagnosis:
    lines: str
    hint: str | None


def diagnose(log: Path, status: int, tree: Path, source: Path) -> Diagnosis:
    """Explain the failure of the last command in `log`, which ran in `tree`, a mirror of `source`."""
    text = re.sub(r"\x1b\[[0-9;]*[mK]", "", log.read_text("utf-8", "replace"))
    # Earlier commands succeeded, whatever they printed.
    lines = [line for line in re.split(r"(?m)^\$ .*$", text)[-1].splitlines() if line.strip()]
    shown = _first_error(lines) or lines[-_CONTEXT:]
    hint = _hint("\n".join(shown)) or (_OUT_OF_MEMORY if status in _KILLED else None)
    if shutil.disk_usage(tree).free < _AS_GOOD_AS_FULL:
        # CMake writes half a file without a word, and fails later on reading it.
        hint = _FULL_DISK_HINT
    shown = [f"  {_in_source(line, tree, source)[:_WIDEST]}" for line in shown]
    return Diagnosis("\n".join(shown) or f"  exit status {status}", hint)


def _first_error(lines: list[str]) -> list[str]:
    errors = [at for at, line in enumerate(lines) if _is_real_error(line)]
    # Whatever complains first on a full disk, such as CMake's test of the compiler, is not the cause.
    full_disk = [at for at, line in enumerate(lines) if re.search(_FULL_DISK, line)]
    if not errors and not full_disk:
        return []
    start = (full_disk or errors)[0]
    context = takewhile(lambda line: not _NEXT_TOPIC.match(line), lines[start + 1 : start + _CONTEXT])
    return [lines[start], *context]


def _in_source(line: str, tree: Path, source: Path) -> str:
    """An edit to the mirror's copy of a file would be lost, so name the original."""

    def original(found: re.Match[str]) -> str:
        return str(source / found[1]) if (source / found[1]).is_file() else found[0]

    return re.sub(rf"{re.escape(str(tree))}/([^\s:\"'()]+)", original, line)


def _is_real_error(line: str) -> bool:
    found = _ERROR.search(line)
    return found is not None and not _ECHO.search(line) and "warning" not in line[: found.start()].lower()


def _hint(error: str) -> str | None:
    # CMake wraps its messages.
    for pattern, hint in _KINDS:
        if found := re.search(pattern, re.sub(r"\n +", " ", error) + "\n", re.M):
            name = next(filter(None, found.groupdict().values()), "")
            return hint.format(name=name, of_name=f" ({name})" if name else "")
    return None


# Running a project's own build: its PEP 517 backend, or the recipe's commands.

if TYPE_CHECKING:
    # Imported late, because a run that builds nothing should not pay for it.
    from build import ProjectBuilder

# Python writes bytecode for what it imports. These are what setuptools goes on to import while it builds.
_IMPORT_BACKEND = """
import importlib, sys
for name in sys.argv[1:]:
    try:
        importlib.import_module(name)
    except Exception:
        pass
"""
_BUILD_FOLDER_SETTINGS = ("build-dir", "builddir", "skbuild.build-dir")
_SETUPTOOLS_COMMANDS = "bdist_wheel build build_ext build_py egg_info install install_lib install_scripts sdist".split()
_SETUPTOOLS_MODULES = [
    "setuptools.build_meta",
    "setuptools.config.pyprojecttoml",
    "setuptools.config._validate_pyproject",
    "distutils.unixccompiler",
    *(f"setuptools.command.{name}" for name in _SETUPTOOLS_COMMANDS),
]


@dataclass(frozen=True)
class Shell:
    """A folder, an environment and a log, in which a phase's commands run."""

    what: str
    tree: Path
    source: Path
    """Errors name its files, and not the tree's copies of them."""
    env: Mapping[str, str]
    placeholders: Mapping[str, str]
    log: Log
    trace: Trace | None = None
    """Where to note what the commands read."""

    @property
    def out(self) -> Path:
        return Path(self.placeholders["out"])

    def run(self, command: Words) -> None:
        """Raise BuildError, with the first error of the log, if the command fails."""
        try:
            self.run_as_it_is([expand(word, self.placeholders) for word in command], self.env)
        except CommandError as error:
            raise self.explained(error) from error

    def run_as_it_is(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        """Raise CommandError if the command fails."""
        with ExitStack() as stack:
            tracer = stack.enter_context(tracing(self.trace, self.tree, env)) if self.trace else []
            self.log.run(command, self.tree, env, tracer)

    def explained(self, error: CommandError) -> BuildError:
        diagnosis = diagnose(self.log.path, error.status, self.tree, self.source)
        return BuildError(f"{self.what} failed:\n{diagnosis.lines}", diagnosis.hint, self.log.path)

    def wheel_from(self, commands: Sequence[Words]) -> Path:
        """Run commands that write one wheel to `{out}` or dist/, and return it."""
        before = {path: signature_at(path) for path in self.tree.glob("dist/*.whl")}
        for command in commands:
            self.run(command)
        in_dist = [path for path in self.tree.glob("dist/*.whl") if before.get(path) != signature_at(path)]
        wheel = self.only_wheel(in_dist)
        if wheel in in_dist:
            move_whole(wheel, self.out / wheel.name)
            wheel.unlink(missing_ok=True)
        return self.out / wheel.name

    def only_wheel(self, elsewhere: Sequence[Path] = ()) -> Path:
        made = sorted([*self.out.glob("*.whl"), *elsewhere])
        if len(made) != 1:
            count = f"{len(made)} wheels ({', '.join(path.name for path in made)})" if made else "no wheel"
            hint = "Its command must write one wheel to {out} or dist/."
            raise BuildError(f"{self.what} made {count}.", hint, self.log.path)
        return made[0]


@dataclass(frozen=True)
class Backend:
    """The project's PEP 517 backend."""

    shell: Shell
    environment: Environment
    builder: Builder
    installed: Sequence[Wheel]
    """The wheels that the environment has already."""

    def build_wheel(self) -> Path:
        with self._project() as project:
            project.build("wheel", self.shell.out, self._settings())
        return self.shell.only_wheel()

    def metadata(self) -> Metadata | None:
        """Ask for the name and the version without building. A backend need not be able to say."""
        tree = self.shell.tree
        with self._project() as project:
            if not _backend_name(tree).startswith("setuptools"):
                folder = project.prepare("wheel", self.shell.out, self._settings())
                return Metadata.parse(Path(folder, "METADATA").read_bytes()) if folder else None
            # Many a setup.py, PyTorch's among them, builds everything for any command but this hook's.
            before = {path: signature_at(path) for path in _egg_infos(tree)}
            project.get_requires_for_build("wheel", self._settings())
        written = [path for path in _egg_infos(tree) if before.get(path) != signature_at(path)]
        return Metadata.parse(written[0].read_bytes()) if len(written) == 1 else None

    @contextmanager
    def _project(self) -> Iterator["ProjectBuilder"]:
        from build import BuildBackendException, BuildException, ProjectBuilder
        from pyproject_hooks import BuildBackendWarning

        # The backend's advice to the project's authors would be repeated in our process, once a hook.
        warnings.filterwarnings("ignore", category=BuildBackendWarning)
        shell, environment = self.shell, self.environment

        def runner(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
            shell.run_as_it_is(cmd, {**shell.env, **(extra_environ or {})})

        try:
            project = ProjectBuilder(shell.tree, shell.placeholders["python"], runner)
            if self.builder.isolated:
                if "PYTHONDONTWRITEBYTECODE" in shell.env:
                    compile_backend(environment, shell.tree)
                wanted = project.get_requires_for_build("wheel", self._settings())
                environment.install(other_requirements(wanted, self.installed))
            yield project
        except (BuildBackendException, BuildException) as error:
            if isinstance(error, BuildBackendException) and isinstance(error.exception, CommandError):
                raise shell.explained(error.exception) from error
            hint = "Check [build-system] in pyproject.toml, and that the environment has its backend."
            raise BuildError(f"{shell.what} failed: {error}", hint, shell.log.path) from error

    def _settings(self) -> dict[str, str | list[str]]:
        settings = RequirementSettings(self.shell.source).config_settings
        for name, value in self.builder.config_settings.items():
            settings[name] = expand(value, self.shell.placeholders) if isinstance(value, str) else list(value)
        if self._builds_in_a_temporary_folder() and settings.keys().isdisjoint(_BUILD_FOLDER_SETTINGS):
            # With a path that never changes, objects can be reused, and `develop` can keep the folder.
            settings["build-dir"] = self.shell.placeholders["build"]
        return settings

    def _builds_in_a_temporary_folder(self) -> bool:
        backend = _backend_name(self.shell.tree)
        if backend != "scikit_build_core.build":
            return backend == "mesonpy"
        own = pyproject_table(self.shell.tree, "tool", "scikit-build")
        return "build-dir" not in own and "SKBUILD_BUILD_DIR" not in self.shell.env


def _egg_infos(tree: Path) -> list[Path]:
    return [*tree.glob("*.egg-info/PKG-INFO"), *tree.glob("*/*.egg-info/PKG-INFO")]


def compile_backend(environment: Environment, source: Path) -> None:
    """Write the backend's bytecode, once.

    uv writes none, and two phases run without writing any, lest it be packed. Each would compile setuptools afresh.
    """
    stamp = environment.path / "backend-compiled"
    if not stamp.exists():
        name = _backend_name(source)
        modules = _SETUPTOOLS_MODULES if name.startswith("setuptools") else [name]
        with suppress(CommandError):
            process.capture([environment.python, "-I", "-c", _IMPORT_BACKEND, *modules], environment.path)
        stamp.touch()


def _backend_name(source: Path) -> str:
    return str(pyproject_table(source, "build-system").get("build-backend", "setuptools.build_meta")).partition(":")[0]
