"""Getting a tree and an environment ready for one job, and running its build there."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from orchestrator.building.plan import Job
from orchestrator.building.project import Project
from orchestrator.cache.inputs import Inputs
from orchestrator.errors import BadWheelError, BuildError, InputError
from orchestrator.recipe.globs import expand
from orchestrator.recipe.model import Words
from orchestrator.recipe.version import normal_version
from orchestrator.system import records
from orchestrator.system.files import empty_folder, new_folder
from orchestrator.system.process import Log, with_path
from orchestrator.toolchain import supply
from orchestrator.toolchain.backend import Shell, declared_requirements
from orchestrator.toolchain.commands import phase_commands
from orchestrator.toolchain.environments import Environment, other_requirements, requirements_of
from orchestrator.toolchain.interpreters import Interpreter
from orchestrator.toolchain.ninja import files_read
from orchestrator.toolchain.prefix import wheel_of_prefix
from orchestrator.toolchain.trees import Checkout, Mirror, Tree
from orchestrator.wheels.model import StoredWheel, Wheel
from orchestrator.wheels.packages import identifier
from orchestrator.wheels.read import read_sound_wheel


@dataclass(frozen=True)
class Task:
    """A job, with the interpreter and the cores that it gets."""

    project: Project
    job: Job
    interpreter: Interpreter
    cores: int
    purpose: str = ""
    """A prefix for the tree's name, for work that must not disturb the real build."""

    @property
    def name(self) -> str:
        return self.purpose + ("native" if self.job.phase == "native" else f"python-{self.interpreter.tag}")

    @property
    def path(self) -> Path:
        return self.project.tree_path(self.job.variant, self.name)

    def beside(self, suffix: str) -> Path:
        return self.path.with_name(self.name + suffix)

    def title(self, step: str) -> str:
        details = [self.job.variant] * bool(self.project.recipe.variants)
        details += [self.interpreter.tag] * (self.job.phase == "python")
        return f"{step} ({', '.join(details)})" if details else step


