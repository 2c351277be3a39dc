"""Building for several interpreters: side by side, and once for all that one wheel serves."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from packaging.tags import Tag

from orchestrator.building.project import Project
from orchestrator.building.task import Task
from orchestrator.building.thin import python_wheel
from orchestrator.finish.shipment import Built
from orchestrator.system import process
from orchestrator.system.files import cores
from orchestrator.toolchain.interpreters import Interpreter
from orchestrator.wheels.model import Wheel

_MOST_AT_ONCE = 4
_STABLE_ABI = re.compile(r"abi3|limited[-_]api|py[-_]api|USE_SABI|STABLE_ABI", re.I)
_SCRIPTS = ("pyproject.toml", "setup.py", "setup.cfg", "Cargo.toml", "meson.build", "CMakeLists.txt")


def python_wheels(tasks: Sequence[Task], native: Built | None) -> list[Built]:
    """Return a wheel for each task. Tasks that one wheel serves, as an abi3 wheel does, get the same."""
    ordered = oldest_first(tasks)
    own: dict[str, Built] = {}
    if len(tasks) > 1 and _can_run_side_by_side(tasks):
        wheels = _side_by_side(ordered, lambda task: python_wheel(task, native))
        own = {task.name: wheel for task, wheel in zip(ordered, wheels, strict=True)}
    chosen: dict[str, Built] = {}
    for task in ordered:
        earlier = wheel_for(task, list(chosen.values()))
        chosen[task.name] = earlier or own.get(task.name) or python_wheel(task, native)
    return [chosen[task.name] for task in tasks]


def oldest_first(tasks: Sequence[Task]) -> list[Task]:
    """An abi3 wheel is safe on Pythons later than the one that built it, and not on earlier ones."""
    return sorted(tasks, key=lambda task: task.interpreter.version)


def wheel_for(task: Task, wheels: Sequence[Built]) -> Built | None:
    """Return the first of `wheels` that the task's interpreter can install."""
    return next((built for built in wheels if serves(built.wheel, task.interpreter)), None)


def serves(wheel: Wheel, interpreter: Interpreter) -> bool:
    return any(_fits(tag, interpreter) for tag in wheel.tags)


def may_share_a_wheel(project: Project) -> bool:
    """Whether the project speaks of the stable ABI. Only its first wheel can tell for certain."""
    scripts = [project.source / name for name in _SCRIPTS]
    texts = [script.read_text("utf-8", "replace") for script in scripts if script.is_file()]
    return any(_STABLE_ABI.search(text) for text in (*texts, repr(project.recipe.python)))


def _fits(tag: Tag, interpreter: Interpreter) -> bool:
    major, minor = interpreter.version[:2]
    found = re.fullmatch(r"([a-z]+)(\d)(\d*)", tag.interpreter)
    if found is None or int(found[2]) != major:
        return False
    is_old_enough = int(found[3] or 0) <= minor
    if tag.abi == "abi3":
        # Free-threaded Python has no stable ABI.
        return is_old_enough and interpreter.implementation == "cpython" and "t" not in interpreter.abiflags
    if found[1] == "py":
        return is_old_enough
    if tag.abi.startswith("cp"):
        return tag.abi.removesuffix("m") == interpreter.tag
    return tag.interpreter + interpreter.abiflags == interpreter.tag


def _can_run_side_by_side(tasks: Sequence[Task]) -> bool:
    # Whoever sets MAX_JOBS is short of memory, and means all builds together.
    is_limited = any(name in tasks[0].job.env for name in ("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"))
    return cores() > 1 and not is_limited and not may_share_a_wheel(tasks[0].project)


def _side_by_side(tasks: Sequence[Task], work: Callable[[Task], Built]) -> list[Built]:
    """Much of a thin wheel's build runs on one core, so sharing the cores among builds keeps them busier."""
    at_once = min(len(tasks), _MOST_AT_ONCE)
    share = max(1, cores() // at_once)
    pool = ThreadPoolExecutor(at_once)
    try:
        return list(pool.map(work, [replace(task, cores=share) for task in tasks]))
    except BaseException:
        process.stop_all()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
