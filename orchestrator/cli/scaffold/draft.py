"""A recipe while it is being written: its keys, each with the comment that explains it, and the open questions."""

import textwrap
from dataclasses import dataclass, field

from orchestrator.formats.toml import toml_value
from orchestrator.recipe.model import RECIPE_SCHEMA

_WIDTH = 118


@dataclass
class Draft:
    tables: dict[str, list[str]] = field(default_factory=dict)
    """The lines of each table."""
    questions: list[str] = field(default_factory=list)
    """What a look at the source could not settle."""
    notes: list[str] = field(default_factory=list)
    """What the user should know before the first build."""

    def set(self, table: str, key: str, value: object, why: str = "") -> None:
        self._lines(table).extend([*_comment(why), f"{key} = {toml_value(value)}"])

    def suggest(self, table: str, key: str, value: object, why: str = "") -> None:
        """Add a key as a comment, for the user to switch on."""
        setting = textwrap.indent(f"{key} = {toml_value(value)}", "# ")
        self._lines(table).extend([*_comment(why), setting])

    def ask(self, table: str, question: str) -> None:
        self.questions.append(question)
        self._lines(table).extend(_comment(f"Question: {question}"))

    def note(self, table: str, text: str) -> None:
        self.notes.append(text)
        self._lines(table).extend(_comment(text))

    def text(self) -> str:
        blocks = ["\n".join([f"[{name}]", *lines]) for name, lines in self.tables.items()]
        return "\n\n".join([f"schema = {RECIPE_SCHEMA}", *blocks]) + "\n"

    def _lines(self, table: str) -> list[str]:
        return self.tables.setdefault(table, [])


def _comment(text: str) -> list[str]:
    # A folder's name may hold characters that TOML forbids even in a comment.
    printable = "".join(character if character.isprintable() else "?" for character in text)
    return [f"# {line}" for line in textwrap.wrap(printable, _WIDTH, break_long_words=False, break_on_hyphens=False)]
