"""Every kind of finding. Declaring one in a topic's module is all that it takes to be listed here."""

from types import ModuleType

from orchestrator.base.findings import Kind, contents, gpu, linkage, pypi, releases, running, sets, splitting

TOPICS = (linkage, contents, sets, splitting, pypi, releases, gpu, running)
"""In the manual's order. Each module's docstring gives its section a title and an introduction."""


def kinds_in(topic: ModuleType) -> list[Kind]:
    return [value for value in vars(topic).values() if isinstance(value, Kind)]


KINDS = {kind.code: kind for topic in TOPICS for kind in kinds_in(topic)}
