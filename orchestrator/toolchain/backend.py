"""Running a project's own build: its PEP 517 backend, or the recipe's commands."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from build import BuildBackendException, BuildException, ProjectBuilder
from pyproject_hooks import BuildBackendWarning

from orchestrator.errors import BuildError, InputError
from orchestrator.recipe.globs import expand
from orchestrator.recipe.model import Builder, Words
from orchestrator.system.files import move_whole
from orchestrator.system.process import CommandError, Log
from orchestrator.toolchain.diagnosis import diagnose
from orchestrator.toolchain.environments import Environment, other_requirements
from orchestrator.toolchain.sources import signature
from orchestrator.wheels.model import Wheel

# The backend's advice to the project's authors is repeated in our process, once a hook.
warnings.filterwarnings("ignore", category=BuildBackendWarning)


@dataclass(frozen=True)
class Shell:
    """A folder, an environment and a log, in which a phase's commands run."""

    what: str
    tree: Path
    env: Mapping[str, str]
    placeholders: Mapping[str, str]
    log: Log

    def run(self, command: Words) -> None:
        with self._explaining():
            self.log.run([expand(word, self.placeholders) for word in command], self.tree, self.env)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (CommandError, BuildBackendException, BuildException) as error:
            cause = error.exception if isinstance(error, BuildBackendException) else error
            if isinstance(cause, CommandError):
                first_error, hint = diagnose(self.log.path, cause.status)
                raise BuildError(f"{self.what} failed:\n{first_error}", hint, self.log.path) from error
            hint = "Check [build-system] in pyproject.toml, and that the environment has its backend."
            raise BuildError(f"{self.what} failed: {error}", hint, self.log.path) from error

    def build_wheel(
        self, builder: Builder, commands: Sequence[Words], environment: Environment, given: Sequence[Wheel]
    ) -> Path:
        """`given` are the wheels that the environment has already."""
        out = Path(self.placeholders["out"])
        before = {path: signature(path.stat()) for path in self.tree.glob("dist/*.whl")}
        for command in commands:
            self.run(command)
        if not commands:
            with self._explaining():
                project = self._project(environment)
                settings = {
                    name: expand(value, self.placeholders) if isinstance(value, str) else list(value)
                    for name, value in builder.config_settings.items()
                }
                if builder.isolated:
                    wanted = project.get_requires_for_build("wheel", settings)
                    environment.install(other_requirements(wanted, given))
                project.build("wheel", out, settings)
        for path in self.tree.glob("dist/*.whl"):
            if before.get(path) != signature(path.stat()):
                move_whole(path, out / path.name)
                path.unlink(missing_ok=True)
        made = sorted(out.glob("*.whl"))
        if len(made) != 1:
            count = f"{len(made)} wheels ({', '.join(path.name for path in made)})" if made else "no wheel"
            raise BuildError(
                f"{self.what} made {count}.", "Its command must write one wheel to {out} or dist/.", self.log.path
            )
        return made[0]

    def _project(self, environment: Environment) -> ProjectBuilder:
        def runner(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
            self.log.run(cmd, self.tree, {**self.env, **(extra_environ or {})})

        return ProjectBuilder(self.tree, str(environment.python), runner)


def declared_requirements(source: Path) -> set[str]:
    """What the project says that building needs: setuptools, if it says nothing."""
    if not any((source / name).exists() for name in ("pyproject.toml", "setup.py")):
        return set()
    try:
        return ProjectBuilder(source).build_system_requires
    except BuildException as error:
        raise InputError(f"{source}: {error}", "Correct its pyproject.toml.") from error
