"""Making sure that an editable loads, whenever its binaries have changed."""

from orchestrator.building.task import Task
from orchestrator.develop.distribution import Action, Distribution, beside_trees
from orchestrator.errors import BuildError
from orchestrator.system import process
from orchestrator.system.files import remove, write_whole

# RTLD_NOW makes the loader look up every symbol, without running the package's Python code.
_OPEN = "import os, sys, _ctypes\nfor path in sys.argv[1:]: _ctypes.dlopen(path, os.RTLD_NOW)\nos._exit(0)"
_IMPORT = "import importlib, os, sys\nfor name in sys.argv[1:]: importlib.import_module(name)\nos._exit(0)"
_LAST_LINES = 12


class ImportCheck:
    def __init__(self, task: Task) -> None:
        self._task = task
        # It outlasts a run that fails, so that the next does not call a broken install up to date.
        self._due = beside_trees(task, ".unchecked")

    def note(self, action: Action) -> None:
        if action not in ("unchanged", "updated"):
            write_whole(self._due, b"")

    def run(self, bindings: Distribution) -> None:
        """Raise BuildError if a check is due, and the bindings do not load."""
        if not self._due.exists():
            return
        with self._task.project.progress.step("load"):
            extensions = [str(bindings.installed.site / path) for path in bindings.state.extensions]
            # Importing may take seconds, but has the last word: a package may load other libraries first.
            if self._failure_of(_OPEN, extensions) and (failure := self._failure_of(_IMPORT, _module_names(bindings))):
                hint = "Mend the source, and run `split-build develop` again."
                raise BuildError(f"The editable is installed, and does not import:\n{failure}", hint)
        remove(self._due)

    def _failure_of(self, code: str, arguments: list[str]) -> str | None:
        try:
            process.capture(
                [self._task.interpreter.executable, "-I", "-c", code, *arguments], self._task.project.scratch
            )
        except process.CommandError as error:
            return "\n".join(error.output.splitlines()[-_LAST_LINES:]) or error.message
        return None


def _module_names(bindings: Distribution) -> list[str]:
    stems = (path.partition(".")[0].removesuffix("/__init__") for path in bindings.state.extensions)
    return [stem.replace("/", ".") for stem in stems]
