"""The inputs that each job last had, so that a rebuild can say why it happens."""

from collections.abc import Sequence

from orchestrator.building.task import Task
from orchestrator.inputs.key import Inputs, summary_of
from orchestrator.system import records

_SUFFIX = ".last.json"


def last_inputs(task: Task) -> Inputs | None:
    return records.load(task.paths.beside(_SUFFIX), Inputs)


def remember(task: Task, inputs: Inputs) -> None:
    records.save_if_changed(task.paths.beside(_SUFFIX), inputs)


def why_rebuilt(task: Task, inputs: Inputs, last: Inputs | None, objections: Sequence[str]) -> str:
    """Finish the sentence "building because". `objections` are those to a cached wheel with these inputs."""
    if task.project.settings.force and last == inputs:
        return "of --force"
    changes = inputs.changes_since(last) if last else []
    if reasons := [*objections, *changes]:
        return summary_of(reasons)
    return "the cache no longer has it" if last else "it has not been built here before"
