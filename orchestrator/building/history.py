"""The inputs that each job last had, so that a rebuild can say why it happens."""

from orchestrator.building.phase import Task
from orchestrator.cache.inputs import Inputs, summary_of
from orchestrator.system import records


def last_inputs(task: Task) -> Inputs | None:
    return records.load(task.beside(".last.json"), Inputs)


def remember(task: Task, inputs: Inputs) -> None:
    if last_inputs(task) != inputs:
        records.save(task.beside(".last.json"), inputs)


def why_rebuilt(task: Task, inputs: Inputs, last: Inputs | None) -> str:
    if task.project.settings.force and last == inputs:
        return "of --force"
    if last is None:
        return "it has not been built here before"
    return summary_of(inputs.changes_since(last)) or "the cache no longer has it"
