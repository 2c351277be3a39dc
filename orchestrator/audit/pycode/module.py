"""Questions about one file of Python code.

Parsing is slow, so each question first searches the bytes. That can only answer no. A yes needs the syntax tree, and
where there is no tree, the answer is unknown.
"""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cached_property

from orchestrator.audit.pycode.answer import NO, Answer, any_of
from orchestrator.audit.pycode.steps import Action, Step, steps_of
from orchestrator.audit.pycode.text import SourceText, Syntax, key_word, name_patterns, parse, text_of
from orchestrator.formats.wheels.file import WheelFile
from orchestrator.formats.wheels.links import OPENERS_IN_PYTHON
from orchestrator.formats.wheels.paths import folder_of
from orchestrator.formats.wheels.platforms import System


class SourceModule:
    def __init__(self, file: WheelFile) -> None:
        self._file = file
        self.path = file.path
        self.folder = folder_of(file.path)
        self._steps: dict[System, list[Step]] = {}
        self._yes, self._unknown = Answer("yes", file.path), Answer("unknown", file.path)

    @cached_property
    def _text(self) -> SourceText:
        source = self._file.read()
        if self.path.endswith(".pth"):
            # Python runs only these lines of such a file. The others are folders.
            source = b"\n".join(line for line in source.splitlines() if line.startswith((b"import ", b"import\t")))
        return text_of(source)

    def may_use(self, *texts: str) -> bool:
        """Whether the bytes hold one of `texts` at all. This parses nothing."""
        return any(text.encode() in self._text.source for text in texts)

    def ask(self, question: Callable[[Syntax], bool], *texts: str) -> Answer:
        """Put a question to the syntax tree. It must be one to which only code that holds one of `texts` says yes."""
        if not self.may_use(*texts):
            return NO
        if self._text.syntax is None:
            return self._unknown
        return self._yes if question(self._text.syntax) else NO

    # Identifiers.

    def uses(self, *names: str) -> Answer:
        """Whether an identifier holds one of `names`. A name that ends in `(` has to be called."""
        used = self.ask(lambda syntax: _holds_any(syntax.identifiers, names), *names)
        # A string may be code for `exec`, or for another process.
        if not used.is_possible and self.ask(lambda syntax: _holds_any(syntax.strings, names), *names).is_possible:
            return self._unknown
        return used

    @cached_property
    def opens_libraries(self) -> Answer:
        return self.uses(*OPENERS_IN_PYTHON)

    def imports(self, name: str) -> Answer:
        """Whether an import statement has `name` as a part."""
        return self.ask(lambda syntax: name in syntax.imported or f"import {name}" in syntax.identifiers, name)

    @property
    def is_readable(self) -> bool:
        return self._text.syntax is not None

    def steps(self, system: System) -> list[Step]:
        """Return what importing it does on `system`, as far as that can be read."""
        if system not in self._steps:
            tree = parse(self._text.source)
            try:
                self._steps[system] = steps_of(tree, self.path, system) if tree else []
            except RecursionError:
                # Generated code can hold an expression of thousands of terms.
                self._steps[system] = [Step(Action.IMPORT, self.path, is_certain=False)]
        return self._steps[system]

    # Strings.

    @property
    def quoted_words(self) -> set[str]:
        """`spells` answers no for a word whose `key_word` is not among them."""
        return self._text.quoted_words

    def spells(self, word: str, *, unless_before: str = "", any_case: bool = True) -> Answer:
        """Whether a string holds `word` as a whole word. `unless_before` is a regular expression."""
        if key_word(word) not in self.quoted_words:
            return NO
        # A search is many times faster if its pattern starts with plain text, so it looks back afterwards.
        plain = re.escape(word.lower() if any_case else word)
        pattern = re.compile(rf"{plain}(?<!\w{plain})(?!\w|{unless_before or '(?!)'})")
        for strings, answer in ((self._text.path_strings, self._yes), (self._text.doubtful_strings, self._unknown)):
            if pattern.search(strings.lower() if any_case else strings):
                return answer
        return NO

    def has_string(self, text: str) -> Answer:
        """Whether one of its strings is exactly `text`, such as the name of an environment variable."""
        return self.ask(lambda syntax: text in syntax.strings, f"'{text}'", f'"{text}"')

    @property
    def knows_binary_suffix(self) -> Answer:
        """Whether it has a bare suffix, with which the modules of every Python end."""
        return any_of([self.has_string(".so"), self.has_string(".pyd"), self.uses("EXTENSION_SUFFIXES")])

    def computes(self, file_name: str) -> Answer:
        """Whether it may arrive at this name without spelling it. Only running it could tell, so this is never yes."""
        name = file_name.lower()
        if not any(fnmatchcase(name, pattern.glob) for pattern in self._text.quoted_patterns):
            return NO
        strings = [*self._text.path_strings.split(), *self._text.doubtful_strings.split()]
        for glob, calls in name_patterns(strings):
            if fnmatchcase(name, glob) and (not calls or self.uses(*calls).is_possible):
                return self._unknown
        return NO


def _holds_any(texts: Iterable[str], names: Iterable[str]) -> bool:
    joined = "\n".join(texts)
    return any(name in joined for name in names)
