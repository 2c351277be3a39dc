"""Making the python phase's environments while the native phase builds."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

from filelock import Timeout

from orchestrator.building.pythons import may_share_a_wheel, oldest_first
from orchestrator.building.shells import build_requirements, environment_of
from orchestrator.building.task import Task
from orchestrator.cache.folder import tree_lock
from orchestrator.errors import SplitBuildError
from orchestrator.system import process
from orchestrator.system.process import Log
from orchestrator.system.progress import Progress
from orchestrator.toolchain.backend import compile_backend

_MOST_AT_ONCE = 4


@contextmanager
def preparing_environments(tasks: Sequence[Task]) -> Iterator[None]:
    """Make the environments that `tasks` lack, in the background. They are ready when the block has ended."""
    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        for task in _sure_to_build(tasks):
            pool.submit(_prepare, task)
        try:
            yield
            pool.shutdown()
        except KeyboardInterrupt:
            process.stop_all()
            raise


def _sure_to_build(tasks: Sequence[Task]) -> list[Task]:
    """The oldest Python's wheel may serve all the others."""
    ordered = oldest_first(tasks)
    return ordered[:1] if ordered and may_share_a_wheel(ordered[0].project) else ordered


def _prepare(task: Task) -> None:
    """This is only a head start. The phase checks its environment itself, and reports what goes wrong."""
    project = task.project
    # With --force the phase makes its environment anew. One that is not isolated takes no time to make.
    if project.settings.force or not project.recipe.python.isolated:
        return
    with suppress(Timeout, SplitBuildError), tree_lock(task.paths.tree).acquire(timeout=0):
        log = Log.start(project.folder / task.job.variant / "logs" / f"environment-{task.name}.log", Progress())
        environment = environment_of(task, log)
        if not environment.path.exists():
            environment.ensure(build_requirements(task, None), isolated=True, afresh=False)
            compile_backend(environment, project.source)
