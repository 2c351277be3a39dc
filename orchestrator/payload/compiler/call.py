"""Understanding one command of GCC, Clang or nvcc."""

from __future__ import annotations

import os

FOLDER_FLAGS = ("-isystem", "-iquote", "-idirafter", "-I")
_FILE_FLAGS = ("-include-pch", "-include", "-imacros")
_MACRO_FLAGS = ("-D", "-U", "-Wp,-D", "-Wp,-U")
_DEPFILE_VALUES = ("-MF", "-MT", "-MQ", "--dependency-output")
_DEPFILE_SWITCHES = ("-MD", "-MMD", "-MP", "--generate-dependencies-with-compile")
# The value of these is the rest of the word, or else the next word.
_WITH_VALUE = (*FOLDER_FLAGS, *_FILE_FLAGS, *_MACRO_FLAGS, *_DEPFILE_VALUES, "-x", "-o")
_COMPILE_SWITCHES = ("-c", "--compile", "-dc", "--device-c")
# These act only through the preprocessed text.
_PREPROCESSOR_SWITCHES = ("-pthread", "-fpch-preprocess", "-Winvalid-pch", "-emit-pch")
# CMake gives these to every C++20 file. They do nothing unless its text has a module or an import.
MODULE_FLAGS = ("-fmodule", "-fprebuilt-module", "-fdeps-format")
# With these the compiler writes a second file, reads one that it does not list, or makes no object.
_UNCACHEABLE_STARTS = (
    *("-fprofile", "-fauto-profile", "-fbranch-probabilities", "-ftest-coverage", "-fcoverage", "--coverage"),
    *("-gsplit-dwarf", "-fdump", "-fopt-info", "-fstack-usage", "-fcallgraph-info", "-ftime-trace", "-fplugin"),
    *("-fsave-optimization-record", "-fsyntax-only", "-fdeps-file", "-fmodule-output", "--serialize-diagnostics"),
    *("-save-temps", "--save-temps", "-keep", "--keep", "-aux-info", "-Wa,-a", "-Wp,", "-Xpreprocessor", "-M", "@"),
)
_LANGUAGES = {
    ".c": "c",
    ".S": "assembler-with-cpp",
    ".m": "objective-c",
    ".mm": "objective-c++",
    ".cu": "cuda",
    ".h": "c",
    **dict.fromkeys((".cc", ".cpp", ".cxx", ".c++", ".C", ".hpp", ".hxx", ".hh"), "c++"),
}
_WRAPPING = ("-fwrapv", "-fno-strict-overflow")


class Option:
    def __init__(self, words: list[str], flag: str, value: str = "") -> None:
        self.words = words
        """As they were written."""
        self.flag = flag
        """Empty for a word that is no flag."""
        self.value = value


class Call:
    def __init__(self, words: list[str], python_flags: list[str]) -> None:
        words = _with_response_files(words)
        self.words, unkeyed = _with_one_spelling(words, python_flags)
        self.options = _options_in(self.words)
        self.output = self._last("-o")
        self.compiles = self._has(*_COMPILE_SWITCHES) and not self._has("-E", "-S", "-M", "-MM", "-###")
        self.links_library = (
            self._has("-shared") and bool(self.output) and not self._has(*_COMPILE_SWITCHES, "-E", "-###")
        )
        self.sources = [option.value for option in self.options if not option.flag and _is_source(option.value)]
        self.source = self.sources[0] if self.compiles and len(self.sources) == 1 else ""
        if self.source and not self.output:
            self.output = os.path.splitext(os.path.basename(self.source))[0] + ".o"
        language = self._last("-x") or _LANGUAGES.get(os.path.splitext(self.source)[1], "c")
        self.language = language.replace("-header", "")
        self.makes_precompiled_header = self.output.endswith((".gch", ".pch")) or self.source.endswith((".h", ".hpp"))
        self.preprocessor_options = [option for option in self.options if _is_for_preprocessor(option.flag)]
        self.flags: list[str] = []
        """Those that reach the compiler proper."""
        for option in self.options:
            is_plumbing = option.flag in (*_DEPFILE_VALUES, *_DEPFILE_SWITCHES, "-x", "-o", "-c")
            if not (is_plumbing or _is_for_preprocessor(option.flag) or option.value in self.sources):
                self.flags += option.words
        for warning in unkeyed:
            if warning in self.flags:
                self.flags.remove(warning)

    @property
    def obstacle(self) -> str:
        """Why the object cannot be reused, as far as the command shows."""
        if not self.source:
            return "its command does not compile just one C, C++ or CUDA file"
        if self.output == "-" or self.output.startswith("/dev/"):
            return "it is not written to a file"
        for flag in self.flags:
            if flag.startswith(_UNCACHEABLE_STARTS):
                return f"it is compiled with {flag.partition('=')[0]}"
        return ""

    def values_of(self, *flags: str) -> list[str]:
        return [option.value for option in self.options if option.flag in flags]

    @property
    def words_without_outputs(self) -> list[str]:
        """The command as it is when it is only to preprocess."""
        dropped = (*_DEPFILE_VALUES, *_DEPFILE_SWITCHES, *_COMPILE_SWITCHES, "-o", "-emit-pch", "-fpch-preprocess")
        return [word for option in self.options if option.flag not in dropped for word in option.words]

    @property
    def depfile(self) -> str:
        """Where the build wants the list of headers, if it does."""
        if not self._has("-MD", "-MMD", "--generate-dependencies-with-compile"):
            return ""
        return self._last("-MF", "--dependency-output") or os.path.splitext(self.output)[0] + ".d"

    def write_depfile(self, reads: list[str]) -> None:
        """Write what the compiler would have, for an object that is reused."""
        targets = [*self.values_of("-MT"), *map(_for_make, self.values_of("-MQ"))] or [_for_make(self.output)]
        names = [_for_make(path) for path in reads]
        lines = [" ".join(targets) + ": " + " \\\n ".join(names)]
        if self._has("-MP"):
            lines += [f"{name}:" for name in names[1:]]
        with open(self.depfile, "wb") as file:
            file.write(os.fsencode("\n".join(lines) + "\n"))

    def _has(self, *flags: str) -> bool:
        return any(option.flag in flags for option in self.options)

    def _last(self, *flags: str) -> str:
        return ["", *self.values_of(*flags)][-1]


