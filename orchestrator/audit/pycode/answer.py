"""The answer to a question about code that is read, not run."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NoReturn


@dataclass(frozen=True)
class Answer:
    truth: Literal["yes", "no", "unknown"]
    module: str = ""
    """The file that shows it, or that leaves it open."""

    @property
    def is_certain(self) -> bool:
        """Ask this where a yes would excuse a fault or allow a move."""
        return self.truth == "yes"

    @property
    def is_possible(self) -> bool:
        """Ask this where a no would allow a move."""
        return self.truth != "no"

    def __and__(self, other: "Answer") -> "Answer":
        if not self.is_possible or not other.is_possible:
            return NO
        return self if other.is_certain else other

    def __bool__(self) -> NoReturn:
        raise TypeError("An answer may be unknown. Ask is_certain or is_possible.")


NO = Answer("no")


def any_of(answers: Iterable[Answer]) -> Answer:
    """Return the first yes, or else the first unknown. It stops at a yes, so later modules are not parsed."""
    best = NO
    for answer in answers:
        if answer.is_certain:
            return answer
        if not best.is_possible:
            best = answer
    return best
