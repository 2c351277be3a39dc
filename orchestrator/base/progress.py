"""How running work tells the user about itself, without printing."""

from collections.abc import Iterator
from contextlib import contextmanager


class Progress:
    """Says nothing. The report package overrides it to draw on a terminal."""

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        """A timed unit of work."""
        yield

    def say(self, text: str) -> None:
        """Something that the user should know, such as why a step runs."""

    def warn(self, text: str) -> None:
        """Something went wrong, and work goes on."""

    def output(self, line: str) -> None:
        """A line from a running command."""