def _is_source(word: str) -> bool:
    return os.path.splitext(word)[1] in _LANGUAGES


def _is_for_preprocessor(flag: str) -> bool:
    return flag in (*FOLDER_FLAGS, *_FILE_FLAGS, *_MACRO_FLAGS, *_PREPROCESSOR_SWITCHES) or flag.startswith(
        MODULE_FLAGS
    )


def _options_in(words: list[str]) -> list[Option]:
    options = []
    rest = iter(words)
    for word in rest:
        written = [word]
        is_passed_on = word == "-Xclang"
        if is_passed_on:
            word = next(rest, "")
            written.append(word)
        flag = next((flag for flag in _WITH_VALUE if word.startswith(flag)), "")
        # Clang and nvcc have other flags that start as -o does.
        if not flag or (flag == "-o" and word.startswith(("-objc", "-object", "-odir", "-optf", "-opt-"))):
            options.append(Option(written, word) if word.startswith(("-", "@")) else Option(written, "", word))
        elif word == flag:
            written += [next(rest, "") for _ in range(1 + is_passed_on)]
            options.append(Option(written, flag, written[-1]))
        else:
            options.append(Option(written, flag, word[len(flag) :].removeprefix("=")))
    return options


def _with_response_files(words: list[str]) -> list[str]:
    """Put in the words of each file that holds further arguments. One with quotes is left for the compiler."""
    result = []
    rest = iter(words)
    for word in rest:
        written = [word, next(rest, "")] if word == "--options-file" else [word]
        path = written[-1].removeprefix("@")
        if word.startswith(("@", "--options-file")) and os.path.isfile(path):
            with open(path, "rb") as file:
                text = os.fsdecode(file.read())
            inner = [part[1:-1] if part[0] == part[-1] == '"' else part for part in text.split()]
            if not any(character in "".join(inner) for character in "\"'\\"):
                written = inner
        result += written
    return result


def _with_one_spelling(words: list[str], python_flags: list[str]) -> tuple[list[str], list[str]]:
    """Return the words with Python's own flags spelled alike for every Python, and the warnings among those flags.

    Python 3.11 passes -fwrapv where 3.12 passes -fno-strict-overflow, which implies it. Warnings shape no object.
    """
    others = [flag for flag in python_flags if flag not in _WRAPPING]
    fixed = others if others == python_flags else ["-fno-strict-overflow", *others]
    result: list[str] = []
    warnings: list[str] = []
    at = 0
    while at < len(words):
        if python_flags and words[at : at + len(python_flags)] == python_flags:
            result += fixed
            warnings += [flag for flag in fixed if flag.startswith("-W") and "," not in flag]
            at += len(python_flags)
        else:
            result.append(words[at])
            at += 1
    return result, warnings


def _for_make(path: str) -> str:
    return path.replace("$", "$$").replace(" ", "\\ ").replace("#", "\\#")


def names_in_depfile(text: str) -> list[str]:
    """Return the prerequisites of rules such as `core.o: core.c core.h`, each once."""
    names = []
    for rule in text.replace("\\\n", " ").splitlines():
        for word in rule.partition(": ")[2].replace("\\ ", "\0").split():
            names.append(word.replace("\0", " ").replace("\\#", "#").replace("$$", "$"))
    return list(dict.fromkeys(names))