class Workshop:
    """A task's tree and environment. The caller holds the tree's lock."""

    def __init__(self, task: Task, native: StoredWheel | None = None) -> None:
        self.task, self.project, self.native = task, task.project, native
        self.builder = self.project.recipe.builder(task.job.phase)
        self.env: Mapping[str, str] = {}
        self.tree: Tree
        if self.project.settings.in_place:
            self.tree = Checkout(self.project.source, self.project.checkout_state, task.beside(".build"))
        else:
            self.tree = Mirror(task.path, self.project.source, self.project.snapshot, task.beside(".build"))

    def configuration_of(self, configured: dict[str, str], inputs: Inputs) -> str:
        # Nothing tracks edits in the checkout, so a build there is never incremental.
        return inputs.key if self.project.settings.in_place else records.digest(configured)

    def needs_clean(self, configuration: str) -> bool:
        settings = self.project.settings
        return settings.force or settings.in_place or self.tree.state.configuration != configuration

    def clean(self) -> None:
        """The clean step: the recipe's command, and then whatever that left of earlier builds."""
        command = self.project.recipe.clean.command
        with self.project.progress.step(self.task.title("clean")):
            if command:
                self.tree.update("")
                shell, _ = self.shell(
                    "The clean step", self.project.log(self.task.job.variant, f"clean-{self.task.name}")
                )
                with self.tree.building():
                    shell.run(command)
            self.tree.clean()

    def configure(self, command: Words) -> None:
        job = self.task.job
        self.tree.clean()
        self.tree.update("")
        what = f"Configuring the {job.phase} phase of {job.variant}"
        shell, _ = self.shell(what, self.project.log(job.variant, self.task.name))
        with self.tree.building():
            shell.run(command)

    def build(self, configuration: str) -> Wheel:
        task, recipe = self.task, self.project.recipe
        self.tree.update(configuration)
        if isinstance(self.tree, Mirror) and self.project.git_description:
            self.tree.attach_history()
        what = f"The {task.job.phase} phase" if recipe.build.mode == "phases" else "The build"
        shell, environment = self.shell(what, self.project.log(task.job.variant, task.name))
        self.env = shell.env
        commands = phase_commands(recipe, task.job.phase)
        with self.tree.building():
            if self.native and recipe.python.copy_libraries:
                folder = Path(shell.placeholders["libraries"])
                supply.copy_libraries(self.native, folder, self.tree.path / recipe.python.copy_libraries)
            if self._installs:
                version = self._prefix_version
                prefix = empty_folder(task.beside(".prefix"))
                for command in commands:
                    shell.run(command)
                package = recipe.native.package or f"{recipe.project.package or identifier(recipe.project.name)}_native"
                licences = self.tree.path / (recipe.native.cmake.source if recipe.native.cmake else ".")
                return wheel_of_prefix(prefix, package, recipe.project.name, version, licences)
            path = shell.build_wheel(self.builder, commands, environment, [self.native] if self.native else [])
        try:
            return read_sound_wheel(path, self.project.scratch)
        except BadWheelError as error:
            raise BuildError(f"{what} made a bad wheel. {error.message}", log=shell.log.path) from error

    def sources_read(self) -> set[str] | None:
        return files_read(self.tree.path, self.task.beside(".build"), self.env)

    def source_changed(self) -> bool:
        """A mirror is safe from edits made during the build; the checkout is not."""
        return self.project.settings.in_place and self.project.read_snapshot() != self.project.snapshot

    @property
    def _installs(self) -> bool:
        return self.task.job.phase == "native" and self.project.recipe.installs_to_prefix

    @property
    def _prefix_version(self) -> str:
        declared = self.project.declared_version
        if version := (declared and normal_version(declared[1])) or self.task.job.version:
            return version
        hint = "Set `project.version-file` in the recipe, or give --set-version."
        raise InputError("An installed library has no version of its own, and the source declares none.", hint)

    def shell(self, what: str, log: Log) -> tuple[Shell, Environment]:
        task, recipe = self.task, self.project.recipe
        environment = self._environment(log)
        declared = self.project.declared_version
        values = {
            "python": str(environment.python),
            "source": str(self.tree.path),
            "out": str(new_folder(self.project.scratch)),
            "build": str(task.beside(".build")),
            "prefix": str(task.beside(".prefix")),
            "jobs": task.job.env.get("MAX_JOBS", str(task.cores)),
            "version": task.job.version or (declared[1] if declared else ""),
        }
        env = {"MAX_JOBS": values["jobs"], "CMAKE_BUILD_PARALLEL_LEVEL": values["jobs"], "PYTHONDONTWRITEBYTECODE": "1"}
        if not self.project.settings.in_place:
            # The cache may lie inside some repository, which is not the project's.
            env["GIT_CEILING_DIRECTORIES"] = str(task.path.parent)
        if self.native and self.native.manifest:
            libraries = supply.install_native(self.native, environment)
            values |= {
                "libraries": str(libraries),
                "prefix": str(environment.site_packages / self.native.manifest.package),
            }
        env |= {name: expand(value, values) for name, value in task.job.env.items()}
        if "libraries" in values:
            env |= supply.search_variables(Path(values["prefix"]), Path(values["libraries"]), env)
        if task.job.phase == "python" and recipe.build.mode == "phases":
            # Empty when cleaning or configuring without a native wheel.
            env.setdefault(recipe.build.library_variable, values.get("libraries", ""))
        if not self.builder.isolated:
            env = with_path(env, Path(task.interpreter.executable).parent)
        return Shell(what, self.tree.path, with_path(env, environment.python.parent), values, log), environment

    def _environment(self, log: Log) -> Environment:
        natives = [self.native] if self.native else []
        wanted = list(self.builder.requires)
        if self.builder.isolated and not self._installs:
            wanted += [*declared_requirements(self.project.source), *requirements_of(natives)]
            wanted += ["wheel"] if (self.project.source / "setup.py").exists() else []
        if self._installs and self.project.recipe.native.cmake and not shutil.which("cmake"):
            wanted.append("cmake")
        ours = self.project.recipe.native.name or f"{self.project.recipe.project.name}-native"
        wanted = sorted(other_requirements(wanted, natives, [ours]))
        environment = Environment(self.task.beside(".env"), self.task.interpreter, log)
        environment.ensure(self.builder.isolated, wanted, self.project.settings.force)
        return environment
