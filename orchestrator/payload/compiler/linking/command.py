"""Understanding every argument of a link. One that is not known here leaves the module as it was built."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator

from . import LeftAloneError

# What these do shows in the module or in the linker's trace, and is repeated from there. Or they only write a report.
_OBSERVED = re.compile(
    r"""(no-)?(whole-archive|as-needed|copy-dt-needed-entries|undefined-version) | (start|end)-(group|lib) | [()]
      | (push|pop)-state | B(static|dynamic) | (en|dis)able-new-dtags | t | trace | print-[\w-]+ | cref
      | (version-script|exclude-libs|soname|rpath|rpath-link|undefined|require-defined|Map|dependency-file)=.*
      | (h|R|u|L|l|o)=.* | [Ll].+""",
    re.X,
)
# These mean the same for each half as for the whole.
_KEPT = re.compile(
    r"""O\d | O=\d | s | S | x | X | E | EL | strip-(all|debug) | discard-(all|locals) | export-dynamic | shared
      | (no-)?(gc-sections|relax|fatal-warnings|allow-shlib-undefined|eh-frame-hdr|keep-memory|rosegment|threads)
      | no-undefined | nostdlib | sort-common(=\w+)? | warn-[\w-]+ | no-warn-[\w-]+ | color-diagnostics(=\w+)?
      | Bsymbolic(-functions)? | build-id(=(sha1|md5|fast|tree|none))? | fix-cortex-[\w-]+ | m.+
      | (hash-style|compress-debug-sections|pack-dyn-relocs|threads|sysroot|dynamic-linker|plugin|plugin-opt)=.*
      | unresolved-symbols=[\w-]+
      | icf=(safe|none) | (thinlto|lto)-[\w-]+(=.*)? | fuse-ld=\w+ | f(no-)?lto(=\w+)? | flto-partition=\w+
      | z=((no)?(relro|execstack|separate-code|pack-relative-relocs|text|combreloc)|now|lazy|defs|nodelete|origin)
      | z=((max|common)-page-size=\w+|ibt|shstk|force-bti|pac-plt|(no)?mark-plt)""",
    re.X,
)
_LINKERS_WITH_VALUE = (
    *("version-script", "exclude-libs", "soname", "rpath", "rpath-link", "undefined", "require-defined", "Map"),
    *("dependency-file", "hash-style", "dynamic-linker", "plugin", "plugin-opt", "sysroot"),
    *("h", "R", "u", "L", "l", "o", "z", "m", "O"),
)
_DRIVERS_WITH_VALUE = ("-B", "-target", "--sysroot", "-isysroot", "--param", "-specs")
_DRIVERS_UNUSED = ("-o", "-L", "-l", "-u", "-I", "-D", "-U", "-isystem", "-iquote", "-idirafter", "-include")
# Their run-time libraries must be in a program once.
_INSTRUMENTING = ("-fsanitize", "-fprofile-generate", "-fprofile-arcs", "-fprofile-instr", "--coverage", "-pg")


class LinkCommand:
    """The words after the compiler's name."""

    def __init__(self, words: list[str]) -> None:
        self.files: list[str] = []
        self.flags: list[str] = []
        """Those with which to link either half."""
        for_linker: list[str] = []
        rest = iter(words)
        for word in rest:
            if word.startswith(_INSTRUMENTING) or word in ("-x", "-T", "-e", "-nostartfiles"):
                raise LeftAloneError(f"it is linked with {word}")
            if word.startswith("-Wl,"):
                for_linker += word.split(",")[1:]
            elif word in ("-Xlinker", "-z"):
                for_linker += [*[word] * (word == "-z"), next(rest, "")]
            elif word in _DRIVERS_WITH_VALUE:
                self.flags += [word, next(rest, "")]
            elif word in _DRIVERS_UNUSED:
                next(rest, "")
            elif not word.startswith("-"):
                self.files.append(word)
            elif not word.startswith(_DRIVERS_UNUSED):
                self.flags.append(word)
        for option, written in _linker_options(for_linker):
            if not option:
                self.files += written
            elif not _OBSERVED.fullmatch(option):
                self.flags += [part for word in written for part in ("-Xlinker", word)]


def _linker_options(words: list[str]) -> Iterator[tuple[str, list[str]]]:
    """Yield each as `name` or `name=value`, and as it was written. A file has no name."""
    rest = iter(filter(None, words))
    for word in rest:
        option, written = word.lstrip("-"), [word]
        if word.startswith("@"):
            raise LeftAloneError(f"its link has further arguments in {word[1:]}")
        if not word.startswith("-"):
            option = ""
        elif option in _LINKERS_WITH_VALUE:
            written.append(next(rest, ""))
            option += f"={written[1]}"
        elif word.startswith("-z"):
            option = f"z={word[2:]}"
        # One dash may start a short option and its value, as in -lm. Two never do.
        is_misread = word.startswith("--") and option[0] in "Llm" and not option.startswith("lto-")
        if option and (is_misread or not (_OBSERVED.fullmatch(option) or _KEPT.fullmatch(option))):
            raise LeftAloneError(f"it is linked with {' '.join(written)}")
        yield ("lto" if option.startswith("lto-") else option), written


def real_link(answer: str) -> tuple[str, list[str]]:
    """Return the linker that a compiler would run, and the files that it would name, from what -### prints.

    A script or a specs file may add arguments, and those must be known too.
    """
    commands = [shlex.split(line) for line in answer.splitlines() if line.startswith(" ")]
    if len(commands) != 1:
        raise LeftAloneError("one command compiles and links it")
    program, *words = commands[0]
    options = list(_linker_options(words))
    chosen = [option.partition("=")[2] for option, _ in options if option.startswith("fuse-ld=")]
    name = chosen[-1] if chosen else program.rpartition("/")[2].rpartition("ld.")[2]
    return name, [written[0] for option, written in options if not option]
