"""Fitting a hint to the running command.

Code that several commands share writes one hint for all of them, and may name a flag that this command lacks. Such a
flag is replaced by its recipe key. If it has none, the advice that needs it is left out.
"""

import re
from dataclasses import dataclass

from orchestrator.cli.parser import COMMANDS, flags_of

RECIPE_KEYS = {
    "--accept": "check.accept",
    "--add-path": "repair.search",
    "--exclude": "repair.external",
    "--gpu-arch": "split.gpu-arch",
    "--plat": "repair.plat",
    "--relocate": "split.relocate",
    "--runner": "verify.runners",
}
_FLAG = re.compile(r"(?<![^\s`(])--[a-z][a-z-]*")
_QUOTED = re.compile(r"`[^`]*`")
# Only --accept and --relocate are followed by their values in hints.
_FLAG_WITH_VALUE = re.compile(
    r"`(?P<quoted>--[a-z-]+)(?: (?P<value>[^`]+))?`"
    r"|`[^`]*`"
    r"|(?<!\S)(?P<bare>--[a-z-]+)(?: (?:CODE\S*?(?=\.?(?:\s|$))|(?P<code>[a-z]+(?:-[a-z]+)+)))?"
)
_BETWEEN_SENTENCES = re.compile(r"(?<=\.) (?=[A-Z`])")
_BEFORE_A_CLAUSE = re.compile(r"(?=, (?:or|and|with) |; )")
_CONJUNCTION = re.compile(r"^(, (or|and|with)|;) ")


@dataclass(frozen=True)
class CommandHints:
    command: str

    def fit(self, hint: str) -> str | None:
        """Return what the command's user can follow of `hint`, which may be nothing."""
        if not self._lacking(hint):
            return hint
        sentences = map(self._fit_sentence, _BETWEEN_SENTENCES.split(hint))
        return " ".join(filter(None, sentences)) or None

    def _fit_sentence(self, sentence: str) -> str:
        if not self._lacking(sentence):
            return sentence
        clauses = [self._with_keys(clause, sentence) for clause in _BEFORE_A_CLAUSE.split(sentence.removesuffix("."))]
        kept = _CONJUNCTION.sub("", "".join(clause for clause in clauses if not self._lacking(clause)))
        return f"{kept[0].upper()}{kept[1:]}." if kept else ""

    def _with_keys(self, clause: str, sentence: str) -> str:
        if "--recipe" not in flags_of(self.command):
            return clause
        lacking = self._lacking(clause)

        def key_for(found: re.Match[str]) -> str:
            flag = found["quoted"] or found["bare"]
            key = RECIPE_KEYS.get(flag)
            if flag not in lacking or not key or key in sentence:
                return found[0]
            if found["code"]:
                return f"`{found['code']}` under `{key}` in the recipe"
            setting = f'{key} = "{found["value"]}"' if found["value"] else key
            return f"`{setting}` in the recipe"

        return _FLAG_WITH_VALUE.sub(key_for, clause)

    def _lacking(self, text: str) -> set[str]:
        """Return the flags in `text` that are split-build's, and not this command's."""
        # A quoted command line, such as `verify --source DIR`, says whose its flags are.
        prose = _QUOTED.sub(lambda quoted: quoted[0] if quoted[0].startswith("`-") else "", text)
        named = set(_FLAG.findall(prose))
        if not named or named <= flags_of(self.command):
            return set()
        is_for_another_program = not named <= set().union(*map(flags_of, COMMANDS))
        return set() if is_for_another_program else named - flags_of(self.command)
